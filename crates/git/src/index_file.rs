//! Copies of git's index files.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Replaces the index file `to` with a copy of `from`, in one move.
pub(crate) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let draft = to.with_added_extension("draft");
    fill(File::open(from)?, File::create(&draft)?)?;
    fs::rename(draft, to)
}

/// Copies the index file `from` to a scratch file that is new or empty. Where there is no such index it leaves no file,
/// which git takes for an empty one.
pub(crate) fn copy_index_to_scratch(from: &Path, to: &Path) -> io::Result<()> {
    match File::open(from) {
        Ok(original) => fill(original, File::options().write(true).create(true).truncate(false).open(to)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => crate::remove_all(to),
        Err(error) => Err(error),
    }
}

fn fill(mut original: File, mut copy: File) -> io::Result<()> {
    io::copy(&mut original, &mut copy)?;
    // Git compares this time with each file's, to notice an edit made in the same instant.
    copy.set_modified(original.metadata()?.modified()?)
}

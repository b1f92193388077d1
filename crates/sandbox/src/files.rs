//! Small jobs on files that several crates have.

use std::io::{self, Write};
use std::path::Path;

/// Puts a file with `content` at `path`, whole or not at all, and on disk. Only its owner can read it.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}

/// Whether `folder` holds a repository's own data, as `.git` does.
pub fn is_git_dir(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

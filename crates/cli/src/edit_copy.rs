//! Edits a copy of a run's files, for a person on another machine than they are.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rondo_machine::{Bytes, FileContent};
use rondo_runtime::runs::FilesToEdit;
use rondo_runtime::{Error, Result};
use tempfile::TempDir;

use crate::editor;
use crate::terminal::note;

/// A folder in which a person has edited the copy. If it is dropped before [`Self::discard`], it stays and is named.
pub struct Scratch(Option<TempDir>);

impl Scratch {
    /// Has the person edit `files` with the command `editor`, and gives what they have changed.
    pub fn edit(editor: &str, files: &FilesToEdit) -> Result<(Self, Vec<FileContent>)> {
        let folder =
            tempfile::Builder::new().prefix("rondo-edit-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let root = folder.path().to_owned();
        let given = || files.changed.iter().chain(&files.unchanged);
        given().try_for_each(|file| write(&root, file))?;
        let scratch = Self(Some(folder));
        editor::edit(editor, &root, &Vec::from_iter(files.changed.iter().map(|file| root.join(&file.path))))?;

        let (mut left, mut edits) = (read_all(&root)?, Vec::new());
        for file in given() {
            let now = left.remove(&file.path).unwrap_or_else(|| FileContent { content: None, ..file.clone() });
            if now != *file {
                edits.push(now);
            }
        }
        if let Some(unseen) = files.omitted.iter().find(|path| left.contains_key(*path)) {
            return Err(Error::refused(format!(
                "the run has a file `{unseen}` that the copy lacked, so nothing was approved"
            ))
            .with_hint("leave that file as it is, or give yours another name"));
        }
        edits.extend(left.into_values());
        Ok((scratch, edits))
    }

    /// Removes the folder, once the run has the edits.
    pub fn discard(mut self) {
        self.0.take();
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(folder) = self.0.take() {
            note(format!("The copy that you edited is in {}.", folder.keep().display()));
        }
    }
}

fn write(root: &Path, file: &FileContent) -> Result<()> {
    if !file.has_plain_path() || file.content.is_none() {
        return Err(Error::refused(format!("the run has a file `{}`, which cannot be copied here", file.path)));
    }
    Ok(rondo_exec::write_file(root, file)?)
}

/// The files under `root`, by path. A repository that an editor has made there is passed over.
fn read_all(root: &Path) -> Result<BTreeMap<String, FileContent>> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.map_err(io::Error::from)?;
        if entry.file_type().is_dir() {
            continue;
        }
        let inside = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let Some(path) = inside.to_str().filter(|_| entry.file_type().is_file()) else {
            let message =
                format!("`{}` is not a plain file with a name in UTF-8, so nothing was approved", inside.display());
            return Err(Error::refused(message).with_hint("an edit of a copy can hold only such files"));
        };
        let executable = fs::metadata(entry.path())?.permissions().mode() & 0o100 != 0;
        let content = Some(Bytes(fs::read(entry.path())?));
        files.insert(path.to_owned(), FileContent { path: path.into(), content, executable });
    }
    Ok(files)
}

//! Finding and reading the YAML files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rondo_spec::catalog::{Layer, MAX_FILE_BYTES, Origin, Source, Unreadable};
use walkdir::WalkDir;

use crate::Workspace;

/// A file that a search came upon.
pub(super) struct Found {
    pub path: PathBuf,
    /// Set if the search could not get at it.
    error: Option<io::Error>,
}

impl Found {
    pub fn read(self, workspace: &Workspace, layer: Layer) -> Result<Source, Unreadable> {
        let origin = Origin { layer, path: shown_path(workspace, &self.path) };
        match self.error {
            Some(error) => Err(Unreadable::new(origin, error)),
            None => read_source(origin, &self.path),
        }
    }
}

/// Reads the workspace's YAML files at or under `root`, which need not exist.
pub fn read_files(workspace: &Workspace, root: &Path) -> Vec<Result<Source, Unreadable>> {
    if !root.exists() {
        return Vec::new();
    }
    yaml_files(root).into_iter().map(|found| found.read(workspace, Layer::Workspace)).collect()
}

/// Finds the YAML files under `root`, or `root` itself if it is a file. Hidden files, such as editors' lock files, are
/// passed over.
pub(super) fn yaml_files(root: &Path) -> Vec<Found> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut found = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) => {
                if !entry.file_type().is_dir() && (entry.depth() == 0 || is_yaml(entry.path())) {
                    found.push(Found { path: entry.into_path(), error: None });
                }
            }
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                if !is_hidden(&path) {
                    found.push(Found { path, error: Some(error.into()) });
                }
            }
        }
    }
    found
}

/// The path by which messages and ids name a file: from the workspace's root, where it lies inside.
pub(super) fn shown_path(workspace: &Workspace, path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    path.strip_prefix(&workspace.root).unwrap_or(&path).display().to_string()
}

/// The file that `rondo run SOURCE` names, if it names one. A job's name cannot hold `/`, so that or a YAML ending on
/// an existing file marks a path.
pub(crate) fn given_file(source: &str) -> Option<PathBuf> {
    let path = Path::new(source);
    if source.contains('/') || (is_yaml(path) && path.is_file()) { std::path::absolute(path).ok() } else { None }
}

pub(super) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

/// Reads a file as text, up to a byte past the limit, so that decoding can refuse one that is too large.
pub(super) fn read_source(origin: Origin, path: &Path) -> Result<Source, Unreadable> {
    let read = || {
        // Opening a pipe would wait for a writer, and hold up every command.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    match read() {
        Ok(bytes) => Source::decode(origin, bytes),
        Err(error) => Err(Unreadable::new(origin, error)),
    }
}

//! A path as git names it.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A path from the root of a working tree, in any encoding. A folder's ends with `/`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(super) struct TreePath(Vec<u8>);

pub(super) type Paths = BTreeSet<TreePath>;

impl TreePath {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    pub fn is_folder(&self) -> bool {
        self.0.ends_with(b"/")
    }

    /// The folders that hold it, outermost first.
    pub fn folders(&self) -> impl Iterator<Item = &[u8]> {
        let ends = self.0.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        ends.map(|(at, _)| &self.0[..=at])
    }

    /// Whether `paths` has it, or a folder that holds it.
    pub fn is_under(&self, paths: &Paths) -> bool {
        paths.contains(self) || self.folders().any(|folder| paths.contains(folder))
    }
}

impl AsRef<[u8]> for TreePath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for TreePath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for TreePath {
    fn as_ref(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

/// It is stored with one character for each byte, which loses nothing.
impl From<TreePath> for String {
    fn from(path: TreePath) -> Self {
        path.0.into_iter().map(char::from).collect()
    }
}

impl From<String> for TreePath {
    fn from(stored: String) -> Self {
        Self(stored.chars().map(|character| character as u8).collect())
    }
}

/// The paths as people read them.
pub(super) fn names<'a>(paths: impl IntoIterator<Item = &'a TreePath>) -> Vec<String> {
    paths.into_iter().map(ToString::to_string).collect()
}

//! A person's edit of the files that an approval is about, made on a copy of them.

use serde::{Deserialize, Serialize};

use crate::Bytes;

/// What a person has changed in the files of one tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// The tree that they saw. The edit is not applied to any other.
    pub tree: String,
    pub files: Vec<FileContent>,
}

/// A file, and what it holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FileContent {
    /// From the root of the repository.
    pub path: String,
    /// In an edit, null deletes the file.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required = true)]
    pub content: Option<Bytes>,
    #[serde(default)]
    pub executable: bool,
}

impl FileContent {
    /// Whether its path stays inside a working tree, and outside git's own folder.
    pub fn has_plain_path(&self) -> bool {
        let is_plain = |name: &str| !matches!(name, "" | "." | "..") && !name.eq_ignore_ascii_case(".git");
        !self.path.contains('\0') && self.path.split('/').all(is_plain)
    }
}

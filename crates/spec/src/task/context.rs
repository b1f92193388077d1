//! The files that a task is about.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// `file:PATH`, `dir:PATH` or `symbol:PATH#NAME`. A bare path is a file, or with a final `/` a folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ContextFile {
    kind: Kind,
    /// From the workspace's root, which is the empty path.
    path: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Kind {
    File,
    Dir,
    Symbol(String),
}

impl ContextFile {
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// Whether one holds the other. Two symbols of one file overlap, since their edits can conflict.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.path().starts_with(other.path()) || other.path().starts_with(self.path())
    }
}

impl FromStr for ContextFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (kind, path) = match text.split_once(':') {
            Some(("file", path)) => (Kind::File, path),
            Some(("dir", path)) => (Kind::Dir, path),
            Some(("symbol", rest)) => match rest.split_once('#') {
                Some((path, name)) if !name.is_empty() => (Kind::Symbol(name.into()), path),
                _ => return Err(format!("`{text}` names no symbol; write `symbol:PATH#NAME`")),
            },
            _ if text.ends_with('/') || text == "." => (Kind::Dir, text),
            _ => (Kind::File, text),
        };
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if path.starts_with('/') || parts.contains(&"..") || (parts.is_empty() && kind != Kind::Dir) {
            return Err(format!("context file `{text}` must be a path from the workspace's root, without `..`"));
        }
        Ok(Self { kind, path: parts.join("/") })
    }
}

impl fmt::Display for ContextFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = if self.path.is_empty() { "." } else { &self.path };
        match &self.kind {
            Kind::File => write!(formatter, "file:{path}"),
            Kind::Dir => write!(formatter, "dir:{path}"),
            Kind::Symbol(name) => write!(formatter, "symbol:{path}#{name}"),
        }
    }
}

impl TryFrom<String> for ContextFile {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ContextFile> for String {
    fn from(file: ContextFile) -> Self {
        file.to_string()
    }
}

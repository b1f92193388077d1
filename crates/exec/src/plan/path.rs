//! Which paths a model may name.

use std::path::{Path, PathBuf};

use super::UnusableReply;
use super::apply::STAGING;

const MAX_NAME: usize = 255;
const MAX_PATH: usize = 1024;

/// Where `path` is in `root`, if it stays inside the project's own files.
pub(crate) fn resolve(root: &Path, path: &str) -> Result<PathBuf, UnusableReply> {
    if path.len() > MAX_PATH || path.split('/').any(|name| name.len() > MAX_NAME) {
        return Err(UnusableReply(format!("a path is over the limit of {MAX_PATH} bytes, or {MAX_NAME} for one name")));
    }
    let refuse = |why: &str| Err(UnusableReply(format!("the path {path:?} {why}")));
    if path.starts_with('/') {
        return refuse("is absolute; give it from the top of the project");
    }
    if path.chars().any(|c| c == '\\' || c.is_control()) {
        return refuse("holds a backslash or a control character");
    }
    let mut place = root.to_owned();
    for name in path.split('/') {
        match name {
            ".." => return refuse("holds `..`"),
            "" | "." => return refuse("must be plain, like `src/main.rs`: no `./`, `//` or closing `/`"),
            _ if names_git_folder(name) => return refuse("is under `.git`"),
            STAGING => return refuse("is reserved by Rondo"),
            _ => place.push(name),
        }
        if place.is_symlink() {
            return refuse("is or passes through a symlink");
        }
        if place.join(".git").exists() {
            return refuse("belongs to a submodule or another repository");
        }
    }
    Ok(place)
}

/// Also the spellings that macOS and Windows file systems take for `.git`.
fn names_git_folder(name: &str) -> bool {
    let invisible =
        |c: char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name = name.replace(invisible, "").to_ascii_lowercase();
    matches!(name.trim_end_matches(['.', ' ']), ".git" | "git~1")
}

/// Files that hold secrets by convention. Their templates do not.
pub(crate) fn is_env_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let template = [".example", ".sample", ".template"].iter().any(|ending| name.ends_with(ending));
    (name.starts_with(".env") || name.ends_with(".env")) && !template
}

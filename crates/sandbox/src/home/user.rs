//! Where the user's own files are.

use std::env;
use std::path::{Path, PathBuf};

/// The folders of a home that a variable can move.
const MOVABLE: [(&str, &str); 5] = [
    (".cache", "XDG_CACHE_HOME"),
    (".cargo", "CARGO_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];

/// The user's home, with the folders that variables have moved out of it.
pub struct UserHome {
    pub root: PathBuf,
    /// The usual place of each in a home, and where it is.
    moved: Vec<(&'static str, PathBuf)>,
}

impl UserHome {
    /// As this process's variables have it.
    pub fn find() -> Self {
        let moved = MOVABLE.into_iter().filter_map(|(usual, variable)| Some((usual, folder_named_by(variable)?)));
        Self { moved: moved.collect(), ..Self::at(env::home_dir().unwrap_or_else(|| "/".into())) }
    }

    /// A home in which all is in its usual place.
    pub fn at(root: PathBuf) -> Self {
        Self { root, moved: Vec::new() }
    }

    /// The variables that would lead a program from a private home back to the user's.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        MOVABLE.into_iter().map(|(_, variable)| variable)
    }

    /// The folders that variables have moved.
    pub fn moved_folders(&self) -> impl Iterator<Item = &Path> {
        self.moved.iter().map(|(_, folder)| folder.as_path())
    }

    /// Where the user has what is usually at `path` in a home.
    pub fn place_of(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let moved = self.moved.iter().find_map(|(usual, folder)| Some(folder.join(path.strip_prefix(usual).ok()?)));
        moved.unwrap_or_else(|| self.root.join(path))
    }

    /// Where in a home a program looks for what the user has at `path`, if that is in theirs.
    pub fn usual_place(&self, path: &Path) -> Option<PathBuf> {
        let moved =
            self.moved.iter().find_map(|(usual, folder)| Some(Path::new(usual).join(path.strip_prefix(folder).ok()?)));
        let usual = moved.or_else(|| Some(path.strip_prefix(&self.root).ok()?.into()))?;
        Some(usual.components().collect::<PathBuf>()).filter(|usual| usual.file_name().is_some())
    }

    /// Whether `folder` is the home, or holds it.
    pub fn is_within(&self, folder: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        real(&self.root).starts_with(real(folder))
    }
}

/// The absolute path that this process's `variable` holds.
pub(super) fn folder_named_by(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

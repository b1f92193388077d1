//! The ignored files that a fork keeps. They wait beside its worktree until that has been built and set up.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rondo_git::{Ignored, remove_all};

const EXTENSION: &str = "kept";
/// The names of the files and folders, as a list in JSON. It is written last.
const LIST: &str = "list.json";
const FILES: &str = "files";

/// The ignored files and folders that one worktree is to start with.
pub struct KeptFiles(PathBuf);

impl KeptFiles {
    /// Those of the worktree at `root`.
    pub fn of(root: &Path) -> Self {
        Self(root.with_added_extension(EXTENSION))
    }

    /// Whether `path` is where those of some worktree wait.
    pub fn wait_at(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == EXTENSION)
    }

    /// Copies `places` from the working tree at `source`.
    pub fn take_from(&self, source: &Path, places: &[&str]) -> io::Result<()> {
        for path in places {
            Ignored { root: source, path }.copy_to(&self.0.join(FILES))?;
        }
        fs::write(self.0.join(LIST), serde_json::to_vec(places)?)
    }

    /// Copies them into the working tree at `root`, over whatever is there, and gives their names.
    pub(super) fn bring_to(&self, root: &Path) -> io::Result<Vec<String>> {
        let places: Vec<String> = match fs::read(self.0.join(LIST)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            list => serde_json::from_slice(&list?)?,
        };
        for path in &places {
            Ignored { root: &self.0.join(FILES), path }.copy_to(root)?;
        }
        Ok(places)
    }

    pub fn remove(&self) -> io::Result<()> {
        remove_all(&self.0)
    }
}

//! Joins a worktree to its repository again, after the repository has moved or git has pruned its record.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rondo_machine::Failure;

use crate::Repo;
use crate::worktree::{link_git_dir, linked_git_dir};

impl Repo {
    /// Has the worktrees in the folder `all` lead to this checkout, which has moved. Unlike `git worktree repair`, it
    /// leaves alone those that are the user's own.
    pub fn relink_worktrees(&self, all: &Path) -> Result<(), Failure> {
        let Ok(all) = all.canonicalize() else { return Ok(()) };
        for record in fs::read_dir(self.common_dir()?.join("worktrees")).into_iter().flatten().flatten() {
            let git_dir = record.path();
            let Some(root) = recorded_root(&git_dir).filter(|root| root.parent() == Some(&all)) else { continue };
            link_git_dir(&root, &git_dir)?;
            self.introduce(&git_dir)?;
            if let Some(worktree) = self.at(&root) {
                worktree.relink_submodules()?;
            }
        }
        Ok(())
    }

    /// Registers the worktree at `root` anew if git has pruned its record, as it does while the folder is out of reach.
    /// Its files stay as they are. `name` is that of its checkpoints.
    pub fn take_back_pruned(&self, root: &Path, name: &str) -> Result<(), Failure> {
        let is_pruned = || linked_git_dir(root).is_some_and(|git_dir| !git_dir.exists());
        if !is_pruned() {
            return Ok(());
        }
        let _lock = self.lock()?;
        let Some(last) = self.last_checkpoint(name)?.filter(|_| is_pruned()) else { return Ok(()) };
        // Git adds a worktree only in an empty folder.
        let scratch = tempfile::tempdir()?;
        let stand_in = scratch.path().join(name);
        let mut add = self.git(["worktree", "add", "--quiet", "--force", "--no-checkout"]);
        if last.branch.is_none() {
            add = add.arg("--detach");
        }
        add.arg("--").arg(&stand_in).arg(last.branch.as_ref().unwrap_or(&last.head)).run()?;
        let added = self.open_other(&stand_in)?;
        added.git(["reset", "--quiet"]).run()?;
        added.assign_tasks(&last.tasks)?;
        let git_dir = added.git_dir()?;
        self.introduce(&git_dir)?;
        fs::write(git_dir.join("gitdir"), [root.canonicalize()?.join(".git").as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(link_git_dir(root, &git_dir)?)
    }
}

/// The folder of the worktree whose git folder this is, if that is there.
fn recorded_root(git_dir: &Path) -> Option<PathBuf> {
    let recorded = fs::read(git_dir.join("gitdir")).ok()?;
    git_dir.join(OsStr::from_bytes(recorded.trim_ascii_end())).parent()?.canonicalize().ok()
}

//! What has changed in a working tree or on its branch, for a person to look at.

use rondo_machine::{Checkpoint, Code, Failure, Worktree};

use crate::Repo;

/// A piece of work, as two trees to compare.
pub struct Changes {
    repo: Repo,
    from: String,
    to: String,
}

impl Changes {
    /// The work as a unified diff.
    pub fn diff(&self) -> Result<String, Failure> {
        self.repo.diff(&self.from, &self.to)
    }

    /// A line for each changed file and a total. Empty when nothing changed.
    pub fn diffstat(&self) -> Result<String, Failure> {
        self.repo.diffstat(&self.from, &self.to)
    }

    /// The tree that the work has come to.
    pub fn tree(&self) -> &str {
        &self.to
    }

    /// The work that a checkpoint holds.
    pub fn at(repo: Repo, checkpoint: &Checkpoint) -> Self {
        Self { repo, from: checkpoint.fork.clone(), to: checkpoint.tree.clone() }
    }

    /// The work on the branch of a worktree that is not there: it was merged or removed, or is yet to be made.
    pub fn on_branch(repo: Repo, Worktree { branch, base_sha, .. }: &Worktree) -> Result<Self, Failure> {
        let (from, to) = match (repo.fork(branch)?, repo.tip(branch)?) {
            (fork, Some(tip)) => (fork.unwrap_or_else(|| base_sha.clone()), tip),
            (None, None) => (base_sha.clone(), base_sha.clone()),
            (Some(_), None) => {
                let message = format!("the run's worktree and its branch `{branch}` were deleted");
                return Err(Failure::new(Code::Setup, message));
            }
        };
        Ok(Self { repo, from, to })
    }

    /// All that differs from the commit `start` in a working tree where nothing tells who wrote what.
    pub fn untracked(repo: Repo, start: Option<&str>) -> Result<Self, Failure> {
        let from = match start {
            Some(start) => start.to_owned(),
            None => repo.empty_tree()?,
        };
        Ok(Self { to: repo.write_tree()?, repo, from })
    }
}

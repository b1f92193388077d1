//! What has changed in a working tree or on its branch, for a person to look at.

use std::path::Path;

use rondo_machine::{Code, Failure, Worktree};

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

    /// The changes from one tree or commit to another.
    pub(crate) fn between(repo: Repo, from: String, to: String) -> Self {
        Self { repo, from, to }
    }

    /// The changes from where the work began to the files as they are now. `start` serves for a branch that Rondo did
    /// not make.
    pub fn in_folder(repo: Repo, start: Option<&str>) -> Result<Self, Failure> {
        let from = match (repo.current_fork()?, start) {
            (Some(fork), _) => fork,
            (None, Some(start)) => start.to_owned(),
            (None, None) => repo.empty_tree()?,
        };
        Ok(Self { to: repo.write_tree()?, repo, from })
    }
}

/// What changed in `worktree`, also once it is merged or removed, or else in `workspace` since `start_commit`.
/// Uncommitted files count. Unset outside a git repository.
pub fn changes(
    workspace: &Path,
    worktree: Option<&Worktree>,
    start_commit: Option<&str>,
) -> Result<Option<Changes>, Failure> {
    let Some(repo) = Repo::find(workspace)? else { return Ok(None) };
    let Some(Worktree { path, branch, base_sha, .. }) = worktree else {
        let from = match start_commit {
            Some(start) => start.to_owned(),
            None => repo.empty_tree()?,
        };
        return Ok(Some(Changes { to: repo.write_tree()?, repo, from }));
    };
    if let Some(live) = repo.at(path) {
        return Changes::in_folder(live, Some(base_sha)).map(Some);
    }
    let (from, to) = match (repo.fork(branch)?, repo.tip(branch)?) {
        (fork, Some(tip)) => (fork.unwrap_or_else(|| base_sha.clone()), tip),
        // The worktree has not been made yet.
        (None, None) => (base_sha.clone(), base_sha.clone()),
        (Some(_), None) => {
            return Err(Failure::new(
                Code::Setup,
                format!("the run's worktree and its branch `{branch}` were deleted"),
            ));
        }
    };
    Ok(Some(Changes { repo, from, to }))
}

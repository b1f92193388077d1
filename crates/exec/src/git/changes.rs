//! What a run has changed, for a person to look at.

use std::path::Path;

use rondo_machine::{Code, Ending, Failure, Survey};

use super::{Repo, fingerprint};
use crate::{Context, Worktree};

/// A run's work, as two trees to compare.
pub struct Changes {
    repo: Repo,
    from: String,
    to: String,
}

impl Changes {
    pub fn diff(&self) -> Result<String, Failure> {
        self.repo.diff(&self.from, &self.to)
    }

    /// Empty when nothing changed.
    pub fn diffstat(&self) -> Result<String, Failure> {
        self.repo.diffstat(&self.from, &self.to)
    }

    pub(super) fn between(repo: Repo, from: String, to: String) -> Self {
        Self { repo, from, to }
    }

    /// From where the work began to the files as they are now. `start` serves for a branch that Rondo did not make.
    fn in_folder(repo: Repo, start: Option<&str>) -> Result<Self, Failure> {
        let fork = repo.branch()?.map(|branch| repo.fork(&branch)).transpose()?.flatten();
        let from = fork.or(start.map(str::to_owned)).map_or_else(|| repo.empty_tree(), Ok)?;
        Ok(Self { to: repo.write_tree()?, repo, from })
    }
}

/// What a run changed, uncommitted files included; also once its worktree is merged or removed.
/// Unset outside a git repository.
pub fn changes(
    workspace: &Path,
    worktree: Option<&Worktree>,
    start_commit: Option<&str>,
) -> Result<Option<Changes>, Failure> {
    let Some(repo) = Repo::find(workspace)? else { return Ok(None) };
    let Some(Worktree { path, branch, base_sha, .. }) = worktree else {
        let from = start_commit.map_or_else(|| repo.empty_tree(), |start| Ok(start.to_owned()))?;
        return Ok(Some(Changes { to: repo.write_tree()?, repo, from }));
    };
    if let Some(live) = repo.at(path) {
        return Changes::in_folder(live, Some(base_sha)).map(Some);
    }
    let (from, to) = match (repo.fork(branch)?, repo.tip(branch)?) {
        (fork, Some(tip)) => (fork.unwrap_or_else(|| base_sha.clone()), tip),
        // The run has not made its worktree yet.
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

/// Carries out `Work::Survey`. Its `tree` is what [`fingerprint`] gives for as long as no file changes.
pub fn survey(context: &Context) -> Result<Ending, Failure> {
    let request = &context.request;
    let folder = request.folder.to_string_lossy().into_owned();
    let Some(repo) = Repo::find(&request.folder)? else {
        return context.done(&Survey { folder, tree: fingerprint(&request.folder)?, diff: None });
    };
    let mut start = request.worktree.as_ref().map(|own| own.base_sha.clone()).or(request.start_commit.clone());
    // `workspace_path` may lead to another repository.
    if let Some(sha) = &start
        && repo.resolve(sha)?.is_none()
    {
        start = repo.head()?;
    }
    let changes = Changes::in_folder(repo, start.as_deref())?;
    let diff = Some(context.host.put(changes.diff()?.as_bytes())?);
    // One reading of the files gives both, so the diff shows the tree that is approved.
    let at_root = changes.repo.root == request.folder.canonicalize()?;
    // On a worker, the server can only compare it with the checkpoints of the whole tree.
    let tree = if at_root || request.hosted.is_some() { changes.to } else { fingerprint(&request.folder)? };
    context.done(&Survey { folder, tree, diff })
}

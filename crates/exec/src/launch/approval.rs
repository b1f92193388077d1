//! Reads what a folder holds and how it has changed, for a person to approve.

use rondo_git::{Changes, Repo, fingerprint};
use rondo_machine::{Ending, Failure, FilesToApprove};

use crate::Context;

/// Carries out `Work::RecordFiles`. Its `tree` is what [`fingerprint`] gives for as long as no file changes.
pub fn record_files(context: &Context) -> Result<Ending, Failure> {
    let request = &context.request;
    let folder = request.folder.to_string_lossy().into_owned();
    let Some(repo) = Repo::find(&request.folder)? else {
        return context.done(&FilesToApprove { folder, tree: fingerprint(&request.folder)?, diff: None });
    };
    let mut start = request.worktree.as_ref().map(|own| own.base_sha.clone()).or(request.start_commit.clone());
    // `workspace_path` may lead to another repository.
    if let Some(sha) = &start
        && repo.resolve(sha)?.is_none()
    {
        start = repo.head()?;
    }
    let at_root = repo.root() == request.folder.canonicalize()?;
    let changes = Changes::in_folder(repo, start.as_deref())?;
    let diff = Some(context.host.put(changes.diff()?.as_bytes())?);
    // One reading of the files gives both, so the diff shows the tree that is approved.
    // On a worker, the server can only compare it with the checkpoints of the whole tree.
    let tree =
        if at_root || request.hosted.is_some() { changes.tree().to_owned() } else { fingerprint(&request.folder)? };
    context.done(&FilesToApprove { folder, tree, diff })
}

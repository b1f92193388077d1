//! Keeps the submodules of a run's worktree filled.

use rondo_git::{Owner, Repo};
use rondo_machine::Failure;

use crate::Context;

/// Fills the empty submodules of `repo`. One that the user does without in their checkout may stay empty. A worker
/// cannot tell which those are, so it needs them all.
pub(super) fn fill(context: &Context, checkout: &Repo, repo: &Repo) -> Result<(), Failure> {
    for empty in repo.fill_submodules(Some(checkout))? {
        if context.request.hosted.is_some() {
            return Err(empty.reason);
        }
        context.activity(&format!("{} stays empty, as in the checkout: {}", empty.path, empty.reason.message));
    }
    Ok(())
}

/// Brings the submodules of the step's worktree in line with a rebase. Those of a checkout are the user's to update.
pub(crate) fn follow_links(context: &Context) -> Result<(), Failure> {
    let tracker = context.tracker()?;
    let repo = tracker.repo();
    if tracker.owner() == Owner::User || !repo.has_submodules()? {
        return Ok(());
    }
    let checkout = context.open_repo(&context.request.workspace)?;
    repo.follow_links(Some(&checkout), &tracker.preview()?.uncommitted)?;
    fill(context, &checkout, repo)
}

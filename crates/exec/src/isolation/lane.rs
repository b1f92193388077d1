//! The worktrees that isolated steps use in turn.

use std::path::PathBuf;

use rondo_git::{Deletion, Removal, remove_worktree};
use rondo_machine::{Failure, FolderChange, Lane, Worktree};
use serde_json::{Value, json};

use super::change::{Change, Start, branch_of};
use crate::worktrees::use_for_other_work;
use crate::{Context, Request, WorktreeName};

fn path_of(request: &Request, lane: &Lane) -> PathBuf {
    request.worktrees_root.join(WorktreeName::of_lane(&request.run_id, lane))
}

/// Carries out `Chore::Enter`.
pub(super) fn enter(context: &Context, lane: &Lane, start: Start, kept: Option<Change>) -> Result<Worktree, Failure> {
    let request = &context.request;
    let checkout = context.open_repo(&request.workspace)?;
    checkout.require_commit(request.hosted.as_ref().map(|_| request.run_id.as_str()), &start.commit)?;
    let (mut tip, mut cautions) = (start.commit.clone(), start.cautions);
    if let Some(kept) = kept {
        let kept = kept.bring_to(context, &checkout)?;
        cautions.left_behind =
            kept.left_out.into_iter().filter(|file| file.step.as_ref() != Some(&kept.step)).collect();
        (tip, cautions.changed_since_asked) = (kept.commit, kept.changed_since_approval);
    }
    // What is trusted, such as a list of MCP servers, is read from `base_sha`. Agents may have written the start.
    let base_sha = request.base_commit.clone().unwrap_or_else(|| start.commit.clone());
    let worktree = Worktree { path: path_of(request, lane), branch: branch_of(request), base: None, base_sha };
    checkout.place_branch(&worktree.branch, &start.commit, &tip)?;
    use_for_other_work(context, &checkout, &worktree, cautions)?;
    context.found.folder_change.get_or_init(|| FolderChange::Isolated(worktree.clone()));
    Ok(worktree)
}

/// Carries out `Chore::Remove`.
pub(super) fn remove(context: &Context, lane: &Lane) -> Result<Value, Failure> {
    Ok(match remove_worktree(&path_of(&context.request, lane), Deletion::InBackground)? {
        Removal::Removed => json!({"removed": true}),
        Removal::Kept(reason) => json!({"removed": false, "reason": reason}),
    })
}

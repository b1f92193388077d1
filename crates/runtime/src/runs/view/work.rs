//! Where a run's files are, and which of them cannot be committed.

use std::path::PathBuf;

use rondo_machine::{CheckoutTracking, LeftOut};
use serde::Serialize;

use crate::access::Role;
use crate::runs::isolation;
use crate::{Caller, Result, Run, engine};

/// These fields of a [`RunView`](super::RunView), without its input and output, which may be large.
pub struct WorkView {
    pub worktrees: Vec<WorktreeView>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct WorktreeView {
    pub branch: String,
    /// Null on workers.
    #[schema(value_type = Option<String>)]
    pub path: Option<PathBuf>,
    /// The branch that it started from.
    pub base_branch: Option<String>,
    /// What steps wrote there that cannot be committed.
    pub left_out: Vec<LeftOut>,
}

pub fn work_view(caller: &Caller, run: &Run) -> Result<WorkView> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let files = engine::of(run).files();
    let mut worktrees = Vec::new();
    for worktree in run.setup.worktrees() {
        worktrees.push(WorktreeView {
            branch: worktree.branch.clone(),
            path: if files.are_local() { Some(worktree.path.clone()) } else { None },
            base_branch: worktree.base.clone(),
            left_out: files.left_out(runtime, run, Some(worktree))?,
        });
    }
    // Asking takes git, and most quick runs have nothing to ask about.
    let is_watched = CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id).is_watched;
    let has_record = run.setup.worktree.is_none() && (is_watched || run.parent.is_some() || !files.are_local());
    let mut left_out = if has_record { files.left_out(runtime, run, None)? } else { Vec::new() };
    if is_watched {
        left_out.extend(isolation::left_out(runtime, run)?);
    }
    Ok(WorkView { worktrees, left_out })
}

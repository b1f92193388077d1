//! The worktrees of runs: planning one, making it fit to work in, and keeping it on a worker.

mod copy;
mod enter;
mod hook_tools;
mod hosted;
mod kept_files;
mod setup;
mod submodules;

use std::path::Path;

use rondo_git::Repo;
use rondo_machine::{Code, Failure, Worktree};

pub(crate) use self::enter::enter;
pub use self::kept_files::KeptFiles;
pub(crate) use self::setup::{furnish, has_work, prepare_worktree, run_worktree, use_for_other_work};
pub(crate) use self::submodules::follow_links;
use crate::worktree_name::WorktreeName;

/// The worktree that a new run will get, from the commit that the checkout is on. Nothing is created yet.
pub fn plan_worktree(workspace: &Path, worktrees_root: &Path, run_id: &str) -> Result<Worktree, Failure> {
    let repo = Repo::find(workspace)?.ok_or_else(|| {
        Failure::new(Code::Setup, format!("a worktree needs a git repository, and {} is not one", workspace.display()))
            .with_hint("run `git init` and make a first commit, or set `isolation: none` on the job")
    })?;
    let name = WorktreeName::of_run(run_id);
    Ok(Worktree {
        path: worktrees_root.join(&name),
        branch: name.branch(),
        base: repo.branch()?,
        base_sha: repo.first_commit_made()?,
    })
}

//! Tells the repository's own code from code that an agent could have written.

use rondo_git::Repo;
use rondo_machine::Failure;
use rondo_spec::config::Sandbox;

use crate::Context;

/// Whose code is in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The repository's own, where no agent has worked.
    UntouchedBase,
    Changed,
}

impl Origin {
    /// That of `commit`, which work starts from or lands on. It may be on a branch that another run has made.
    pub fn of_base(context: &Context, commit: &str) -> Result<Self, Failure> {
        let request = &context.request;
        if request.execution.sandbox == Sandbox::Off {
            return Ok(Self::UntouchedBase);
        }
        let checkout = context.open_repo(&request.workspace)?;
        let has_work = checkout.has_unlanded_work(commit, request.workflow.base_branch.as_deref())?;
        Ok(if has_work { Self::Changed } else { Self::UntouchedBase })
    }

    /// That of the files in a worktree which Rondo has made.
    pub fn of_worktree(context: &Context, repo: &Repo) -> Result<Self, Failure> {
        let now = context.track(repo.clone())?.checkpoint()?.checkpoint;
        let Some(fork) = repo.resolve(&now.fork)? else { return Ok(Self::Changed) };
        if now.tree == repo.tree_of(&fork)? { Self::of_base(context, &fork) } else { Ok(Self::Changed) }
    }
}

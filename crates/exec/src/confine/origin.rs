//! Tells the repository's own code from code that an agent could have written.

use rondo_git::Repo;
use rondo_machine::Failure;

use crate::Context;

/// Whose code is in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A person's commit, where no agent has worked.
    UntouchedBase,
    /// A run's commit in the clean folder, whether it has landed or not.
    Committed,
    Changed,
}

impl Origin {
    /// That of the commit with this id, which work starts from or lands on. It may be on a branch that another run has made. What a
    /// run has landed is an agent's code until a person commits on top of it: nobody need have seen it.
    pub fn of_base(context: &Context, commit: &str) -> Result<Self, Failure> {
        let request = &context.request;
        if !request.execution.confines() {
            return Ok(Self::UntouchedBase);
        }
        let checkout = context.open_repo(&request.workspace)?;
        let is_untouched = checkout.last_by_a_person(commit)?.as_deref() == Some(commit)
            && !checkout.has_unlanded_work(commit, request.workflow.base_branch.as_deref())?;
        Ok(if is_untouched { Self::UntouchedBase } else { Self::Changed })
    }

    /// That of the files in a worktree which Rondo has made.
    pub fn of_worktree(context: &Context, repo: &Repo) -> Result<Self, Failure> {
        let now = context.track(repo.clone())?.checkpoint()?.checkpoint;
        let Some(fork) = repo.resolve(&now.fork)? else { return Ok(Self::Changed) };
        if now.tree == repo.tree_of(&fork)? { Self::of_base(context, &fork) } else { Ok(Self::Changed) }
    }
}

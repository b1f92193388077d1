//! A run's changes and logs, as a person reads them.

use rondo_agents::transcript::{Entry, Reader};
use rondo_git::DiffLimit;
use rondo_machine::StepPath;
use rondo_sandbox::logs::{self, Tail};

use crate::access::Role;
use crate::{Caller, Result, Run};

/// The diff of one working tree.
#[derive(Debug, Clone)]
pub struct ReadableChange {
    /// Unset for the checkout.
    pub branch: Option<String>,
    pub diff: String,
}

/// What the run changed in each of its worktrees or, if it has none, in the checkout. Empty outside a git repository.
pub fn readable_changes(caller: &Caller, run: &Run) -> Result<Vec<ReadableChange>> {
    let mut places = Vec::from_iter(run.setup.worktrees().map(Some));
    if places.is_empty() {
        // It may hold all that anyone has done in the checkout since the run began.
        caller.require(Role::Operator, "the diff of the server's checkout")?;
        places.push(None);
    }
    let mut all = Vec::new();
    for place in places {
        if let Some(changes) = super::changes(caller, run, place)? {
            let branch = place.map(|worktree| worktree.branch.clone());
            all.push(ReadableChange { branch, diff: changes.diff(DiffLimit::STORED)? });
        }
    }
    Ok(all)
}

/// The diff of an isolated step that has ended.
pub fn readable_change_of_step(caller: &Caller, run: &Run, path: &StepPath) -> Result<String> {
    match super::change_of_step(caller, run, path)? {
        Some(changes) => Ok(changes.diff(DiffLimit::STORED)?),
        None => Ok(String::new()),
    }
}

/// The transcript of one launch, as far as it has come.
pub fn transcript_of(caller: &Caller, run: &Run, launch: u64) -> Result<Vec<Entry>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let mut entries = Vec::new();
    Reader::of(&caller.runtime.home.launch_dir(&run.id, launch)).catch_up(|entry| entries.push(entry))?;
    Ok(entries)
}

/// The last `bytes` of one of a launch's [`logs`].
pub fn log_tail(caller: &Caller, run: &Run, launch: u64, log: &'static str, bytes: u64) -> Result<Tail> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(logs::tail(&caller.runtime.home.launch_dir(&run.id, launch).join(log), bytes)?)
}

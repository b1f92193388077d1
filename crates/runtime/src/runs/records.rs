//! What a run has left behind: its job, steps, journal, logs, changes and audit trail.

use std::path::PathBuf;
use std::sync::Arc;

use rondo_git::Changes;
use rondo_machine::{Entry, PartKind, Payload, StepKind, StepPath, StepRecord, Worktree};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::suggest::choices;
use rondo_store::StepFilter;
use serde::de::DeserializeOwned;

use super::AuditView;
use crate::access::Role;
use crate::engine::{self, UnsavedWorktree};
use crate::{Caller, Error, Result, Run, Subject, Workspace};

/// The folder of one launch, which holds its logs once they are written.
#[derive(Debug, Clone)]
pub struct LogSource {
    pub step: StepPath,
    pub launch: u64,
    pub attempt: u32,
    pub dir: PathBuf,
    /// Whether it is an agent's, whose transcript tells what its stdout holds.
    pub is_agent: bool,
}

/// The job that the run follows now, after any reloads.
pub fn frozen_job(caller: &Caller, run: &Run) -> Result<Arc<FrozenJob>> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.frozen_job(run.key)?)
}

/// The records of the steps that pass `filter`, in the order in which they began.
pub fn steps(caller: &Caller, run: &Run, filter: &StepFilter) -> Result<Vec<StepRecord>> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.steps(run.key, filter)?)
}

/// The record with this serial number.
pub fn step(caller: &Caller, run: &Run, serial: u64) -> Result<Option<StepRecord>> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.step(run.key, serial)?)
}

/// Reads a value that the run stored, or gives the type's default when there is none.
pub fn load<T: DeserializeOwned + Default>(caller: &Caller, run: &Run, payload: Option<&Payload>) -> Result<T> {
    caller.check(Role::Viewer, &run.workspace)?;
    caller.runtime.load(payload)
}

/// Gives `read` each event after the first `after`, with its number, up to `limit` of them.
pub fn read_journal(
    caller: &Caller,
    run: &Run,
    after: u64,
    limit: Option<u32>,
    read: impl FnMut(u64, Entry) -> Result<()>,
) -> Result<()> {
    caller.check(Role::Viewer, &run.workspace)?;
    caller.runtime.store.read_journal(run.key, after, limit, read)
}

/// The run's launches, in order. `step` is a path or an id, and takes in the steps inside it.
pub fn log_sources(caller: &Caller, run: &Run, step: Option<&str>) -> Result<Vec<LogSource>> {
    let mut records = steps(caller, run, &StepFilter::default())?;
    let runtime = &caller.runtime;
    if let Some(step) = step {
        let wanted = StepPath::from(step);
        records.retain(|record| record.path.is_within(&wanted) || record.path.has_step(step));
        let job = runtime.store.frozen_job(run.key)?;
        let ids: Vec<_> = job.job.all_steps().map(|step| step.id.as_str()).collect();
        if records.is_empty() && !ids.contains(&step) {
            return Err(Error::not_found(Subject::Step, step).with_hint(choices(step, ids)));
        }
    }
    let mut sources = Vec::new();
    for record in records {
        let is_agent = record.kind == StepKind::Agent || record.part.is_some_and(PartKind::is_turn);
        for launch in record.launches {
            let dir = runtime.home.launch_dir(&run.id, launch.id);
            sources.push(LogSource {
                step: record.path.clone(),
                launch: launch.id,
                attempt: launch.attempt,
                dir,
                is_agent,
            });
        }
    }
    sources.sort_by_key(|source| source.launch);
    Ok(sources)
}

/// What the run changed in one of its worktrees or, with none, in the folder that it was started in. `None` outside a
/// git repository.
pub fn changes(caller: &Caller, run: &Run, worktree: Option<&Worktree>) -> Result<Option<Changes>> {
    caller.check(Role::Viewer, &run.workspace)?;
    engine::of(run).files().changes(&caller.runtime, run, worktree)
}

/// The run's worktrees whose latest files are only on a worker. It reads nothing but the store.
pub fn unsaved_worktrees(caller: &Caller, run: &Run) -> Result<Vec<UnsavedWorktree>> {
    caller.check(Role::Viewer, &run.workspace)?;
    engine::workers::unsaved_worktrees(&caller.runtime, run)
}

/// The audit trail of one run, or else of the whole workspace. Newest first.
pub fn audit_trail(
    caller: &Caller,
    workspace: &Workspace,
    run: Option<&Run>,
    limit: Option<u32>,
) -> Result<Vec<AuditView>> {
    caller.check(Role::Viewer, run.map_or(&workspace.id, |run| &run.workspace))?;
    let entries = caller.runtime.store.audit_trail(&workspace.id, run.map(|run| run.id.as_str()), limit)?;
    Ok(entries.into_iter().map(AuditView::from).collect())
}

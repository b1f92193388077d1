//! The tasks that a fork has borrowed, which become its own once it has delivered.

use rondo_exec::actions;
use rondo_machine::StepRecord;
use rondo_spec::task::{Status, Task};
use rondo_store::StepFilter;

use super::holding;
use crate::{Result, Run, RunFilter, RunStatus, Runtime};

/// Makes the borrowed tasks of the fork at or above the run `taker` its own, and takes up those that its origin left blocked.
pub(crate) fn take(runtime: &Runtime, taker: &str) -> Result<()> {
    let top = runtime.top_of(&runtime.stored_run(taker)?)?;
    let Some(fork) = top.setup.fork.as_ref().filter(|fork| !fork.borrowed_tasks.is_empty()) else { return Ok(()) };
    let _lock = holding::lock_shipping(runtime, &top.workspace)?;
    for id in &fork.borrowed_tasks {
        let is_free = |task: &Task| task.approved && matches!(task.status, Status::Blocked | Status::Backlog);
        if runtime.store.task(&top.workspace, id)?.is_some_and(|task| task.job_run_id.is_some() && is_free(&task)) {
            holding::take(runtime, &top.workspace, id, taker)?;
        }
    }
    Ok(runtime.store.clear_borrowed_tasks(top.key)?)
}

/// Another fork of the same first run as `run` that is in the middle of a delivery.
pub(crate) fn delivering_relative(runtime: &Runtime, run: &Run) -> Result<Option<Run>> {
    for other in runtime.store.family(run)? {
        if other.id != run.id && is_delivering(runtime, &other)? {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

/// A fork that is delivering the task, which it has yet to take up.
pub(super) fn delivering_fork(runtime: &Runtime, workspace: &str, task: &Task) -> Result<Option<Run>> {
    let Some(holder) = task.job_run_id.as_deref() else { return Ok(None) };
    let statuses = vec![RunStatus::InProgress];
    let running = RunFilter { workspace: Some(workspace.into()), statuses, ..RunFilter::default() };
    for run in runtime.store.runs(&running)? {
        let has_borrowed = run.setup.fork.as_ref().is_some_and(|fork| fork.borrowed_tasks.contains(&task.id));
        if run.id != holder && has_borrowed && is_delivering(runtime, &run)? {
            return Ok(Some(run));
        }
    }
    Ok(None)
}

/// Whether `run` is a fork with a step under way that takes work beyond its worktree.
fn is_delivering(runtime: &Runtime, run: &Run) -> Result<bool> {
    if run.setup.fork.is_none() || run.status != RunStatus::InProgress {
        return Ok(false);
    }
    let job = runtime.store.frozen_job(run.key)?;
    let delivers = |step: &StepRecord| {
        let activity = step.activity_id.as_ref().and_then(|id| job.activity_by_id(id));
        activity.and_then(|it| it.action_name()).is_some_and(actions::leaves_worktree)
    };
    let steps = runtime.store.steps(run.key, &StepFilter::default())?;
    Ok(steps.iter().any(|step| !step.launches.is_empty() && !step.status.has_ended() && delivers(step)))
}

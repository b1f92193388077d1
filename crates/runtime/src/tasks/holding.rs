//! A run's hold on its tasks: taking one to ship it, blocking them when the run fails, and taking them back on a resume.

use std::fs::File;
use std::sync::Arc;

use rondo_machine::{Code, Fault};
use rondo_spec::job::Step;
use rondo_spec::task::{Actor, Status, Task, TaskPatch};

use super::{borrowing, rules};
use crate::{Error, Result, Run, RunFilter, RunStatus, Runtime, Subject};

/// The job that ships a task.
pub const SHIP_JOB: &str = "ship";
/// The actions with which it makes ready, before any work on the task.
const PREPARATIONS: [&str; 2] = ["worktree_setup", "preflight"];

/// What a ship starts from.
#[derive(PartialEq)]
pub(crate) enum ShipStart {
    Afresh,
    /// An open pull request whose task is in review.
    InReview,
    /// One whose task a person has sent back with changes to make.
    SentBack,
}

impl ShipStart {
    pub fn of(runtime: &Runtime, run: &Run) -> Result<Self> {
        let input: serde_json::Value = runtime.load(run.setup.input.as_ref())?;
        Ok(match (input["pull_request"].is_string(), input["changes"].is_string()) {
            (false, _) => Self::Afresh,
            (true, false) => Self::InReview,
            (true, true) => Self::SentBack,
        })
    }
}

/// Takes the workspace's shipping lock, which is held from looking at a task until its run has it.
pub(crate) fn lock_shipping(runtime: &Runtime, workspace: &str) -> Result<File> {
    runtime.home.lock(&format!("ship {workspace}"))
}

/// Refuses a task that may not be shipped, even once nothing stands in its way.
pub(crate) fn check_shippable(runtime: &Runtime, workspace: &str, task: &Task) -> Result<()> {
    let Task { id, status, .. } = task;
    check_free(runtime, workspace, task)?;
    let why = match status {
        Status::Backlog | Status::Blocked if task.approved => return Ok(()),
        Status::Proposed | Status::Backlog | Status::Blocked => format!("is `{status}` and not approved"),
        _ => format!("is `{status}`, and only a task in the backlog is shipped"),
    };
    let force = if status.is_terminal() { " --force" } else { "" };
    Err(Error::refused(format!("{id} {why}"))
        .with_hint(format!("a person can release it with `rondo task update {id} --status backlog{force}`")))
}

/// Refuses a task that a run has.
pub(crate) fn check_free(runtime: &Runtime, workspace: &str, task: &Task) -> Result<()> {
    let Some(Run { id: run, .. }) = open_run_of(runtime, workspace, task)? else { return Ok(()) };
    Err(Error::refused(format!("{} is already being shipped by run {run}", task.id))
        .with_hint(format!("follow it with `rondo resume {run}`, or end it with `rondo cancel {run}`")))
}

/// The run that has the task and has not ended.
fn open_run_of(runtime: &Runtime, workspace: &str, task: &Task) -> Result<Option<Run>> {
    let statuses = vec![RunStatus::Queued, RunStatus::InProgress, RunStatus::Waiting];
    let open = RunFilter { workspace: Some(workspace.into()), statuses, ..RunFilter::default() };
    // A run that was cut off just after its creation has not marked its task yet.
    let has_it = |run: &Run| ships(run, task) || (task.status == Status::InProgress && is_held_by(task, &run.id));
    match runtime.store.runs(&open)?.into_iter().find(has_it) {
        None => borrowing::delivering_fork(runtime, workspace, task),
        found => Ok(found),
    }
}

/// Puts a task in progress for `run`, by way of the backlog if it is in review, or another run had left it blocked.
pub(crate) fn take(runtime: &Runtime, workspace: &str, task_id: &str, run: &str) -> Result<()> {
    let (by, now) = (Actor::Engine(run.into()), runtime.timestamp());
    runtime.store.write_tasks(workspace, |table| {
        let mut task = table.get(task_id)?.ok_or_else(|| Error::not_found(Subject::Task, task_id))?;
        if task.status == Status::Review || (task.status == Status::Blocked && !is_held_by(&task, run)) {
            task = rules::patch(table, &task, TaskPatch::status(Status::Backlog), &by, now)?;
        }
        rules::patch(table, &task, TaskPatch::status(Status::InProgress), &by, now)?;
        Ok(())
    })
}

/// Whether a ship failed in making ready for its task, so that the fault is the workspace's and not the task's.
pub(crate) fn was_refused(runtime: &Runtime, run: &Run, fault: &Fault) -> Result<bool> {
    if run.job != SHIP_JOB || fault.failure.code == Code::Cancelled {
        return Ok(false);
    }
    let job = runtime.store.frozen_job(run.key)?;
    let is_preparation = |step: &&Arc<Step>| {
        job.called_by(step).and_then(|it| it.action_name()).is_some_and(|name| PREPARATIONS.contains(&name))
    };
    Ok(job.job.steps.iter().take_while(is_preparation).any(|step| step.id == fault.path.as_str()))
}

/// Blocks the tasks that a failed run has in progress, or returns them to where they were if it [`was_refused`].
/// An engine calls it before it records the end, so that a crash repeats it.
pub(crate) fn block(runtime: &Runtime, run: &Run, fault: &Fault) -> Result<()> {
    let in_progress = runtime.store.tasks(&run.workspace, &[Status::InProgress])?;
    if !in_progress.iter().any(|task| is_held_by(task, &run.id)) {
        return Ok(());
    }
    // The run is read again, since a step may have made its worktree meanwhile.
    let comment = Some(explain(&runtime.stored_run(&run.id)?, fault));
    let status = match was_refused(runtime, run, fault)? {
        true if ShipStart::of(runtime, run)? == ShipStart::InReview => Status::Review,
        true => Status::Backlog,
        false => Status::Blocked,
    };
    let patch = TaskPatch { comment, ..TaskPatch::status(status) };
    runtime.store.write_tasks(&run.workspace, |table| {
        for task in table.list(&[Status::InProgress])? {
            if is_held_by(&task, &run.id) {
                rules::patch(table, &task, patch.clone(), &Actor::Engine(run.id.clone()), runtime.timestamp())?;
            }
        }
        Ok(())
    })
}

/// The comment on a blocked task: why its run ended, where the work is, and how to go on.
fn explain(run: &Run, Fault { path, failure }: &Fault) -> String {
    let id = &run.id;
    let mut lines = vec![match failure.code {
        Code::Cancelled => format!("Run {id} was cancelled."),
        _ if path.is_root() => format!("Run {id} failed: {failure}"),
        _ => format!("Run {id} failed in `{path}`: {failure}"),
    }];
    if let Some(hint) = &failure.hint {
        lines.push(format!("Hint: {hint}"));
    }
    for worktree in run.setup.worktrees() {
        lines.push(format!("Its work is on `{}`, in {}", worktree.branch, worktree.path.display()));
    }
    lines.push(format!("Go on with `rondo resume {id}`."));
    lines.join("\n")
}

/// Gives a run that has ended its tasks back, for a resume. Hold the lock that it returns until the run is open again.
pub(crate) fn take_back(runtime: &Runtime, run: &Run) -> Result<File> {
    let lock = lock_shipping(runtime, &run.workspace)?;
    let fault = run.result.as_ref().and_then(|result| result.fault());
    let has_returned_task = fault.map_or(Ok(false), |fault| was_refused(runtime, run, fault))?;
    let mut due = Vec::new();
    for task in runtime.store.tasks(&run.workspace, &[])? {
        let is_own = is_held_by(&task, &run.id);
        match task.status {
            Status::Blocked | Status::Backlog if is_own => due.push(task),
            Status::Review if is_own && has_returned_task => due.push(task),
            Status::InProgress | Status::Review | Status::Done if is_own => {}
            // Delivering now would deliver it twice, or against a person's decision.
            status if ships(run, &task) => {
                let since = match &task.job_run_id {
                    Some(other) if !is_own => format!("been taken up by run {other}"),
                    _ => format!("become `{status}`"),
                };
                return Err(Error::refused(format!("run {} cannot go on: {} has since {since}", run.id, task.id))
                    .with_hint(format!("`rondo diff {}` still shows its work", run.id)));
            }
            _ => {}
        }
    }
    for task in &due {
        if let Some(Run { id: fork, .. }) = borrowing::delivering_fork(runtime, &run.workspace, task)? {
            return Err(Error::refused(format!(
                "run {} cannot go on: its fork {fork} is delivering {}",
                run.id, task.id
            ))
            .with_hint(format!("wait for that, or end it with `rondo cancel {fork}`")));
        }
    }
    for task in due {
        take(runtime, &run.workspace, &task.id, &run.id)?;
    }
    Ok(lock)
}

fn is_held_by(task: &Task, run: &str) -> bool {
    task.job_run_id.as_deref() == Some(run)
}

/// Whether the run was made to ship the task. A fork has no claim on it until it delivers.
pub(crate) fn ships(run: &Run, task: &Task) -> bool {
    run.job == SHIP_JOB && run.setup.fork.is_none() && run.setup.tasks.contains(&task.id)
}

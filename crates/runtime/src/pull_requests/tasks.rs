//! Moves a pull request's tasks on when it is merged, closed or reopened, whoever has done that.

use rondo_exec::actions::is_taken_from;
use rondo_git::forge::PullState;
use rondo_spec::task::{Actor, Status, Task, TaskPatch};

use super::record::Tracked;
use crate::tasks::rules;
use crate::{Error, Result, Runtime};

/// Puts the tasks in `review` that the run which follows the pull request has in progress, as after `--continue`.
pub(super) fn hand_over(runtime: &Runtime, row: &Tracked) -> Result<()> {
    for id in &row.tasks {
        move_task(runtime, row, id, None, |task| match task.status {
            Status::InProgress if task.job_run_id.as_deref() == Some(row.run()) => &[Status::Review],
            _ => &[],
        })?;
    }
    Ok(())
}

/// Whether a person has taken any of its tasks from `run`.
pub(super) fn is_any_taken(runtime: &Runtime, row: &Tracked, run: &str) -> Result<bool> {
    for id in &row.tasks {
        if runtime.store.task(&row.workspace, id)?.is_some_and(|task| is_taken_from(&task, run)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Moves the tasks as the pull request's state asks, once for each change of that. Gives whether it had changed.
pub(super) fn settle(runtime: &Runtime, row: &Tracked) -> Result<bool> {
    use Status::*;
    let (state, url) = (row.pull.state, &row.pull.url);
    // A job that does not follow its pull request may have steps left that move the tasks themselves.
    if row.settled == state || (row.follower.is_none() && !runtime.stored_run(row.run())?.status.has_ended()) {
        return Ok(false);
    }
    for id in &row.tasks {
        let all: Vec<Tracked> = runtime.store.pull_requests_of(&row.workspace, id)?;
        let is_latest = all.last().is_some_and(|last| last.pull.url == *url);
        let comment = match state {
            PullState::Merged => format!("{url} was merged into {}.", row.pull.base),
            PullState::Open => format!("{url} was reopened."),
            PullState::Closed => format!(
                "{url} was closed without being merged. Reopen it, ship the task again, or archive the task to let those \
                 that depend on it start."
            ),
        };
        move_task(runtime, row, id, Some(comment), |task| {
            // It may have been shipped anew since.
            let is_its = task.job_run_id.as_ref().is_some_and(|run| row.runs.contains(run));
            match (state, task.status) {
                _ if !is_latest => &[],
                (PullState::Merged, Review) => &[Done],
                (PullState::Merged, InProgress) if is_its => &[Review, Done],
                (PullState::Merged, Blocked | Backlog) if is_its && task.approved => {
                    &[Backlog, InProgress, Review, Done]
                }
                (PullState::Closed, Review) => &[Blocked],
                (PullState::Closed, Backlog) if is_its && !is_released_afresh(task) => &[Blocked],
                (PullState::Open, Blocked) if is_its && task.approved => &[Backlog, InProgress, Review],
                _ => &[],
            }
        })?;
    }
    super::pace::forget(runtime, &row.subject())?;
    row.change(runtime, |stored| {
        // A run that has joined meanwhile may have had the tasks, so that they were passed over.
        if stored.run() == row.run() {
            stored.settled = state;
        }
    })?;
    Ok(true)
}

/// Whether a person has put the task in the backlog, other than to have its pull request changed.
fn is_released_afresh(task: &Task) -> bool {
    let last_move = task.history.iter().rfind(|change| change.status.is_some());
    last_move.is_some_and(|change| change.by.is_person()) && task.sent_back().is_none()
}

/// Takes a task through the statuses that `way` gives, and adds `comment` unless that is its last already.
fn move_task(
    runtime: &Runtime,
    row: &Tracked,
    id: &str,
    comment: Option<String>,
    way: impl FnOnce(&Task) -> &'static [Status],
) -> Result<()> {
    let (by, now) = (Actor::Engine(row.run().into()), runtime.timestamp());
    runtime.store.write_tasks(&row.workspace, |table| {
        let Some(mut task) = table.get(id)? else { return Ok(()) };
        let (way, mut comment) = (way(&task), comment);
        if let Some(comment) = comment.as_mut().filter(|_| task.sent_back().is_some() && way.contains(&Status::Done)) {
            comment.push_str(" The comments that the task was sent back with were never answered.");
        }
        for &status in way {
            let mut patch = TaskPatch::status(status);
            if status == Status::Done && task.execution_summary.trim().is_empty() {
                patch.execution_summary.clone_from(&comment);
            }
            task = rules::patch(table, &task, patch, &by, now)?;
        }
        if comment.is_some() && comment.as_ref() != task.comments.last().map(|last| &last.text) {
            rules::patch(table, &task, TaskPatch { comment, ..TaskPatch::default() }, &by, now)?;
        }
        Ok::<_, Error>(())
    })
}

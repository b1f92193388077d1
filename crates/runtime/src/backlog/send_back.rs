//! Returning a task that is in review to the backlog, with what must still change.

use rondo_machine::LineComment;
use rondo_spec::task::{Status, Task, TaskPatch};

use crate::pull_requests;
use crate::{Caller, Error, Result, Workspace, runs, tasks};

/// Puts a task back in the backlog as it was `seen`. The comments become one of the task's, which its next agent reads.
pub fn send_back(
    caller: &Caller,
    workspace: &Workspace,
    id: &str,
    seen: &str,
    comment: &str,
    line_comments: &[LineComment],
) -> Result<Task> {
    check_send_back(caller, workspace, id)?;
    let mut diff = String::new();
    if line_comments.iter().any(|comment| comment.quote.is_none())
        && let Some(run) = tasks::get(caller, workspace, id)?.job_run_id
    {
        diff.extend(runs::readable_changes(caller, &runs::get(caller, &run)?)?.into_iter().map(|change| change.diff));
    }
    let said = LineComment::after(comment, &runs::place_comments(line_comments, &diff)?);
    if said.trim().is_empty() {
        return Err(Error::field("comment", "say what must change, here or on a line"));
    }
    let comment = Some(format!("Sent back from review. The next version must answer each point:\n\n{said}"));
    tasks::update_as_seen(caller, workspace, id, seen, TaskPatch { comment, ..TaskPatch::status(Status::Backlog) })
}

/// Says why the task cannot be sent back now, if it cannot.
pub fn check_send_back(caller: &Caller, workspace: &Workspace, id: &str) -> Result<()> {
    if let Some(pull) = pull_requests::of_task(caller, workspace, id)?
        && pull.state.is_open()
        && !runs::get(caller, &pull.run_id)?.status.has_ended()
    {
        return Err(Error::refused(format!(
            "run {} still follows the pull request, and would not hear of this",
            pull.run_id
        ))
        .with_hint(format!("comment on {}, or cancel that run first", pull.url)));
    }
    Ok(())
}

//! Whether a run's work is still wanted. Nothing is pushed or merged once a person has taken its task or its issue back.

use rondo_git::forge::{Forge, ForgeError, ForgeResult, Project, Withdrawal};
use rondo_machine::{Code, Failure};
use rondo_spec::task::{Actor, Change, Status, Task};
use serde_json::json;

use super::{tasks, working_tree};
use crate::Context;
use crate::landing::Purpose;

/// Whether a person, or their MCP client, has taken the task from `run` since that took it up. To accept it is not that.
pub fn is_taken_from(task: &Task, run: &str) -> bool {
    let takes_up =
        |change: &Change| change.by == Actor::Engine(run.into()) && change.status == Some(Status::InProgress);
    let goes_on = |status: Status| matches!(status, Status::InProgress | Status::Review | Status::Done);
    let takes_away = |change: &Change| {
        let is_outsider = change.by.is_person() || matches!(&change.by, Actor::Agent(name) if name.starts_with("mcp:"));
        is_outsider && change.status.is_some_and(|status| !goes_on(status))
    };
    let is_given_back = goes_on(task.status) && task.job_run_id.as_deref() == Some(run);
    !is_given_back
        && task.history.iter().rposition(takes_up).is_some_and(|at| task.history[at..].iter().any(takes_away))
}

/// Fails with [`Code::Rejected`] unless the step's tasks, and the issues that they were filed from, still ask for the work.
pub fn require(context: &Context) -> ForgeResult<()> {
    let tasks = tasks::of(context, &working_tree(context)?)?;
    require_of(context, &context.request.run_id, &tasks)
}

/// The same for the `tasks` of any `run`.
fn require_of(context: &Context, run: &str, tasks: &[Task]) -> ForgeResult<()> {
    let stop = |what: String, remedy: &str| -> ForgeResult<()> {
        let failure = Failure::new(Code::Rejected, format!("{what}, so nothing more is pushed or merged"));
        Err(failure.with_hint(format!("to go on all the same, {remedy}")).into())
    };
    if let Some(Task { id, status, .. }) = tasks.iter().find(|task| is_taken_from(task, run)) {
        return stop(
            format!("{id} was taken from the run and is `{status}`"),
            "have it in the backlog and resume the run",
        );
    }
    for (project, number) in tasks.iter().filter_map(|task| Project::of_page(task.issue.as_deref()?)) {
        let shown = context.host.call_tool("orbit.workflow.run.show", json!({"id": run}))?;
        let repo = working_tree(context)?;
        let forge = Forge::at(&repo, project, &context.request.workflow.pull_requests);
        match forge.withdrawal(number, shown["input"]["label"].as_str())? {
            Some(Withdrawal::Closed) => {
                return stop(format!("issue {number} was closed"), "reopen it and resume the run");
            }
            Some(Withdrawal::Unlabelled(label)) => {
                return stop(format!("issue {number} has lost the label `{label}`"), "put that on again");
            }
            None => {}
        }
    }
    Ok(())
}

/// The purpose of the step's own work for `tasks`.
pub fn purpose(context: &Context, tasks: &[Task]) -> Purpose {
    Purpose { run: context.request.run_id.clone(), tasks: tasks.iter().map(|task| task.id.clone()).collect() }
}

/// [`require`] once more, after a check that may have taken long. If the forge is away, its answer from before stands.
pub fn require_still(context: &Context, Purpose { run, tasks }: &Purpose) -> Result<(), Failure> {
    let tasks: Vec<Task> = tasks.iter().map(|id| tasks::show(context, id)).collect::<Result<_, _>>()?;
    match require_of(context, run, &tasks) {
        Err(ForgeError::Limited(_) | ForgeError::Unavailable(_)) => Ok(()),
        other => Ok(other?),
    }
}

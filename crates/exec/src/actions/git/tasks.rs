//! The tasks that a git action works for, reached through the task tools.

use rondo_git::Repo;
use rondo_git::forge::quiet;
use rondo_machine::Failure;
use rondo_spec::task::Task;
use serde::Deserialize;
use serde_json::{Value, json};

use super::given;
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    completed_task_ids: Vec<String>,
    task_ids: Vec<String>,
    #[serde(deserialize_with = "given")]
    task_id: Option<String>,
}

/// The tasks that the input names.
pub fn named(context: &Context) -> Result<Vec<Task>, Failure> {
    let Input { completed_task_ids, task_ids, task_id } = actions::input(context)?;
    let ids = [completed_task_ids, task_ids, Vec::from_iter(task_id)].into_iter().find(|ids| !ids.is_empty());
    ids.iter().flatten().map(|id| show(context, id)).collect()
}

/// Those that the input names, else those that the worktree was set up for.
pub fn of(context: &Context, repo: &Repo) -> Result<Vec<Task>, Failure> {
    let tasks = named(context)?;
    if !tasks.is_empty() {
        return Ok(tasks);
    }
    repo.assigned_tasks()?.iter().map(|id| show(context, id)).collect()
}

/// A task, fit for a commit message or a pull request.
pub fn show(context: &Context, id: &str) -> Result<Task, Failure> {
    let task = context.host.call_tool("orbit.task.show", json!({"id": id}))?;
    let mut task: Task = actions::read(&context.publishable_value(task)?, "the task")?;
    // Anyone may have written an issue's title, and it goes out in the user's name.
    if task.issue.is_some() {
        task.title = quiet(&task.title);
    }
    Ok(task)
}

pub fn update(context: &Context, change: Value) -> Result<(), Failure> {
    context.host.call_tool("orbit.task.update", change).map(drop)
}

pub fn ids<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Vec<&'a str> {
    tasks.into_iter().map(|task| task.id.as_str()).collect()
}

/// One line for a task: `Fix the pager [TASK-12]`.
pub fn subject_of(task: &Task) -> String {
    format!("{} [{}]", task.title, task.id)
}

/// One line for a commit or a pull request.
pub fn subject(tasks: &[Task]) -> Option<String> {
    Some(match tasks.split_first()? {
        (only, []) => subject_of(only),
        (first, rest) => format!("{} and {} more", subject_of(first), rest.len()),
    })
}

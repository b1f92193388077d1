//! The tasks that a git action works for, reached through the task tools.

use rondo_machine::Failure;
use rondo_spec::task::{ContextFile, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use super::given;
use crate::git::Repo;
use crate::{Context, actions};

/// As much of a task as these actions read.
#[derive(Deserialize)]
pub struct Task {
    pub id: String,
    pub title: String,
    pub status: Status,
    pub description: String,
    pub acceptance_criteria: Vec<String>,
    pub execution_summary: String,
    pub context_files: Vec<ContextFile>,
    pub tags: Vec<String>,
    pub job_run_id: Option<String>,
}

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

fn show(context: &Context, id: &str) -> Result<Task, Failure> {
    actions::read(&context.host.call_tool("orbit.task.show", json!({"id": id}))?, "the task")
}

pub fn update(context: &Context, change: Value) -> Result<(), Failure> {
    context.host.call_tool("orbit.task.update", change).map(drop)
}

pub fn ids<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Vec<&'a str> {
    tasks.into_iter().map(|task| task.id.as_str()).collect()
}

impl Task {
    /// `Fix the pager [TASK-12]`
    pub fn subject(&self) -> String {
        format!("{} [{}]", self.title, self.id)
    }
}

/// One line for a commit or a pull request.
pub fn subject(tasks: &[Task]) -> Option<String> {
    Some(match tasks.split_first()? {
        (only, []) => only.subject(),
        (first, rest) => format!("{} and {} more", first.subject(), rest.len()),
    })
}

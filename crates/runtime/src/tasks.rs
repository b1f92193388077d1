//! Adding, finding and changing tasks.

use jiff::Timestamp;
use rondo_spec::task::{Actor, NewTask, Priority, Status, Task, TaskError, TaskPatch};
use rondo_store::TaskFault;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result, Runtime, Workspace};

/// A task must pass every part that is set.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFilter {
    /// Any of these.
    pub status: Vec<Status>,
    pub priority: Option<Priority>,
    /// All of these.
    pub tags: Vec<String>,
    /// Words that are all somewhere in its text.
    pub query: Option<String>,
}

impl Runtime {
    /// Of several calls with the same `once`, the first adds a task and all get that task.
    pub fn add_task(&self, workspace: &Workspace, new: NewTask, by: &Actor, once: Option<&str>) -> Result<Task> {
        self.check_crew(workspace, new.crew.as_deref())?;
        self.store.write_tasks(&workspace.id, |table| Ok(table.add(new, once, by, Timestamp::now())?))
    }

    pub fn task(&self, workspace: &Workspace, id: &str) -> Result<Task> {
        self.store.task(&workspace.id, id)?.ok_or_else(|| unknown(id))
    }

    /// Newest first.
    pub fn tasks(&self, workspace: &Workspace, filter: &TaskFilter) -> Result<Vec<Task>> {
        let mut tasks = self.store.tasks(&workspace.id, &filter.status)?;
        tasks.retain(|task| {
            filter.priority.is_none_or(|priority| task.priority == priority)
                && filter.tags.iter().all(|tag| task.tags.contains(tag))
                && filter.query.as_ref().is_none_or(|query| task.matches(query))
        });
        Ok(tasks)
    }

    pub fn update_task(&self, workspace: &Workspace, id: &str, patch: TaskPatch, by: &Actor) -> Result<Task> {
        self.check_crew(workspace, patch.crew.as_deref())?;
        self.store.write_tasks(&workspace.id, |table| {
            Ok(table.patch(&table.get(id)?.ok_or_else(|| unknown(id))?, patch, by, Timestamp::now())?)
        })
    }

    /// Gives the task as it was.
    pub fn delete_task(&self, workspace: &Workspace, id: &str) -> Result<Task> {
        self.store.write_tasks(&workspace.id, |table| {
            let task = table.get(id)?.ok_or_else(|| unknown(id))?;
            table.delete(&task)?;
            Ok(task)
        })
    }

    fn check_crew(&self, workspace: &Workspace, crew: Option<&str>) -> Result<()> {
        let Some(name) = crew.filter(|name| !name.is_empty()) else { return Ok(()) };
        self.config(workspace)?.crew(name).map(drop).map_err(Error::invalid)
    }
}

fn unknown(id: &str) -> Error {
    Error::not_found("task", id).with_hint("`rondo task list` shows this workspace's tasks")
}

/// The ids in a step's `task_id`, or else its `task.id`, or else its `task_ids`.
pub(crate) fn ids_in(input: &Value) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for named in [&input["task_id"], &input["task"]["id"], &input["task_ids"]] {
        for value in named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice) {
            match value {
                Value::Null => {}
                Value::Number(number) => ids.push(number.to_string()),
                Value::String(text) => ids.extend(text.replace(',', " ").split_whitespace().map(String::from)),
                other => return Err(Error::invalid(format!("a task's id is text such as `TASK-1`, not {other}"))),
            }
        }
        if !ids.is_empty() {
            break;
        }
    }
    Ok(ids)
}

/// The tasks that a step's input names, or else those of its run.
pub(crate) fn of_step(runtime: &Runtime, workspace: &Workspace, input: &Value, of_run: &[String]) -> Result<Vec<Task>> {
    named_by(input, of_run, |id| runtime.task(workspace, id))
}

/// [`of_step`], for tasks that `find` knows.
pub(crate) fn named_by(
    input: &Value,
    of_run: &[String],
    mut find: impl FnMut(&str) -> Result<Task>,
) -> Result<Vec<Task>> {
    let named = ids_in(input)?;
    let mut tasks: Vec<Task> = Vec::new();
    for id in if named.is_empty() { of_run } else { &named } {
        let task = find(id)?;
        tasks.extend(tasks.iter().all(|other| other.id != task.id).then_some(task));
    }
    Ok(tasks)
}

impl From<TaskFault> for Error {
    fn from(fault: TaskFault) -> Self {
        match fault {
            TaskFault::Store(error) => error.into(),
            TaskFault::Rule(error @ TaskError::Invalid(_)) => Self::invalid(error),
            TaskFault::Rule(error) => Self::refused(error),
        }
    }
}

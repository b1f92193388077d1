//! Tasks: adding, finding and changing them.
//!
//! The rules about one task, such as its statuses, are in `rondo_spec::task`. Those that span several tasks, or tasks
//! and runs, are in this folder: [`rules`] for every change, [`board`] for what may start, and [`holding`] for a run's
//! hold on its tasks.

pub(crate) mod board;
pub(crate) mod borrowing;
pub(crate) mod holding;
mod named;
pub(crate) mod rules;

use rondo_spec::task::{NewTask, Priority, Status, Task, TaskPatch};
use serde::Deserialize;

pub(crate) use self::named::of_step;
pub use self::named::{ids_in, named_by};
use crate::access::Role;
use crate::{Caller, Error, Result, Runtime, Subject, Workspace, definitions, require_version, version_of};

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

/// Adds a task. Of several calls with the same `once`, the first adds one and all get that task.
pub fn add(caller: &Caller, workspace: &Workspace, new: NewTask, once: Option<&str>) -> Result<Task> {
    caller.check(Role::Operator, &workspace.id)?;
    let runtime = &caller.runtime;
    check_crew(runtime, workspace, new.crew.as_deref())?;
    runtime.store.write_tasks(&workspace.id, |table| rules::add(table, new, once, caller.actor(), runtime.timestamp()))
}

pub fn get(caller: &Caller, workspace: &Workspace, id: &str) -> Result<Task> {
    caller.check(Role::Viewer, &workspace.id)?;
    stored(&caller.runtime, workspace, id)
}

/// The tasks that pass `filter`, newest first.
pub fn list(caller: &Caller, workspace: &Workspace, filter: &TaskFilter) -> Result<Vec<Task>> {
    caller.check(Role::Viewer, &workspace.id)?;
    let mut tasks = caller.runtime.store.tasks(&workspace.id, &filter.status)?;
    tasks.retain(|task| {
        filter.priority.is_none_or(|priority| task.priority == priority)
            && filter.tags.iter().all(|tag| task.tags.contains(tag))
            && filter.query.as_ref().is_none_or(|query| task.matches(query))
    });
    Ok(tasks)
}

/// Applies all of `patch` or none of it, and gives the task as it then stands.
pub fn update(caller: &Caller, workspace: &Workspace, id: &str, patch: TaskPatch) -> Result<Task> {
    update_if(caller, workspace, id, patch, |_| Ok(()))
}

/// Applies one patch to several tasks, in this order. If it is refused for one, none is changed.
pub fn update_all(caller: &Caller, workspace: &Workspace, ids: &[String], patch: &TaskPatch) -> Result<Vec<Task>> {
    caller.check(Role::Operator, &workspace.id)?;
    let runtime = &caller.runtime;
    check_crew(runtime, workspace, patch.crew.as_deref())?;
    runtime.store.write_tasks(&workspace.id, |table| {
        let mut updated: Vec<Task> = Vec::new();
        for id in ids {
            let task = table.get(id)?.ok_or_else(|| unknown(id))?;
            if updated.iter().all(|done| done.id != task.id) {
                let (patch, now) = (patch.clone(), runtime.timestamp());
                updated.push(rules::patch_unless_borrowed(table, &task, patch, caller.actor(), now)?);
            }
        }
        Ok(updated)
    })
}

/// [`update`], unless the task has changed since its [`version_of`] was `seen`.
pub fn update_as_seen(caller: &Caller, workspace: &Workspace, id: &str, seen: &str, patch: TaskPatch) -> Result<Task> {
    update_if(caller, workspace, id, patch, |task| require_version(&task.id, seen, &version_of(task)))
}

fn update_if(
    caller: &Caller,
    workspace: &Workspace,
    id: &str,
    patch: TaskPatch,
    check: impl FnOnce(&Task) -> Result<()>,
) -> Result<Task> {
    caller.check(Role::Operator, &workspace.id)?;
    let runtime = &caller.runtime;
    check_crew(runtime, workspace, patch.crew.as_deref())?;
    runtime.store.write_tasks(&workspace.id, |table| {
        let task = table.get(id)?.ok_or_else(|| unknown(id))?;
        check(&task)?;
        rules::patch_unless_borrowed(table, &task, patch, caller.actor(), runtime.timestamp())
    })
}

/// Deletes a task, and gives it as it was.
pub fn delete(caller: &Caller, workspace: &Workspace, id: &str) -> Result<Task> {
    caller.check(Role::Operator, &workspace.id)?;
    caller.runtime.store.write_tasks(&workspace.id, |table| {
        let task = table.get(id)?.ok_or_else(|| unknown(id))?;
        rules::delete(table, &task)?;
        Ok(task)
    })
}

pub(crate) fn stored(runtime: &Runtime, workspace: &Workspace, id: &str) -> Result<Task> {
    runtime.store.task(&workspace.id, id)?.ok_or_else(|| unknown(id))
}

/// Refuses a crew that the configuration lacks. Empty text names none.
fn check_crew(runtime: &Runtime, workspace: &Workspace, crew: Option<&str>) -> Result<()> {
    if let Some(name) = crew
        && !name.is_empty()
    {
        definitions::read_config(&runtime.home, workspace)?.crew(name).map_err(Error::invalid)?;
    }
    Ok(())
}

fn unknown(id: &str) -> Error {
    Error::not_found(Subject::Task, id).with_hint("`rondo task list` shows this workspace's tasks")
}

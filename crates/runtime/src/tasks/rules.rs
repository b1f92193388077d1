//! Every write of a task, with the rules that need other tasks or runs to decide. They hold inside one transaction.

use std::collections::HashSet;

use jiff::Timestamp;
use rondo_spec::task::{Actor, NewTask, Status, Task, TaskPatch};
use rondo_store::TaskTable;

use crate::{Error, Result, Run, RunStatus};

/// Adds a task. Of several calls with the same `once`, the first adds one and all get that task.
pub(crate) fn add(table: &TaskTable, new: NewTask, once: Option<&str>, by: &Actor, now: Timestamp) -> Result<Task> {
    if let Some(once) = once
        && let Some(earlier) = table.added_once(once)?
    {
        return Ok(earlier);
    }
    let task = Task::new(table.next_number()?, new, by, now)?;
    check_dependencies(table, &task)?;
    table.insert(&task, once)?;
    Ok(task)
}

/// Changes `task`, which is as the table gave it.
pub(crate) fn patch(table: &TaskTable, task: &Task, patch: TaskPatch, by: &Actor, now: Timestamp) -> Result<Task> {
    let holder = match &task.job_run_id {
        Some(id) => table.run(id)?,
        None => None,
    };
    let run_completed = holder.as_ref().is_some_and(|run| run.status == RunStatus::Completed);
    let patched = task.patched(patch, by, now, run_completed)?;
    if let Some(holder) = &holder
        && task.status == Status::InProgress
        && patched.job_run_id != task.job_run_id
    {
        check_takeover(table, task, holder, patched.job_run_id.clone())?;
    }
    if patched.dependencies != task.dependencies {
        check_dependencies(table, &patched)?;
    }
    table.update(&patched)?;
    Ok(patched)
}

/// The same for a change that a step may have asked for. A fork's steps leave the tasks that it has borrowed as they
/// are, and are only given the task as it would read.
pub(crate) fn patch_unless_borrowed(
    table: &TaskTable,
    task: &Task,
    change: TaskPatch,
    by: &Actor,
    now: Timestamp,
) -> Result<Task> {
    let mut next = match by {
        Actor::Engine(run) => Some(run.clone()),
        Actor::Agent(place) => place.split_once('/').map(|(run, _)| run.to_owned()),
        Actor::Person(_) => None,
    };
    while let Some(run) = next.map(|id| table.run(&id)).transpose()?.flatten() {
        if run.setup.fork.is_some_and(|fork| fork.borrowed_tasks.contains(&task.id)) {
            return Ok(task.patched(TaskPatch { status: None, ..change }, by, now, false)?);
        }
        next = run.parent;
    }
    patch(table, task, change, by, now)
}

/// Deletes a task that is not in progress, and that no other depends on.
pub(crate) fn delete(table: &TaskTable, task: &Task) -> Result<()> {
    let dependent = table.list(&[])?.into_iter().find(|other| other.dependencies.contains(&task.id));
    let obstacle = match dependent {
        Some(other) => format!("{} depends on it", other.id),
        None if task.status == Status::InProgress => "it is in progress".into(),
        None => return Ok(table.delete(task)?),
    };
    Err(Error::invalid(format!("{} cannot be deleted, since {obstacle}; archive it instead", task.id)))
}

/// Refuses to let the run `taker` have a task of a run that has not ended, unless that one started it.
fn check_takeover(table: &TaskTable, task: &Task, holder: &Run, taker: Option<String>) -> Result<()> {
    if holder.finished_at.is_some() {
        return Ok(());
    }
    let mut above = taker;
    while let Some(id) = above {
        if id == holder.id {
            return Ok(());
        }
        above = table.run(&id)?.and_then(|run| run.parent);
    }
    Err(Error::invalid(format!("{} is in progress in run {}", task.id, holder.id)))
}

/// Refuses a dependency that does not exist, or that leads back to the task.
fn check_dependencies(table: &TaskTable, task: &Task) -> Result<()> {
    let mut seen = HashSet::new();
    for direct in &task.dependencies {
        let mut open = vec![direct.clone()];
        while let Some(id) = open.pop() {
            if id == task.id {
                return Err(Error::invalid(format!(
                    "{id} cannot depend on {direct}, since it would then wait for itself"
                )));
            }
            if !seen.insert(id.clone()) {
                continue;
            }
            match table.get(&id)? {
                Some(dependency) => open.extend(dependency.dependencies),
                None => return Err(Error::invalid(format!("the dependency `{id}` is not a task of this workspace"))),
            }
        }
    }
    Ok(())
}

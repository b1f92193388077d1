//! A workspace's tasks, and the rules that span several of them.

use std::collections::HashSet;

use jiff::Timestamp;
use rondo_spec::task::{Actor, NewTask, Status, Task, TaskError, TaskPatch, number_of};
use rusqlite::{Connection, Row};

use crate::sql::{Json, Sql};
use crate::{Error, Result, RunStatus, Store};

/// The tasks of one workspace, inside a transaction.
pub struct TaskTable<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) workspace: &'a str,
}

#[derive(Debug, thiserror::Error)]
pub enum TaskFault {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Rule(#[from] TaskError),
}

impl Store {
    pub fn task(&self, workspace: &str, id: &str) -> Result<Option<Task>> {
        TaskTable::new(&self.read(), workspace).get(id)
    }

    /// Those with any of `statuses`, or all if it is empty. Newest first.
    pub fn tasks(&self, workspace: &str, statuses: &[Status]) -> Result<Vec<Task>> {
        TaskTable::new(&self.read(), workspace).list(statuses)
    }

    /// Makes all of `change` or none of it. It must reach the store only through the table.
    pub fn write_tasks<T, E: From<Error>>(
        &self,
        workspace: &str,
        change: impl FnOnce(&TaskTable) -> Result<T, E>,
    ) -> Result<T, E> {
        self.write(|tx| change(&TaskTable::new(tx, workspace)))
    }
}

fn body(row: &Row) -> rusqlite::Result<Task> {
    Ok(row.get::<_, Json<_>>("body")?.0)
}

impl<'a> TaskTable<'a> {
    pub(crate) fn new(connection: &'a Connection, workspace: &'a str) -> Self {
        Self { connection, workspace }
    }

    pub fn get(&self, id: &str) -> Result<Option<Task>> {
        let sql = "SELECT body FROM tasks WHERE workspace = ? AND number = ?";
        self.connection.first(sql, (self.workspace, number_of(id)), body)
    }

    pub fn list(&self, statuses: &[Status]) -> Result<Vec<Task>> {
        let statuses = if statuses.is_empty() { &Status::ALL } else { statuses };
        let sql = "SELECT body FROM tasks WHERE workspace = ? AND status IN (SELECT value FROM json_each(?))
                   ORDER BY number DESC";
        self.connection.all(sql, (self.workspace, Json(statuses)), body)
    }

    /// Of several calls with the same `once`, the first adds a task and all get that task.
    pub fn add(&self, new: NewTask, once: Option<&str>, by: &Actor, now: Timestamp) -> Result<Task, TaskFault> {
        if let Some(earlier) = self.connection.first("SELECT body FROM tasks WHERE once = ?", [once], body)? {
            return Ok(earlier);
        }
        let count = "INSERT INTO task_numbers VALUES (?, 1) ON CONFLICT DO UPDATE SET last = last + 1 RETURNING last";
        let number = self.connection.first(count, [self.workspace], |row| row.get(0))?.unwrap_or(1);
        let task = Task::new(number, new, by, now)?;
        self.check_dependencies(&task)?;
        let row = (self.workspace, number, once, task.status.name(), Json(&task));
        self.connection.run("INSERT INTO tasks VALUES (?, ?, ?, ?, ?)", row)?;
        Ok(task)
    }

    /// `task` is as this table gave it.
    pub fn patch(&self, task: &Task, patch: TaskPatch, by: &Actor, now: Timestamp) -> Result<Task, TaskFault> {
        let run =
            self.connection.first("SELECT status FROM runs WHERE id = ?", [&task.job_run_id], |row| row.get(0))?;
        let patched = task.patched(patch, by, now, run == Some(RunStatus::Completed))?;
        if task.status == Status::InProgress && patched.job_run_id != task.job_run_id {
            self.check_takeover(task, patched.job_run_id.as_deref())?;
        }
        if patched.dependencies != task.dependencies {
            self.check_dependencies(&patched)?;
        }
        let row = (patched.status.name(), Json(&patched), self.workspace, number_of(&task.id));
        self.connection.run("UPDATE tasks SET status = ?, body = ? WHERE workspace = ? AND number = ?", row)?;
        Ok(patched)
    }

    pub fn delete(&self, task: &Task) -> Result<(), TaskFault> {
        let dependent = self.list(&[])?.into_iter().find(|other| other.dependencies.contains(&task.id));
        let obstacle = match dependent {
            Some(other) => format!("{} depends on it", other.id),
            None if task.status == Status::InProgress => "it is in progress".into(),
            None => {
                let sql = "DELETE FROM tasks WHERE workspace = ? AND number = ?";
                return Ok(self.connection.run(sql, (self.workspace, number_of(&task.id))).map(drop)?);
            }
        };
        Err(TaskError::Invalid(format!("{} cannot be deleted, since {obstacle}; archive it instead", task.id)).into())
    }

    /// No run takes a task from another that has not ended, unless that one started it.
    fn check_takeover(&self, task: &Task, taker: Option<&str>) -> Result<(), TaskFault> {
        let sql = "WITH RECURSIVE above (id) AS (SELECT ?2 UNION SELECT parent FROM runs JOIN above USING (id))
                   SELECT id FROM runs WHERE id = ?1 AND finished_at IS NULL
                     AND NOT EXISTS (SELECT 1 FROM above WHERE id = ?1)";
        let holder: Option<String> = self.connection.first(sql, (&task.job_run_id, taker), |row| row.get(0))?;
        holder.map_or(Ok(()), |run| Err(TaskError::Invalid(format!("{} is in progress in run {run}", task.id)).into()))
    }

    /// Each dependency must exist, and none may lead back to the task.
    fn check_dependencies(&self, task: &Task) -> Result<(), TaskFault> {
        let mut seen = HashSet::new();
        for direct in &task.dependencies {
            let mut open = vec![direct.clone()];
            while let Some(id) = open.pop() {
                if id == task.id {
                    let message = format!("{id} cannot depend on {direct}, since it would then wait for itself");
                    return Err(TaskError::Invalid(message).into());
                }
                if seen.insert(id.clone()) {
                    let unknown =
                        || TaskError::Invalid(format!("the dependency `{id}` is not a task of this workspace"));
                    open.extend(self.get(&id)?.ok_or_else(unknown)?.dependencies);
                }
            }
        }
        Ok(())
    }
}

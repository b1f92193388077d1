//! A workspace's tasks, as rows. The rules about them are not kept here.

use rondo_spec::task::{Status, Task, number_of};
use rusqlite::{Connection, Row};

use crate::sql::{Json, Sql};
use crate::{Error, Result, Run, Store};

/// The tasks of one workspace, inside a transaction.
pub struct TaskTable<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) workspace: &'a str,
}

impl Store {
    pub fn task(&self, workspace: &str, id: &str) -> Result<Option<Task>> {
        TaskTable::new(&self.read(), workspace).get(id)
    }

    /// The tasks with any of `statuses`, or all if it is empty. Newest first.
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

    /// The tasks with any of `statuses`, or all if it is empty. Newest first.
    pub fn list(&self, statuses: &[Status]) -> Result<Vec<Task>> {
        let statuses = if statuses.is_empty() { &Status::ALL } else { statuses };
        let sql = "SELECT body FROM tasks WHERE workspace = ? AND status IN (SELECT value FROM json_each(?))
                   ORDER BY number DESC";
        self.connection.all(sql, (self.workspace, Json(statuses)), body)
    }

    /// The task that was inserted with this `once`.
    pub fn added_once(&self, once: &str) -> Result<Option<Task>> {
        self.connection.first("SELECT body FROM tasks WHERE once = ?", [once], body)
    }

    /// Takes the workspace's next task number, which is never given again.
    pub fn next_number(&self) -> Result<i64> {
        let sql = "INSERT INTO task_numbers VALUES (?, 1) ON CONFLICT DO UPDATE SET last = last + 1 RETURNING last";
        Ok(self.connection.first(sql, [self.workspace], |row| row.get(0))?.unwrap_or(1))
    }

    pub fn insert(&self, task: &Task, once: Option<&str>) -> Result<()> {
        let row = (self.workspace, number_of(&task.id), once, task.status.name(), Json(task));
        self.connection.run("INSERT INTO tasks VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn update(&self, task: &Task) -> Result<()> {
        let row = (task.status.name(), Json(task), self.workspace, number_of(&task.id));
        self.connection.run("UPDATE tasks SET status = ?, body = ? WHERE workspace = ? AND number = ?", row).map(drop)
    }

    pub fn delete(&self, task: &Task) -> Result<()> {
        let sql = "DELETE FROM tasks WHERE workspace = ? AND number = ?";
        self.connection.run(sql, (self.workspace, number_of(&task.id))).map(drop)
    }

    /// Reads a run in the same transaction, for rules about the run that has a task.
    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        self.connection.first("SELECT * FROM runs WHERE id = ?", [id], Run::from_row)
    }
}

//! Reservations: a run's hold, for a time, on tasks and their context files.

use rondo_machine::Millis;

use crate::sql::Sql;
use crate::{Result, Store, TaskTable};

/// The hold on one task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub id: String,
    pub task: String,
    pub run: String,
    pub expires_at: Millis,
}

impl Store {
    /// Those in force at `now`.
    pub fn reservations(&self, workspace: &str, now: Millis) -> Result<Vec<Reservation>> {
        TaskTable::new(&self.read(), workspace).reservations(now)
    }

    /// Gives whether there was such a reservation, in force or not, so that a repeat gets the same answer.
    pub fn release(&self, workspace: &str, id: &str) -> Result<bool> {
        let sql = "UPDATE reservations SET expires_at = 0 WHERE workspace = ? AND id = ?";
        Ok(self.write(|tx| tx.run(sql, (workspace, id)))? > 0)
    }
}

impl TaskTable<'_> {
    pub fn reservations(&self, now: Millis) -> Result<Vec<Reservation>> {
        let sql = "SELECT id, task, run, expires_at FROM reservations WHERE workspace = ? AND expires_at > ?";
        self.connection.all(sql, (self.workspace, now), |row| {
            Ok(Reservation { id: row.get(0)?, task: row.get(1)?, run: row.get(2)?, expires_at: row.get(3)? })
        })
    }

    pub fn reserve(&self, Reservation { id, task, run, expires_at }: &Reservation) -> Result<()> {
        let row = (id, self.workspace, task, run, expires_at);
        self.connection.run("INSERT OR REPLACE INTO reservations VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }
}

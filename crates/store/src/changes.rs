//! Every change of a run's status, in order, and how far each reader has come.

use rondo_machine::Millis;
use rusqlite::Connection;

use crate::sql::Sql;
use crate::{Result, Run, RunStatus, Store};

/// A status that a run reached.
#[derive(Debug, Clone)]
pub struct RunChange {
    /// Rises with each change.
    pub number: i64,
    pub status: RunStatus,
    pub at: Millis,
    /// The run as it is now.
    pub run: Run,
}

impl Store {
    /// The changes after the one numbered `after`, oldest first. The creation of a run is its first change.
    pub fn run_changes(&self, after: i64, limit: u32) -> Result<Vec<RunChange>> {
        self.read().all(
            "SELECT change.key AS number, change.status AS reached, change.at AS at, runs.*
             FROM run_changes AS change JOIN runs ON runs.key = change.run
             WHERE change.key > ? ORDER BY change.key LIMIT ?",
            (after, limit),
            |row| {
                let status = row.get("reached").unwrap_or(RunStatus::Failed);
                Ok(RunChange { number: row.get("number")?, status, at: row.get("at")?, run: Run::from_row(row)? })
            },
        )
    }

    /// The number of the latest change; zero before the first.
    pub fn last_run_change(&self) -> Result<i64> {
        Ok(self
            .read()
            .first("SELECT key FROM run_changes ORDER BY key DESC LIMIT 1", [], |row| row.get(0))?
            .unwrap_or(0))
    }

    /// The number of the last change that a reader has dealt with.
    pub fn bookmark(&self, reader: &str) -> Result<Option<i64>> {
        self.read().first("SELECT change FROM bookmarks WHERE reader = ?", [reader], |row| row.get(0))
    }

    /// Moves a reader's bookmark forward. `None` forgets the reader.
    pub fn set_bookmark(&self, reader: &str, change: Option<i64>) -> Result<()> {
        self.write(|tx| match change {
            Some(change) => move_bookmark(tx, reader, change),
            None => tx.run("DELETE FROM bookmarks WHERE reader = ?", [reader]).map(drop),
        })
    }
}

pub(crate) fn move_bookmark(connection: &Connection, reader: &str, change: i64) -> Result<()> {
    let sql = "INSERT INTO bookmarks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET change = max(change, ?2)";
    connection.run(sql, (reader, change)).map(drop)
}

//! The latest state of each step of a run.

use rondo_machine::{StepRecord, StepStatus};
use rusqlite::{Connection, named_params};

use crate::sql::{Json, Sql, int};
use crate::{Result, RunKey, Store};

#[derive(Debug, Clone, Default)]
pub struct StepFilter {
    pub status: Option<StepStatus>,
    pub serial: Option<u64>,
    /// Only those that changed after this many events.
    pub changed_after: u64,
}

impl Store {
    /// In the order in which they first started.
    pub fn steps(&self, run: RunKey, filter: &StepFilter) -> Result<Vec<StepRecord>> {
        let params = named_params! {
            ":run": run.0, ":seq": int(filter.changed_after), ":status": filter.status.map(StepStatus::name),
            ":from": filter.serial.map_or(0, int), ":to": filter.serial.map_or(i64::MAX, int),
        };
        self.read().all(
            "SELECT body FROM steps WHERE run = :run AND serial BETWEEN :from AND :to AND seq > :seq
               AND (:status IS NULL OR status = :status) ORDER BY serial",
            params,
            |row| Ok(row.get::<_, Json<_>>(0)?.0),
        )
    }
}

pub(crate) fn write(connection: &Connection, run: RunKey, seq: u64, records: &[StepRecord]) -> Result<()> {
    for record in records {
        connection.run(
            "INSERT INTO steps VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET seq = ?3, status = ?4, body = ?5",
            (run.0, int(record.serial), int(seq), record.status.name(), Json(record)),
        )?;
    }
    Ok(())
}

//! The latest state of each step of a run.

use rondo_machine::{StepRecord, StepStatus};
use rusqlite::{Connection, named_params};

use crate::sql::{Json, Sql, int};
use crate::{Result, RunKey, RunStatus, Store};

#[derive(Debug, Clone, Default)]
pub struct StepFilter {
    pub status: Option<StepStatus>,
    pub serial: Option<u64>,
    /// Only those that changed after this many events.
    pub changed_after: u64,
}

impl StepFilter {
    pub fn with_status(status: StepStatus) -> Self {
        Self { status: Some(status), ..Self::default() }
    }
}

impl RunStatus {
    /// How a stored step reads in a run of this status: nothing is in progress without an engine.
    pub fn of_step(self, stored: StepStatus) -> StepStatus {
        if (self, stored) == (Self::Interrupted, StepStatus::InProgress) { StepStatus::Interrupted } else { stored }
    }
}

impl Store {
    pub fn step(&self, run: RunKey, serial: u64) -> Result<Option<StepRecord>> {
        Ok(self.steps(run, &StepFilter { serial: Some(serial), ..StepFilter::default() })?.pop())
    }

    /// The run's steps that fit `filter`, in the order in which they first started.
    pub fn steps(&self, run: RunKey, filter: &StepFilter) -> Result<Vec<StepRecord>> {
        let params = named_params! {
            ":seq": int(filter.changed_after), ":status": filter.status.map(StepStatus::name),
            ":from": run.row(filter.serial.unwrap_or(0)), ":to": run.row(filter.serial.unwrap_or(u64::MAX)),
        };
        self.read().all(
            "SELECT body FROM steps WHERE key BETWEEN :from AND :to AND seq > :seq
               AND (:status IS NULL OR status = :status) ORDER BY key",
            params,
            |row| Ok(row.get::<_, Json<_>>(0)?.0),
        )
    }
}

/// Stores each record in place of its step's last one. `seq` is the number of the latest event.
pub(crate) fn write(connection: &Connection, run: RunKey, seq: u64, records: &[StepRecord]) -> Result<()> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO steps VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET seq = ?2, status = ?3, body = ?4",
    )?;
    for record in records {
        upsert.execute((run.row(record.serial), int(seq), record.status.name(), Json(record)))?;
    }
    Ok(())
}

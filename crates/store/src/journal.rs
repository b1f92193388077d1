//! The journal: events appended, with the tables that readers use updated in the same transaction.

use rondo_machine::{Entry, Event, FolderChange, Millis, StepRecord, StepResult, Usage};
use rondo_spec::job::Budget;
use rusqlite::Connection;

use crate::runs::{add_worktree, put_frozen};
use crate::sql::{Json, Sql, int};
use crate::{Error, Result, RunKey, RunStatus, Signal, Store, children, shares, signals, spend, steps};

/// What one commit writes.
#[derive(Debug)]
pub struct Batch<'a> {
    pub run: RunKey,
    /// How many events the run has so far.
    pub length: u64,
    pub entries: &'a [Entry],
    pub records: &'a [StepRecord],
    /// Signals that have been dealt with.
    pub taken: &'a [Signal],
    /// The run's summary, when it differs from the last one written.
    pub summary: Option<&'a Summary>,
    pub now: Millis,
}

/// What a list of runs shows about one.
#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    pub status: RunStatus,
    pub wake_at: Option<Millis>,
    pub usage: Usage,
    pub budget: Budget,
    pub out_of_time_at: Option<Millis>,
    /// For how much of its time so far nothing was at work.
    pub idle_ms: u64,
    pub result: Option<StepResult>,
}

impl Store {
    /// Commits a batch, and gives whether signals are waiting. If so, a run that was about to rest is left queued, so
    /// that none is stranded.
    pub fn append(&self, batch: &Batch) -> Result<bool> {
        self.write(|tx| {
            let mut seq = batch.length;
            let mut insert = tx.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?;
            let mut ended = Vec::new();
            for entry in batch.entries {
                seq += 1;
                insert.execute((batch.run.row(seq), entry.at, Event::FORMAT, Json(&entry.event)))?;
                match &entry.event {
                    Event::Finished { launch, outcome, .. } => {
                        spend::record(tx, batch.run, *launch, entry.at, outcome)?;
                        ended.push(*launch);
                        if let Some(FolderChange::Entered(worktree)) = outcome.folder.as_deref() {
                            add_worktree(tx, batch.run, worktree)?;
                        }
                    }
                    Event::Deferred { launch, .. } => ended.push(*launch),
                    Event::Reloaded { job } => {
                        tx.run("UPDATE runs SET frozen = ? WHERE key = ?", (put_frozen(tx, job)?, batch.run.0))?;
                    }
                    _ => {}
                }
            }
            shares::release(tx, batch.run, &ended)?;
            steps::write(tx, batch.run, seq, batch.records)?;
            signals::mark_taken(tx, batch.taken)?;
            children::check_awaited(tx, batch)?;
            let signalled = signals::any_waiting(tx, batch.run)?;
            if let Some(summary) = batch.summary {
                let status =
                    if signalled && !summary.status.needs_engine() { RunStatus::Queued } else { summary.status };
                write_summary(tx, batch, &Summary { status, ..summary.clone() })?;
                children::tell_parent(tx, batch)?;
            }
            Ok(signalled)
        })
    }

    /// Hands over the events after the first `skip`, one at a time, with their numbers.
    pub fn read_journal<E: From<Error>>(
        &self,
        run: RunKey,
        skip: u64,
        limit: Option<u32>,
        mut each: impl FnMut(u64, Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        let connection = self.read();
        let sql = "SELECT seq, at, format, body FROM events WHERE key > ? AND key <= ? ORDER BY key LIMIT ?";
        let mut statement = connection.prepare_cached(sql).map_err(Error::from)?;
        let mut rows =
            statement.query((run.row(skip), run.rows().1, limit.map_or(-1, i64::from))).map_err(Error::from)?;
        let mut next = |expected: u64| -> Result<Option<Entry>> {
            let Some(row) = rows.next()? else { return Ok(None) };
            if row.get::<_, i64>(0)? != int(expected) {
                return Err(Error::Damaged(format!("event {expected} is missing from the journal")));
            }
            match row.get(2)? {
                found if found > Event::FORMAT => Err(Error::TooNew { found, known: Event::FORMAT }),
                _ => match row.get(3).map_err(Error::from) {
                    Err(Error::Unfamiliar { cause, .. }) => {
                        Err(Error::Unfamiliar { what: format!("event {expected} of the run's journal"), cause })
                    }
                    event => Ok(Some(Entry { at: row.get(1)?, event: event.map(|Json(event)| event)? })),
                },
            }
        };
        let mut seq = skip + 1;
        while let Some(entry) = next(seq)? {
            each(seq, entry)?;
            seq += 1;
        }
        Ok(())
    }

    /// How many events the run has.
    pub fn journal_length(&self, run: RunKey) -> Result<u64> {
        let sql = "SELECT seq FROM events WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1";
        Ok(self.read().first(sql, run.rows(), |row| row.get::<_, i64>(0))?.unwrap_or_default().unsigned_abs())
    }
}

impl Summary {
    pub fn of(status: RunStatus) -> Self {
        Self {
            status,
            wake_at: None,
            usage: Usage::default(),
            budget: Budget::default(),
            out_of_time_at: None,
            idle_ms: 0,
            result: None,
        }
    }
}

fn write_summary(connection: &Connection, batch: &Batch, summary: &Summary) -> Result<usize> {
    let result = if summary.status.has_ended() { summary.result.as_ref() } else { None };
    connection.run(
        "UPDATE runs SET
           queued_at = iif(?1 = 'queued' AND status != 'queued', ?2, queued_at),
           started_at = coalesce(started_at, iif(?1 = 'queued', NULL, ?2)),
           finished_at = iif(?5 IS NULL, NULL, coalesce(finished_at, ?2)),
           setup = CASE ?9 WHEN 0 THEN setup ELSE json_set(setup, '$.idle_ms', ?9) END,
           status = ?1, wake_at = ?3, usage = ?4, result = ?5, budget = ?7, out_of_time_at = ?8
         WHERE key = ?6",
        (
            summary.status,
            batch.now,
            summary.wake_at,
            Json(summary.usage),
            result.map(Json),
            batch.run.0,
            Json(summary.budget),
            summary.out_of_time_at,
            int(summary.idle_ms),
        ),
    )
}

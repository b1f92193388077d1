//! Events that other processes leave for a run's engine: decisions, cancellations, resumes and workers' reports.

use rondo_machine::{Entry, Event, Millis};
use rusqlite::Connection;

use crate::sql::{Json, Sql, int};
use crate::{Error, Result, RunKey, Store};

/// An event that waits for the run's engine.
#[derive(Debug, Clone)]
pub struct Signal {
    key: i64,
    pub entry: Entry,
}

impl Store {
    /// Posts `events` and queues the run, unless another process is running it (`elsewhere`).
    /// Gives false, and changes nothing, if one of them answers a question that already has its answer.
    pub fn post(&self, run: RunKey, events: &[Event], elsewhere: bool, now: Millis) -> Result<bool> {
        self.write(|tx| {
            for question in events.iter().filter_map(question_of) {
                let sql = "SELECT 1 FROM signals WHERE run = ? AND question = ?";
                if tx.first(sql, (run.0, question), |_| Ok(()))?.is_some() {
                    return Ok(false);
                }
            }
            for event in events {
                let row = (run.0, question_of(event), now, Json(event));
                tx.run("INSERT INTO signals (run, question, at, body) VALUES (?, ?, ?, ?)", row)?;
            }
            tx.run(
                "UPDATE runs SET status = 'queued', queued_at = ?, finished_at = NULL, result = NULL
                 WHERE key = ? AND NOT (? AND status IN ('queued', 'in_progress'))",
                (now, run.0, elsewhere),
            )?;
            Ok::<_, Error>(true)
        })
    }

    /// The signals that the engine has not yet dealt with, oldest first.
    pub fn signals(&self, run: RunKey) -> Result<Vec<Signal>> {
        self.read().all("SELECT key, at, body FROM signals WHERE run = ? AND NOT taken ORDER BY key", [run.0], |row| {
            Ok(Signal { key: row.get(0)?, entry: Entry { at: row.get(1)?, event: row.get::<_, Json<_>>(2)?.0 } })
        })
    }

    /// The event that settled a question, if one has.
    pub fn answer_to(&self, run: RunKey, question: u64) -> Result<Option<Event>> {
        let sql = "SELECT body FROM signals WHERE run = ? AND question = ?";
        self.read().first(sql, (run.0, int(question)), |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }
}

fn question_of(event: &Event) -> Option<i64> {
    match event {
        Event::Decided { question, .. } | Event::Outdated { question, .. } => Some(int(*question)),
        _ => None,
    }
}

pub(crate) fn mark_taken(connection: &Connection, signals: &[Signal]) -> Result<()> {
    signals.iter().try_for_each(|signal| {
        // A worker's report is in the journal now, and nobody asks for it here again.
        let sql = match signal.entry.event {
            Event::Finished { .. } | Event::Deferred { .. } => "DELETE FROM signals WHERE key = ?",
            _ => "UPDATE signals SET taken = 1 WHERE key = ?",
        };
        connection.run(sql, [signal.key]).map(drop)
    })
}

pub(crate) fn any_waiting(connection: &Connection, run: RunKey) -> Result<bool> {
    Ok(connection.first("SELECT 1 FROM signals WHERE run = ? AND NOT taken", [run.0], |_| Ok(()))?.is_some())
}

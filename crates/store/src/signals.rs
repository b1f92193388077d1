//! Events that other processes leave for a run's engine: decisions, cancellations, resumes and workers' reports.

use rondo_machine::{Entry, Event, Millis, Payload};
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

    /// Posts an event that the run takes when it next goes on. Its status stays.
    pub fn post_for_later(&self, run: RunKey, event: &Event, now: Millis) -> Result<()> {
        self.write(|tx| leave(tx, run, event, now))
    }

    /// Posts a cancellation for a run that some process is seeing to. One that has ended is left as it is.
    pub fn post_cancellation(&self, run: RunKey, now: Millis) -> Result<()> {
        self.write(|tx| {
            let sql =
                "INSERT INTO signals (run, at, body) SELECT key, ?, ? FROM runs WHERE key = ? AND finished_at IS NULL";
            tx.run(sql, (now, Json(Event::CancelRequested), run.0))?;
            tx.run(
                "UPDATE runs SET status = 'queued', queued_at = ? WHERE key = ? AND status = 'waiting'",
                (now, run.0),
            )?;
            Ok::<_, Error>(())
        })
    }

    /// Posts an event from outside, unless it repeats an earlier one. Gives whether it is new. The run's status stays.
    pub fn post_once(&self, run: RunKey, key: &str, id: &str, output: Payload, now: Millis) -> Result<bool> {
        self.write(|tx| {
            if has_event(tx, run, key, id)? {
                return Ok(false);
            }
            leave(tx, run, &Event::Signalled { key: key.into(), id: id.into(), output }, now)?;
            Ok::<_, Error>(true)
        })
    }

    /// Whether an event from outside with this key and id has been posted.
    pub fn has_event(&self, run: RunKey, key: &str, id: &str) -> Result<bool> {
        has_event(&self.read(), run, key, id)
    }

    /// Posts an [`Event::Steered`] whose message has this id, unless the run has had one with it. Its status stays.
    pub fn post_message(&self, run: RunKey, id: &str, event: &Event, now: Millis) -> Result<()> {
        self.write(|tx| match message(tx, run, id)? {
            Some(_) => Ok(()),
            None => leave(tx, run, event, now),
        })
    }

    /// The [`Event::Steered`] that was posted with this id, and whether the engine has dealt with it.
    pub fn message(&self, run: RunKey, id: &str) -> Result<Option<(Entry, bool)>> {
        message(&self.read(), run, id)
    }

    /// Queues a run if it is waiting and has signals, and gives whether it did.
    pub fn queue_if_signalled(&self, run: RunKey, now: Millis) -> Result<bool> {
        let sql = "UPDATE runs SET status = 'queued', queued_at = ?2 WHERE key = ?1 AND status = 'waiting'
                     AND EXISTS (SELECT 1 FROM signals WHERE run = ?1 AND NOT taken)";
        Ok(self.write(|tx| tx.run(sql, (run.0, now)))? > 0)
    }

    /// The signals that the engine has not yet dealt with, oldest first.
    pub fn signals(&self, run: RunKey) -> Result<Vec<Signal>> {
        self.read().all("SELECT key, at, body FROM signals WHERE run = ? AND NOT taken ORDER BY key", [run.0], |row| {
            Ok(Signal { key: row.get(0)?, entry: Entry { at: row.get(1)?, event: row.get::<_, Json<_>>(2)?.0 } })
        })
    }

    /// The events that settled the run's questions, oldest first.
    pub fn answers(&self, run: RunKey) -> Result<Vec<Entry>> {
        let sql = "SELECT at, body FROM signals WHERE run = ? AND question IS NOT NULL ORDER BY key";
        self.read().all(sql, [run.0], |row| Ok(Entry { at: row.get(0)?, event: row.get::<_, Json<_>>(1)?.0 }))
    }

    /// How many cancellations, resumes and new budgets have been posted for the run.
    pub fn times_directed(&self, run: RunKey) -> Result<u32> {
        let sql =
            "SELECT count(*) FROM signals WHERE run = ? AND (body IN (?, ?) OR body -> '$.budget_set' IS NOT NULL)";
        let params = (run.0, Json(Event::CancelRequested), Json(Event::Resumed));
        Ok(self.read().first(sql, params, |row| row.get(0))?.unwrap_or_default())
    }

    /// The event that settled a question, if one has.
    pub fn answer_to(&self, run: RunKey, question: u64) -> Result<Option<Event>> {
        let sql = "SELECT body FROM signals WHERE run = ? AND question = ?";
        self.read().first(sql, (run.0, int(question)), |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }
}

/// Leaves an event for a run. One that is waiting becomes due, so that the tick finds it if nothing else does.
pub(crate) fn leave(connection: &Connection, run: RunKey, event: &Event, now: Millis) -> Result<()> {
    connection.run("INSERT INTO signals (run, at, body) VALUES (?, ?, ?)", (run.0, now, Json(event)))?;
    connection.run("UPDATE runs SET wake_at = ? WHERE key = ? AND status = 'waiting'", (now, run.0)).map(drop)
}

fn has_event(connection: &Connection, run: RunKey, key: &str, id: &str) -> Result<bool> {
    let sql =
        "SELECT 1 FROM signals WHERE run = ? AND body ->> '$.signalled.key' = ? AND body ->> '$.signalled.id' = ?";
    Ok(connection.first(sql, (run.0, key, id), |_| Ok(()))?.is_some())
}

fn message(connection: &Connection, run: RunKey, id: &str) -> Result<Option<(Entry, bool)>> {
    let sql = "SELECT at, body, taken FROM signals WHERE run = ? AND body ->> '$.steered.message.id' = ?";
    connection
        .first(sql, (run.0, id), |row| Ok((Entry { at: row.get(0)?, event: row.get::<_, Json<_>>(1)?.0 }, row.get(2)?)))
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
            Event::Finished { .. } | Event::Deferred { .. } | Event::ChildMoved { .. } => {
                "DELETE FROM signals WHERE key = ?"
            }
            _ => "UPDATE signals SET taken = 1 WHERE key = ?",
        };
        connection.run(sql, [signal.key]).map(drop)
    })
}

pub(crate) fn any_waiting(connection: &Connection, run: RunKey) -> Result<bool> {
    Ok(connection.first("SELECT 1 FROM signals WHERE run = ? AND NOT taken", [run.0], |_| Ok(()))?.is_some())
}

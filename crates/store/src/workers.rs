//! What the server keeps for runs that workers carry out.

use rondo_machine::{Checkpoint, Event, Failure, Millis};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sql::{Json, Sql, int};
use crate::{Error, Result, Run, RunKey, Store};

/// Where a working tree is, and what was last saved of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// Unset once its host has been given up, until another takes it.
    pub host: Option<String>,
    /// How many times a host has taken it.
    #[serde(rename = "tenure")]
    pub generation: u32,
    pub checkpoint: Option<Checkpoint>,
    /// Its host has files that the checkpoint lacks.
    pub is_unsaved: bool,
}

/// How a launch left its worktree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Files {
    #[default]
    NothingToSave,
    Saved(Box<Checkpoint>),
    Unsaved,
}

const ON_WORKERS: &str = "setup -> 'on_workers' IS NOT NULL";

impl Store {
    /// The id that tells this store from any other.
    pub fn identity(&self) -> Result<String> {
        let id = self.read().first("SELECT id FROM identity", [], |row| row.get(0))?;
        id.ok_or_else(|| Error::Damaged("the store has lost its identity".into()))
    }

    /// Notes that a run has something for its engine to do.
    pub fn nudge(&self, run_id: &str) -> Result<()> {
        self.write(|tx| tx.run("INSERT INTO nudges (run) VALUES (?)", [run_id])).map(drop)
    }

    /// Nudges the first `count` runs of this one's job that are queued.
    pub fn nudge_next_in_line(&self, run: &Run, count: u32) -> Result<()> {
        let sql = format!(
            "INSERT INTO nudges (run) SELECT id FROM runs INDEXED BY runs_open
             WHERE workspace = ? AND job = ? AND finished_at IS NULL AND status = 'queued' AND {ON_WORKERS}
             ORDER BY queued_at, key LIMIT ?"
        );
        self.write(|tx| tx.run(&sql, (&run.workspace, &run.job, count))).map(drop)
    }

    /// Nudges the runs that have work which no engine has taken up. A process may die between leaving it and nudging.
    pub fn nudge_overlooked(&self, now: Millis) -> Result<()> {
        let sql = format!(
            "INSERT INTO nudges (run) SELECT id FROM runs INDEXED BY runs_open
             WHERE finished_at IS NULL AND {ON_WORKERS} AND id NOT IN (SELECT run FROM nudges) AND (status = 'queued'
               OR status = 'waiting' AND wake_at < ?
               OR EXISTS (SELECT 1 FROM signals WHERE run = runs.key AND NOT taken))"
        );
        self.write(|tx| tx.run(&sql, [now])).map(drop)
    }

    /// The runs that were nudged, oldest first, each with the key of its latest nudge.
    pub fn nudges(&self) -> Result<Vec<(String, i64)>> {
        self.read().all("SELECT run, max(key) FROM nudges GROUP BY run ORDER BY min(key)", [], |row| row.try_into())
    }

    pub fn forget_nudges(&self, run_id: &str, up_to: i64) -> Result<()> {
        self.write(|tx| tx.run("DELETE FROM nudges WHERE run = ? AND key <= ?", (run_id, up_to))).map(drop)
    }

    pub fn placement(&self, name: &str) -> Result<Placement> {
        placement(&self.read(), name)
    }

    /// The working trees that the run made, by name.
    pub fn placements_of(&self, run_id: &str) -> Result<Vec<(String, Placement)>> {
        let sql = "SELECT name, body FROM sites WHERE name >= ?1 AND name < ?1 || '~'";
        self.read().all(sql, [run_id], |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0)))
    }

    /// Gives the worktree to `host`, unless one has it, and tells how it then stands.
    pub fn take_worktree(&self, name: &str, host: &str) -> Result<Placement> {
        self.write(|tx| {
            let mut record = placement(tx, name)?;
            if record.host.is_none() {
                (record.host, record.generation, record.is_unsaved) = (Some(host.into()), record.generation + 1, false);
                put_placement(tx, name, &record)?;
            }
            Ok(record)
        })
    }

    /// Takes the worktree from `host`, if that has it.
    pub fn free_worktree(&self, name: &str, host: &str) -> Result<()> {
        let sql = "UPDATE sites SET body = json_set(body, '$.host', NULL) WHERE name = ? AND body ->> 'host' = ?";
        self.write(|tx| tx.run(sql, (name, host))).map(drop)
    }

    pub fn forget_worktree(&self, name: &str) -> Result<()> {
        self.write(|tx| tx.run("DELETE FROM sites WHERE name = ?", [name])).map(drop)
    }

    /// Leaves the end of a launch for the run's engine, along with the checkpoints that hold its work. Of several for
    /// one launch, the first counts.
    pub fn report(
        &self,
        run: RunKey,
        launch: u64,
        event: &Event,
        saved: Vec<(&str, Files)>,
        now: Millis,
    ) -> Result<()> {
        self.write(|tx| {
            // Launches and questions are numbered together.
            let sql = "INSERT OR IGNORE INTO signals (run, question, at, body) VALUES (?, ?, ?, ?)";
            let is_first = tx.run(sql, (run.0, int(launch), now, Json(event)))? > 0;
            for (name, files) in saved.into_iter().filter(|_| is_first) {
                let mut record = placement(tx, name)?;
                match files {
                    Files::Saved(new) if record.checkpoint.as_ref().is_none_or(|last| last.serial <= new.serial) => {
                        (record.checkpoint, record.is_unsaved) = (Some(*new), false);
                    }
                    Files::Unsaved => record.is_unsaved = true,
                    Files::Saved(_) | Files::NothingToSave => {}
                }
                put_placement(tx, name, &record)?;
            }
            tx.run("DELETE FROM worker_calls WHERE run = ? AND launch = ?", (run.0, int(launch))).map(drop)
        })
    }

    /// The answer that a worker's call got before, so that a repeated call has no second effect.
    pub fn answer_to_call(&self, run: RunKey, launch: u64, id: &str) -> Result<Option<Result<Value, Failure>>> {
        let sql = "SELECT answer FROM worker_calls WHERE run = ? AND launch = ? AND id = ?";
        self.read().first(sql, (run.0, int(launch), id), |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    /// Keeps the answer to a worker's call until its launch is reported.
    pub fn note_call(&self, run: RunKey, launch: u64, id: &str, answer: &Result<Value, Failure>) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO worker_calls VALUES (?, ?, ?, ?)";
        self.write(|tx| tx.run(sql, (run.0, int(launch), id, Json(answer)))).map(drop)
    }
}

fn placement(connection: &Connection, name: &str) -> Result<Placement> {
    let found = connection.first("SELECT body FROM sites WHERE name = ?", [name], |row| row.get::<_, Json<_>>(0))?;
    Ok(found.map(|found| found.0).unwrap_or_default())
}

pub(crate) fn put_placement(connection: &Connection, name: &str, record: &Placement) -> Result<()> {
    connection.run("REPLACE INTO sites VALUES (?, ?)", (name, Json(record))).map(drop)
}

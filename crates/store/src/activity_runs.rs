//! Finds the steps in which an activity ran.
//!
//! Readers bring the index up to date, so that a step's commit pays nothing for it.

use rondo_machine::Millis;

use crate::changes::move_bookmark;
use crate::sql::Sql;
use crate::{Result, Run, RunKey, Store};

const READER: &str = "activity_runs";
/// How many changes one write indexes: few enough that engines are not kept waiting for the write lock.
const CHANGES_AT_ONCE: i64 = 500;
const ROWS_AT_ONCE: usize = 2000;

impl Store {
    /// Takes in the steps of some runs whose status changed. Gives whether more are left.
    pub fn index_changed_runs(&self) -> Result<bool> {
        let (after, last) = (self.bookmark(READER)?.unwrap_or(0), self.last_run_change()?);
        let until = last.min(after + CHANGES_AT_ONCE);
        if until > after {
            self.index_runs("SELECT run FROM run_changes WHERE key > ? AND key <= ?", (after, until), Some(until))?;
        }
        Ok(until < last)
    }

    /// A page of the runs in which an activity ran, newest first and each with the serial of its step, and how many
    /// there are in all.
    pub fn activity_runs(
        &self,
        workspace: &str,
        activity: &str,
        offset: u32,
        limit: u32,
    ) -> Result<(Vec<(Run, u64)>, u64)> {
        // These first: one that ends meanwhile is then among the changes.
        let working = "SELECT key FROM runs WHERE status IN ('queued', 'in_progress') AND workspace = ?";
        self.index_runs(working, [workspace], None)?;
        while self.index_changed_runs()? {}
        let connection = self.read();
        let sql = "SELECT coalesce(max(number), 0) FROM activity_runs WHERE workspace = ? AND activity = ?";
        let total: i64 = connection.first(sql, (workspace, activity), |row| row.get(0))?.unwrap_or(0);
        let page = connection.all(
            "SELECT serial, runs.* FROM activity_runs AS found JOIN runs ON runs.key = found.run
             WHERE found.workspace = ? AND activity = ? AND number <= ? ORDER BY number DESC LIMIT ?",
            (workspace, activity, total - i64::from(offset), limit),
            |row| Ok((Run::from_row(row)?, row.get::<_, i64>("serial")?.unsigned_abs())),
        )?;
        Ok((page, total.unsigned_abs()))
    }

    /// Indexes the new steps of the runs that the query `runs` selects, and then moves the bookmark if one is given.
    fn index_runs(&self, runs: &str, params: impl rusqlite::Params, bookmark: Option<i64>) -> Result<()> {
        let sql = format!(
            "SELECT workspace, activity, run, serial FROM (
               SELECT workspace, run, serial, iif(json_valid(body), body ->> 'activity_id', NULL) AS activity,
                 iif(json_valid(body), body ->> 'attempts', 0) AS attempts
               FROM runs CROSS JOIN steps ON steps.key BETWEEN runs.key << 32 AND (runs.key << 32 | 0xffffffff)
               WHERE runs.key IN ({runs})
             ) AS step
             WHERE activity IS NOT NULL AND attempts > 0 AND NOT EXISTS (
               SELECT 1 FROM activity_runs AS known
               WHERE (known.run, known.serial, known.activity) = (step.run, step.serial, step.activity))
             ORDER BY run, serial"
        );
        let new: Vec<(String, String, i64, i64)> = self.read().all(&sql, params, |row| row.try_into())?;
        let insert = |tx: &rusqlite::Connection, rows: &[(String, String, i64, i64)]| {
            rows.iter().try_for_each(|(workspace, activity, run, serial)| {
                let sql = "INSERT OR IGNORE INTO activity_runs VALUES (?1, ?2,
                   (SELECT coalesce(max(number), 0) + 1 FROM activity_runs WHERE workspace = ?1 AND activity = ?2), ?3, ?4)";
                tx.run(sql, (workspace, activity, run, serial)).map(drop)
            })
        };
        let mut chunks = new.chunks(ROWS_AT_ONCE);
        let last = chunks.next_back().unwrap_or_default();
        chunks.try_for_each(|rows| self.write(|tx| insert(tx, rows)))?;
        if last.is_empty() && bookmark.is_none() {
            return Ok(());
        }
        self.write(|tx| {
            insert(tx, last)?;
            if let Some(at) = bookmark {
                move_bookmark(tx, READER, at)?;
            }
            Ok(())
        })
    }

    /// When the run's journal last grew.
    pub fn last_event_at(&self, run: RunKey) -> Result<Option<Millis>> {
        self.read().first(
            "SELECT at FROM events WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1",
            run.rows(),
            |row| row.get(0),
        )
    }
}

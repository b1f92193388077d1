//! Drains: the runs that one `rondo ship` starts, and the budget that they share.

use rondo_machine::{Millis, Usage};
use rondo_spec::job::Budget;
use rusqlite::{Connection, Row};

use crate::spend::spent_within;
use crate::sql::{Json, Sql};
use crate::{Result, Store};

/// Selects the runs of the drain `?1` but for the run `?2`, as [`spent_within`] takes its roots.
pub(crate) const RUNS_OF_DRAIN: &str = "drain = ?1 AND id != ?2";

#[derive(Debug, Clone, PartialEq)]
pub struct Drain {
    pub id: String,
    pub workspace: String,
    pub created_at: Millis,
    /// For all its runs together. Its duration is the time on the clock since `created_at`.
    pub budget: Budget,
    /// Whether it has been told to start no more runs.
    pub is_stopped: bool,
}

impl Drain {
    /// Its budget, with each limit that it has raised to that of `to`.
    pub fn raised_to(&self, to: Budget) -> Budget {
        let old = self.budget;
        Budget {
            max_cost_usd: old.max_cost_usd.map(|old| old.max(to.max_cost_usd.unwrap_or(old))),
            max_tokens: old.max_tokens.map(|old| old.max(to.max_tokens.unwrap_or(old))),
            max_duration_seconds: old.max_duration_seconds.map(|old| old.max(to.max_duration_seconds.unwrap_or(0))),
        }
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            workspace: row.get("workspace")?,
            created_at: row.get("created_at")?,
            budget: row.get::<_, Json<_>>("budget")?.0,
            is_stopped: row.get("is_stopped")?,
        })
    }

    /// When its `max_duration_seconds` is reached.
    pub(crate) fn out_of_time_at(&self) -> Option<Millis> {
        Some(self.created_at.saturating_add_unsigned(self.budget.max_duration_seconds?.saturating_mul(1000)))
    }
}

impl Store {
    pub fn create_drain(&self, id: &str, workspace: &str, budget: Budget, now: Millis) -> Result<()> {
        let sql = "INSERT INTO drains (id, workspace, created_at, budget) VALUES (?, ?, ?, ?)";
        self.write(|tx| tx.run(sql, (id, workspace, now, Json(budget)))).map(drop)
    }

    pub fn drain(&self, id: &str) -> Result<Option<Drain>> {
        find(&self.read(), id)
    }

    /// What the drain's runs, and those below them, have spent.
    pub fn spent_by_drain(&self, id: &str) -> Result<Usage> {
        spent_within(&self.read(), RUNS_OF_DRAIN, (id, ""))
    }

    /// Raises each limit of the drain to that of `to`, where that is higher.
    pub fn raise_drain(&self, id: &str, to: Budget) -> Result<()> {
        self.write(|tx| {
            let Some(drain) = find(tx, id)? else { return Ok(()) };
            let raised = drain.raised_to(to);
            tx.run("UPDATE drains SET budget = ? WHERE id = ?", (Json(raised), id)).map(drop)
        })
    }

    /// Tells every drain of the workspace to start no more runs.
    pub fn stop_drains(&self, workspace: &str) -> Result<()> {
        let sql = "UPDATE drains SET is_stopped = 1 WHERE workspace = ? AND NOT is_stopped";
        self.write(|tx| tx.run(sql, [workspace])).map(drop)
    }
}

pub(crate) fn find(connection: &Connection, id: &str) -> Result<Option<Drain>> {
    connection.first("SELECT * FROM drains WHERE id = ?", [id], Drain::from_row)
}

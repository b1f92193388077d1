//! What was spent, launch by launch, and its sums.

use rondo_machine::{Millis, Outcome, Usage};
use rusqlite::Connection;

use crate::sql::{Sql, int};
use crate::{Result, RunKey, Store};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SpendGroup {
    Job,
    Crew,
    /// In the machine's time zone.
    Day,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SpendRow {
    pub name: String,
    pub calls: u32,
    pub usage: Usage,
}

impl Store {
    /// Of one workspace, or of all.
    pub fn spend(&self, workspace: Option<&str>, since: Millis, group: SpendGroup) -> Result<Vec<SpendRow>> {
        let (name, order) = match group {
            SpendGroup::Job => ("job", "5 DESC, 1"),
            SpendGroup::Crew => ("coalesce(crew, 'unknown')", "5 DESC, 1"),
            SpendGroup::Day => ("date(at / 1000, 'unixepoch', 'localtime')", "1 DESC"),
        };
        let sql = format!(
            "SELECT {name}, count(*), total(input_tokens), total(output_tokens), total(known_cost_usd), sum(unpriced_calls)
             FROM spend JOIN runs ON runs.key = spend.run WHERE at >= ?1 AND (?2 IS NULL OR workspace = ?2)
             GROUP BY 1 ORDER BY {order}"
        );
        self.read().all(&sql, (since, workspace), |row| {
            let usage = Usage {
                input_tokens: row.get::<_, f64>(2)? as u64,
                output_tokens: row.get::<_, f64>(3)? as u64,
                known_cost_usd: row.get(4)?,
                unpriced_calls: row.get(5)?,
            };
            Ok(SpendRow { name: row.get(0)?, calls: row.get(1)?, usage })
        })
    }
}

/// Only calls are recorded. A step that waited for a child run reports the child's usage, which has its own rows.
pub(crate) fn record(connection: &Connection, run: RunKey, launch: u64, at: Millis, outcome: &Outcome) -> Result<()> {
    let Some(facts) = outcome.facts.as_ref().filter(|_| !outcome.usage.is_zero()) else { return Ok(()) };
    let Usage { input_tokens, output_tokens, known_cost_usd, unpriced_calls } = outcome.usage;
    let crew = facts.crew.as_ref().or(facts.model.as_ref());
    let row = (run.0, int(launch), at, crew, int(input_tokens), int(output_tokens), known_cost_usd, unpriced_calls);
    connection.run("INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
}

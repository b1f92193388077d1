//! What was spent, launch by launch, and its sums.

use rondo_machine::{Millis, Outcome, SharedBudget, Usage};
use rondo_spec::job::Budget;
use rusqlite::{Connection, Row};

use crate::drains::{self, RUNS_OF_DRAIN};
use crate::sql::{Json, Sql, int};
use crate::{Result, Run, RunKey, Store};

/// Holds for a row whose workspace is in the JSON list `?2`, and for any when that is null.
const IN_WORKSPACES: &str = "(?2 IS NULL OR workspace IN (SELECT value FROM json_each(?2)))";

/// What sums are grouped by.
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

/// How the runs of one group ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Endings {
    pub name: String,
    pub ended: u32,
    pub completed: u32,
    /// For how long they worked, without the time that they waited.
    pub mean_ms: f64,
}

impl SpendGroup {
    /// The SQL that names a row's group. `time` is the column that dates it.
    fn name_sql(self, time: &str) -> String {
        match self {
            Self::Job => "job".into(),
            Self::Crew => "coalesce(crew, 'unknown')".into(),
            Self::Day => format!("date({time} / 1000, 'unixepoch', 'localtime')"),
        }
    }
}

impl Store {
    /// How runs ended, in these workspaces or in all. A run counts for each crew that it used.
    pub fn endings(&self, workspaces: Option<&[String]>, since: Millis, group: SpendGroup) -> Result<Vec<Endings>> {
        let name = group.name_sql("finished_at");
        let join =
            if group == SpendGroup::Crew { "JOIN (SELECT DISTINCT run, crew FROM spend) ON run = key" } else { "" };
        let order = if group == SpendGroup::Day { "1 DESC" } else { "2 DESC, 1" };
        // The idle time of a fork that has kept steps takes in its time in the queue.
        let worked = "max(0, finished_at - started_at - max(0, coalesce(setup ->> 'idle_ms', 0)
                      - iif(setup ->> '$.fork.step' IS NULL, 0, started_at - created_at)))";
        let sql = format!(
            "SELECT {name}, count(*), sum(status = 'completed'), avg(coalesce({worked}, 0))
             FROM runs {join} WHERE finished_at >= ?1 AND {IN_WORKSPACES} GROUP BY 1 ORDER BY {order}"
        );
        self.read().all(&sql, (since, workspaces.map(Json)), |row| {
            Ok(Endings { name: row.get(0)?, ended: row.get(1)?, completed: row.get(2)?, mean_ms: row.get(3)? })
        })
    }

    /// What was spent, in these workspaces or in all.
    pub fn spend(&self, workspaces: Option<&[String]>, since: Millis, group: SpendGroup) -> Result<Vec<SpendRow>> {
        let name = group.name_sql("at");
        let order = if group == SpendGroup::Day { "8 DESC" } else { "3 DESC, 8" };
        let sql = format!(
            "SELECT {SUMS}, {name}, count(*)
             FROM spend JOIN runs ON runs.key = spend.run WHERE at >= ?1 AND {IN_WORKSPACES}
             GROUP BY 8 ORDER BY {order}"
        );
        self.read().all(&sql, (since, workspaces.map(Json)), |row| {
            Ok(SpendRow { name: row.get(7)?, calls: row.get(8)?, usage: sums(row)? })
        })
    }

    /// What a run's own launches spent, without the runs below it.
    pub fn spent_by(&self, run: RunKey) -> Result<Usage> {
        Ok(self.read().first(&format!("SELECT {SUMS} FROM spend WHERE run = ?"), [run.0], sums)?.unwrap_or_default())
    }

    /// What the run shares with those above and below it.
    pub fn shared_budget(&self, run: &Run, now: Millis) -> Result<SharedBudget> {
        let connection = self.read();
        let has_children = connection.first("SELECT 1 FROM runs WHERE parent = ?", [&run.id], |_| Ok(()))?.is_some();
        let mut shared = SharedBudget::default();
        if has_children {
            shared.below = spent_within(&connection, "parent = ?1", (&run.id, &run.id))?;
        }
        let (mut next, mut drain) = (run.parent.clone(), run.drain.clone());
        while let Some(ancestor) = next {
            let sql = "SELECT parent, coalesce(budget, '{}'), out_of_time_at, drain FROM runs WHERE id = ?";
            let read = |row: &Row| Ok((row.get(0)?, row.get::<_, Json<Budget>>(1)?.0, row.get(2)?, row.get(3)?));
            let Some((parent, budget, out_of_time_at, its_drain)) = connection.first(sql, [&ancestor], read)? else {
                break;
            };
            if budget != Budget::default() {
                let others = spent_within(&connection, "id = ?1", (&ancestor, &run.id))?;
                narrow(&mut shared.above, budget, others, out_of_time_at, now);
            }
            (next, drain) = (parent, its_drain);
        }
        if let Some(id) = drain
            && let Some(drain) = drains::find(&connection, &id)?.filter(|drain| drain.budget != Budget::default())
        {
            let others = spent_within(&connection, RUNS_OF_DRAIN, (&id, &run.id))?;
            narrow(&mut shared.drain, drain.budget, others, drain.out_of_time_at(), now);
        }
        Ok(shared)
    }
}

/// Lowers `left` to what `budget` leaves after what `others` have spent.
fn narrow(left: &mut Budget, budget: Budget, others: Usage, out_of_time_at: Option<Millis>, now: Millis) {
    let cost = budget.max_cost_usd.map(|max| max - others.known_cost_usd);
    left.max_cost_usd = left.max_cost_usd.into_iter().chain(cost).reduce(f64::min);
    let tokens = budget.max_tokens.map(|max| max.saturating_sub(others.tokens()));
    left.max_tokens = left.max_tokens.into_iter().chain(tokens).min();
    if out_of_time_at.is_some_and(|at| at <= now) {
        left.max_duration_seconds = Some(0);
    }
}

const SUMS: &str = "total(input_tokens), total(output_tokens), total(known_cost_usd), total(unpriced_calls),
                    total(cached_input_tokens), total(uncounted_calls), total(overpriced_calls)";

fn sums(row: &Row) -> rusqlite::Result<Usage> {
    Ok(Usage {
        input_tokens: row.get::<_, f64>(0)? as u64,
        output_tokens: row.get::<_, f64>(1)? as u64,
        known_cost_usd: row.get(2)?,
        unpriced_calls: row.get::<_, f64>(3)? as u32,
        cached_input_tokens: row.get::<_, f64>(4)? as u64,
        uncounted_calls: row.get::<_, f64>(5)? as u32,
        overpriced_calls: row.get::<_, f64>(6)? as u32,
    })
}

/// What was spent by the runs that `roots` selects and all below them, leaving out the run `?2` and all below it.
pub(crate) fn spent_within(connection: &Connection, roots: &str, params: (&str, &str)) -> Result<Usage> {
    let sql = format!(
        "WITH RECURSIVE tree (key, id) AS (
           SELECT key, id FROM runs WHERE {roots}
           UNION SELECT runs.key, runs.id FROM tree JOIN runs ON runs.parent = tree.id AND runs.id != ?2)
         SELECT {SUMS} FROM tree JOIN spend ON spend.run = tree.key"
    );
    Ok(connection.first(&sql, params, sums)?.unwrap_or_default())
}

/// Records what a launch spent, if it spent anything.
pub(crate) fn record(connection: &Connection, run: RunKey, launch: u64, at: Millis, outcome: &Outcome) -> Result<()> {
    if outcome.usage.is_zero() {
        return Ok(());
    }
    let usage = outcome.usage;
    let crew = outcome.facts.as_ref().and_then(|facts| facts.crew.as_ref().or(facts.model.as_ref()));
    let row = (
        run.0,
        int(launch),
        at,
        crew,
        int(usage.input_tokens),
        int(usage.output_tokens),
        usage.known_cost_usd,
        usage.unpriced_calls,
        int(usage.cached_input_tokens),
        usage.uncounted_calls,
        usage.overpriced_calls,
    );
    connection.run("INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
}

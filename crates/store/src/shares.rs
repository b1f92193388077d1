//! Divides a budget among the launches that spend from it at once, in a run and in the runs below it.

use rondo_machine::{Millis, Share, passed};
use rondo_spec::job::Budget;
use rusqlite::{Connection, Row};

use crate::spend::spent_within;
use crate::sql::{Json, Sql, int};
use crate::{Result, Run, RunKey, Store};

/// The run `?1` and all below it.
const TREE: &str = "WITH RECURSIVE tree (key, id, status) AS (
    SELECT key, id, status FROM runs WHERE id = ?1
    UNION SELECT runs.key, runs.id, runs.status FROM tree JOIN runs ON runs.parent = tree.id)";

/// A launch that is about to call a model.
#[derive(Debug, Clone, Copy)]
pub struct ShareRequest<'a> {
    pub launch: u64,
    /// The name under which its spending is recorded: its crew, or else its model.
    pub crew: &'a str,
    /// How it tells of its cost, and of its tokens.
    pub cost: Metering,
    pub tokens: Metering,
    /// How many launches of any kind its run has open, itself included.
    pub open_launches: usize,
}

/// When a launch tells what it has spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metering {
    /// After each model call, so that it can be paused at its share.
    Live,
    /// Only when it ends.
    AtEnd,
}

/// A run whose budget covers a launch: its own, or one above.
struct Level {
    run: String,
    budget: Budget,
    out_of_time_at: Option<Millis>,
    /// How many equal parts the budget is cut into on the way down to the launch.
    parts: f64,
}

/// One limit, in dollars or in tokens, as a new launch finds it.
#[derive(Debug, Clone, Copy)]
struct Pot {
    /// What has not been spent.
    left: f64,
    /// What is set aside of that for launches under way.
    reserved: f64,
    is_anyone_running: bool,
    is_crew_running: bool,
    /// The most that one launch of the crew has spent, once one has ended.
    dearest: Option<f64>,
}

impl Pot {
    /// What the launch gets. `None` if it has to wait until another ends.
    fn share(self, metering: Metering, parts: f64) -> Option<f64> {
        let free = (self.left - self.reserved).max(0.0);
        let equal_part = (self.left / parts).clamp(0.0, free);
        let (share, is_covered) = match (metering, self.dearest) {
            // A crumb would pay for no call, and only have the agent paused again.
            (Metering::Live, _) => (equal_part, free > 0.0 && free >= self.left / parts / 2.0),
            (Metering::AtEnd, None) => (equal_part, free > 0.0 && !self.is_crew_running),
            (Metering::AtEnd, Some(dearest)) => (dearest.min(free), free > 0.0 && dearest <= free),
        };
        // Whether anything at all is left is for the machine to say.
        if is_covered || !self.is_anyone_running { Some(share) } else { None }
    }
}

impl Store {
    /// Sets a share of the budgets aside for a launch, until its end is journalled. `None` if it has to wait.
    pub fn reserve_share(&self, run: &Run, request: ShareRequest, now: Millis) -> Result<Option<Share>> {
        let levels = levels(&self.read(), run, request.open_launches)?;
        let out_of_time_at = levels.iter().filter_map(|level| level.out_of_time_at).min();
        let time_ms = out_of_time_at.map(|at| at.saturating_sub(now).max(0).unsigned_abs());
        let mut share = Share { time_ms, ..Share::default() };
        if !levels.iter().any(Level::limits_spending) {
            return Ok(Some(share));
        }
        self.write(|tx| {
            // An earlier engine may have reserved for the same launch.
            release(tx, run.key, request.launch)?;
            for level in levels.iter().filter(|level| level.limits_spending()) {
                let [cost, tokens] = level.pots(tx, request.crew)?;
                if let Some(pot) = cost {
                    let Some(usd) = pot.share(request.cost, level.parts) else { return Ok(None) };
                    share.cost_usd = Some(share.cost_usd.map_or(usd, |other| other.min(usd)));
                }
                if let Some(pot) = tokens {
                    let Some(count) = pot.share(request.tokens, level.parts) else { return Ok(None) };
                    let count = count.ceil() as u64;
                    share.tokens = Some(share.tokens.map_or(count, |other| other.min(count)));
                }
            }
            let (usd, tokens) = (share.cost_usd.unwrap_or(0.0), int(share.tokens.unwrap_or(0)));
            tx.run(
                "INSERT INTO shares VALUES (?, ?, ?, ?, ?)",
                (run.key.0, int(request.launch), request.crew, usd, tokens),
            )?;
            Ok(Some(share))
        })
    }

    /// The limit that a run which has ended went beyond, in words.
    pub fn passed_limit(&self, run: &Run) -> Result<Option<String>> {
        let Some(finished_at) = run.finished_at else { return Ok(None) };
        let sql = "SELECT coalesce(budget, '{}'), out_of_time_at FROM runs WHERE key = ?";
        let read = |row: &Row| Ok((row.get::<_, Json<Budget>>(0)?.0, row.get::<_, Option<Millis>>(1)?));
        let Some((budget, out_of_time_at)) = self.read().first(sql, [run.key.0], read)? else { return Ok(None) };
        let overtime = out_of_time_at.map_or(0, |at| finished_at.saturating_sub(at).max(0).unsigned_abs() / 1000);
        Ok(passed(budget, run.usage, budget.max_duration_seconds.unwrap_or(0).saturating_add(overtime)))
    }
}

impl Level {
    fn limits_spending(&self) -> bool {
        self.budget.max_cost_usd.is_some() || self.budget.max_tokens.is_some()
    }

    /// Its limits in dollars and in tokens.
    fn pots(&self, connection: &Connection, crew: &str) -> Result<[Option<Pot>; 2]> {
        let spent = spent_within(connection, "id = ?1", (&self.run, ""))?;
        let sql = format!(
            "{TREE} SELECT total(cost_usd), total(tokens), count(*) > 0, total(crew = ?2) > 0
             FROM tree JOIN shares ON shares.run = tree.key WHERE status IN ('queued', 'in_progress')"
        );
        let read = |row: &Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?));
        let (reserved_usd, reserved_tokens, is_anyone_running, is_crew_running) =
            connection.first(&sql, (&self.run, crew), read)?.unwrap_or_default();
        let sql = format!(
            "{TREE} SELECT max(known_cost_usd) FILTER (WHERE unpriced_calls = 0),
               max(1.0 * input_tokens - cached_input_tokens + output_tokens) FILTER (WHERE uncounted_calls = 0)
             FROM tree JOIN spend ON spend.run = tree.key WHERE crew = ?2"
        );
        let (dearest_usd, dearest_tokens) =
            connection.first(&sql, (&self.run, crew), |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default();
        let pot = |left, reserved, dearest| Pot { left, reserved, is_anyone_running, is_crew_running, dearest };
        Ok([
            self.budget.max_cost_usd.map(|max| pot(max - spent.known_cost_usd, reserved_usd, dearest_usd)),
            self.budget.max_tokens.map(|max| pot(max as f64 - spent.tokens() as f64, reserved_tokens, dearest_tokens)),
        ])
    }
}

/// The run and those above it, innermost first.
fn levels(connection: &Connection, run: &Run, open_launches: usize) -> Result<Vec<Level>> {
    let sql = "SELECT parent, coalesce(budget, '{}'), out_of_time_at,
                 (SELECT count(*) FROM runs WHERE parent = ?1 AND status IN ('queued', 'in_progress'))
               FROM runs WHERE id = ?1";
    let mut levels: Vec<Level> = Vec::new();
    let mut next = Some(run.id.clone());
    while let Some(id) = next {
        let read = |row: &Row| Ok((row.get(0)?, row.get::<_, Json<Budget>>(1)?.0, row.get(2)?, row.get::<_, u32>(3)?));
        let Some((parent, budget, out_of_time_at, children)) = connection.first(sql, [&id], read)? else { break };
        let parts = match levels.last() {
            None => (open_launches as f64).max(f64::from(children + 1)),
            Some(below) => below.parts * f64::from(children.max(1)),
        };
        levels.push(Level { run: id, budget, out_of_time_at, parts });
        next = parent;
    }
    Ok(levels)
}

/// Frees what was set aside for a launch.
pub(crate) fn release(connection: &Connection, run: RunKey, launch: u64) -> Result<()> {
    connection.run("DELETE FROM shares WHERE run = ? AND launch = ?", (run.0, int(launch))).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shares of those of `wanted` launches that may start at once.
    fn granted(left: f64, wanted: u32, metering: Metering, dearest: Option<f64>) -> Vec<f64> {
        let mut shares = Vec::new();
        for _ in 0..wanted {
            let is_running = !shares.is_empty();
            let reserved = shares.iter().sum();
            let pot = Pot { left, reserved, is_anyone_running: is_running, is_crew_running: is_running, dearest };
            shares.extend(pot.share(metering, wanted.into()));
        }
        shares
    }

    #[test]
    fn agents_that_can_be_paused_get_equal_parts() {
        assert_eq!(granted(10.0, 4, Metering::Live, Some(9.0)), [2.5; 4]);
    }

    #[test]
    fn agents_that_report_at_the_end_go_one_first_and_then_as_many_as_the_rest_covers() {
        assert_eq!(granted(10.0, 4, Metering::AtEnd, None).len(), 1);
        assert_eq!(granted(10.0, 20, Metering::AtEnd, Some(3.0)), [3.0; 3]);
        assert_eq!(granted(1.0, 20, Metering::AtEnd, Some(3.0)), [1.0]);
    }
}

//! Keeps the shares of a budget that are set aside for the launches that spend from it at once, in a run and in the runs below it.

use rondo_machine::{Balance, Metering, Millis, Share, passed};
use rondo_spec::job::Budget;
use rusqlite::{Connection, Row};

use crate::drains;
use crate::spend::spent_within;
use crate::sql::{Json, Sql, int};
use crate::{Result, Run, RunKey, Store};

/// A launch that is about to call a model.
#[derive(Debug, Clone, Copy)]
pub struct ShareRequest<'a> {
    pub launch: u64,
    /// The name under which its spending is recorded: its crew, or else its model.
    pub crew: &'a str,
    /// How it tells of its cost, and of its tokens.
    pub cost: Metering,
    pub tokens: Metering,
    /// How many open launches of its run call a model, itself included.
    pub spending_launches: usize,
}

/// A budget that covers a launch: that of its run, of one above, or of their drain.
struct Level {
    /// Selects the runs that spend from it, with those below them, given `id` as `?1`.
    roots: &'static str,
    id: String,
    budget: Budget,
    out_of_time_at: Option<Millis>,
    /// How many equal parts the budget is cut into on the way down to the launch.
    parts: f64,
}

impl Store {
    /// Sets a share of the budgets aside for a launch, until its end is journalled. `None` if it has to wait.
    pub fn reserve_share(&self, run: &Run, request: ShareRequest, now: Millis) -> Result<Option<Share>> {
        let levels = levels(&self.read(), run, request.spending_launches)?;
        let out_of_time_at = levels.iter().filter_map(|level| level.out_of_time_at).min();
        let time_ms = out_of_time_at.map(|at| at.saturating_sub(now).max(0).unsigned_abs());
        let mut share = Share { time_ms, ..Share::default() };
        if !levels.iter().any(Level::limits_spending) {
            return Ok(Some(share));
        }
        self.write(|tx| {
            // An earlier engine may have reserved for the same launch.
            release(tx, run.key, &[request.launch])?;
            for level in levels.iter().filter(|level| level.limits_spending()) {
                let [cost, tokens] = level.balances(tx, request.crew)?;
                if let Some(balance) = cost {
                    let Some(usd) = balance.share(request.cost, level.parts) else { return Ok(None) };
                    share.cost_usd = Some(share.cost_usd.map_or(usd, |other| other.min(usd)));
                }
                if let Some(balance) = tokens {
                    let Some(count) = balance.share(request.tokens, level.parts) else { return Ok(None) };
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

    /// Its limits in dollars and in tokens, as a launch of `crew` finds them.
    fn balances(&self, connection: &Connection, crew: &str) -> Result<[Option<Balance>; 2]> {
        let spent = spent_within(connection, self.roots, (&self.id, ""))?;
        let tree = format!(
            "WITH RECURSIVE tree (key, id, status) AS (SELECT key, id, status FROM runs WHERE {}
             UNION SELECT runs.key, runs.id, runs.status FROM tree JOIN runs ON runs.parent = tree.id)",
            self.roots
        );
        let balance = |unspent: f64, reserved: &str, amount: &str, is_known: &str| -> Result<Balance> {
            let sql = format!(
                "{tree} SELECT * FROM
                   (SELECT total({reserved}), count(*), count(*) FILTER (WHERE crew = ?2)
                    FROM tree JOIN shares ON shares.run = tree.key WHERE status IN ('queued', 'in_progress')),
                   (SELECT count(*), coalesce(max({amount}), 0.0)
                    FROM tree JOIN spend ON spend.run = tree.key WHERE crew = ?2 AND {is_known})"
            );
            let read = |row: &Row| {
                Ok(Balance {
                    unspent,
                    reserved: row.get(0)?,
                    running: row.get(1)?,
                    crew_running: row.get(2)?,
                    crew_finished: row.get(3)?,
                    dearest_launch: row.get(4)?,
                })
            };
            Ok(connection.first(&sql, (&self.id, crew), read)?.unwrap_or_default())
        };
        let cost = |max: f64| balance(max - spent.known_cost_usd, "cost_usd", "known_cost_usd", "unpriced_calls = 0");
        let tokens = |max: u64| {
            let amount = "1.0 * input_tokens - cached_input_tokens + output_tokens";
            balance(max as f64 - spent.tokens() as f64, "tokens", amount, "uncounted_calls = 0")
        };
        Ok([self.budget.max_cost_usd.map(cost).transpose()?, self.budget.max_tokens.map(tokens).transpose()?])
    }
}

/// The run, those above it and their drain, innermost first.
fn levels(connection: &Connection, run: &Run, spending_launches: usize) -> Result<Vec<Level>> {
    let sql = "SELECT parent, coalesce(budget, '{}'), out_of_time_at,
                 (SELECT count(*) FROM runs WHERE parent = ?1 AND status IN ('queued', 'in_progress')), drain
               FROM runs WHERE id = ?1";
    let mut levels: Vec<Level> = Vec::new();
    let (mut next, mut drain) = (Some(run.id.clone()), None::<String>);
    while let Some(id) = next {
        let read = |row: &Row| {
            Ok((row.get(0)?, row.get::<_, Json<Budget>>(1)?.0, row.get(2)?, row.get::<_, u32>(3)?, row.get(4)?))
        };
        let Some((parent, budget, out_of_time_at, children, its_drain)) = connection.first(sql, [&id], read)? else {
            break;
        };
        let parts = match levels.last() {
            None => spending_launches.max(1) as f64 + f64::from(children),
            Some(below) => below.parts * f64::from(children.max(1)),
        };
        levels.push(Level { roots: "id = ?1", id, budget, out_of_time_at, parts });
        (next, drain) = (parent, its_drain);
    }
    if let (Some(id), Some(below)) = (drain, levels.last())
        && let Some(drain) = drains::find(connection, &id)?
    {
        let sql = "SELECT count(*) FROM runs WHERE drain = ? AND status IN ('queued', 'in_progress')";
        let at_work: u32 = connection.first(sql, [&id], |row| row.get(0))?.unwrap_or_default();
        let (parts, out_of_time_at) = (below.parts * f64::from(at_work.max(1)), drain.out_of_time_at());
        levels.push(Level { roots: "drain = ?1", id, budget: drain.budget, out_of_time_at, parts });
    }
    Ok(levels)
}

/// Frees what was set aside for these launches.
pub(crate) fn release(connection: &Connection, run: RunKey, launches: &[u64]) -> Result<()> {
    let held: Vec<i64> = connection.all("SELECT launch FROM shares WHERE run = ?", [run.0], |row| row.get(0))?;
    for launch in held.into_iter().filter(|launch| launches.contains(&launch.unsigned_abs())) {
        connection.run("DELETE FROM shares WHERE run = ? AND launch = ?", (run.0, launch))?;
    }
    Ok(())
}

//! Arguments that several commands share.

use rondo_runtime::{Error, Result};
use rondo_spec::job::Budget;
use rondo_spec::suggest::choices;

use crate::arguments::key_value;
use crate::terminal::note;

// The argument of the commands that concern one run.
#[derive(clap::Args)]
pub struct RunName {
    /// A run's id, a unique prefix of it, or `last`
    #[arg(value_name = "RUN")]
    pub name: String,
}

// The option of the commands that list the newest of something.
#[derive(Clone, Copy, clap::Args)]
pub struct Limit {
    /// List at most this many; 0 lists all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
}

impl Limit {
    /// How many to fetch: one more than is shown, to learn whether there are more.
    pub fn to_fetch(self) -> Option<u32> {
        if self.limit == 0 { None } else { Some(self.limit.saturating_add(1)) }
    }

    /// Prints the first of what was fetched, and says so if there is more.
    pub fn show<T>(self, fetched: &[T], print: impl FnOnce(&[T])) {
        let limit = self.limit as usize;
        if limit == 0 || fetched.len() <= limit {
            return print(fetched);
        }
        print(&fetched[..limit]);
        note(format!("These are the newest {limit}; `--limit 0` lists all."));
    }
}

#[derive(clap::Args)]
pub struct BudgetOption {
    /// A limit for the whole run, in place of the job's: max_cost_usd, max_tokens or max_duration_seconds
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    budget: Vec<(String, String)>,
}

impl BudgetOption {
    pub fn read(&self) -> Result<Budget> {
        let mut budget = Budget::default();
        for (key, value) in &self.budget {
            let wrong = |why: &str| Error::invalid(format!("`{key}` cannot be `{value}`: {why}"));
            let whole = || value.parse().map_err(|_| wrong("it must be a whole number"));
            let dollars = || value.parse().map_err(|_| wrong("it must be a number"));
            match key.as_str() {
                "max_cost_usd" => budget.max_cost_usd = Some(dollars()?),
                "max_tokens" => budget.max_tokens = Some(whole()?),
                "max_duration_seconds" => budget.max_duration_seconds = Some(whole()?),
                _ => {
                    let hint = choices(key, ["max_cost_usd", "max_tokens", "max_duration_seconds"]);
                    return Err(Error::invalid(format!("a budget has no limit `{key}`")).with_hint(hint));
                }
            }
            if let Some((_, why)) = budget.fault() {
                return Err(wrong(why));
            }
        }
        Ok(budget)
    }
}

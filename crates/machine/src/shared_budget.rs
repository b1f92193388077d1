//! The budget that a run shares with the runs above and below it.

use rondo_spec::job::Budget;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// What a run shares with the runs that started it and those that it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedBudget {
    /// What the runs below it have spent.
    pub below: Usage,
    /// The most that the budgets above it leave for it and the runs below it.
    pub above: Budget,
    /// The same of the budget that it shares with the other runs of one `rondo ship`.
    #[serde(default, skip_serializing_if = "is_unlimited")]
    pub drain: Budget,
}

/// The part of a budget that one launch may use. An agent that reaches it is paused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
    /// The time from the launch's start, in milliseconds.
    pub time_ms: Option<u64>,
}

impl Share {
    /// Whether it has a limit on cost or on tokens.
    pub fn limits_spending(&self) -> bool {
        self.cost_usd.is_some() || self.tokens.is_some()
    }

    /// Whether `usage` has reached its cost or its tokens.
    pub fn is_used_up(&self, usage: Usage) -> bool {
        self.cost_usd.is_some_and(|max| usage.known_cost_usd >= max)
            || self.tokens.is_some_and(|max| usage.tokens() >= max)
    }
}

impl SharedBudget {
    /// Whether a run that has spent `usage` in all has reached what the budgets above leave it.
    pub fn is_used_up(&self, usage: Usage) -> bool {
        reached(self.above, usage, 0).is_some() || self.reached_in_drain(usage).is_some()
    }

    /// The name of the drain's limit that a run which has spent `usage` in all has reached.
    pub(crate) fn reached_in_drain(&self, usage: Usage) -> Option<&'static str> {
        let Budget { max_cost_usd, max_tokens, max_duration_seconds } = self.drain;
        if max_cost_usd.is_some_and(|left| usage.known_cost_usd >= left) {
            Some("max_cost_usd")
        } else if max_tokens.is_some_and(|left| usage.tokens() >= left) {
            Some("max_tokens")
        } else if max_duration_seconds == Some(0) {
            Some("max_duration_seconds")
        } else {
            None
        }
    }
}

fn is_unlimited(budget: &Budget) -> bool {
    *budget == Budget::default()
}

/// The limit of `budget` that this usage and working time have reached, in words.
pub fn reached(budget: Budget, usage: Usage, seconds: u64) -> Option<String> {
    if let Some(max) = budget.max_cost_usd.filter(|max| usage.known_cost_usd >= *max) {
        Some(format!("${:.2} spent of max_cost_usd={max}", usage.known_cost_usd))
    } else if let Some(max) = budget.max_tokens.filter(|max| usage.tokens() >= *max) {
        Some(format!("{} tokens used of max_tokens={max}", usage.tokens()))
    } else {
        let max = budget.max_duration_seconds.filter(|max| seconds >= *max)?;
        Some(format!("{seconds} s used of max_duration_seconds={max}"))
    }
}

/// The limit of `budget` that this usage and working time have gone beyond, in words.
pub fn passed(budget: Budget, usage: Usage, seconds: u64) -> Option<String> {
    /// What adding up costs may be wrong by.
    const ROUNDING_USD: f64 = 1e-9;
    let beyond = Budget {
        max_cost_usd: budget.max_cost_usd.filter(|max| usage.known_cost_usd > max + ROUNDING_USD),
        max_tokens: budget.max_tokens.filter(|max| usage.tokens() > *max),
        max_duration_seconds: budget.max_duration_seconds.filter(|max| seconds > *max),
    };
    reached(beyond, usage, seconds)
}

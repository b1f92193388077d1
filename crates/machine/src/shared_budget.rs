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
}

impl SharedBudget {
    /// Whether a run that has spent `usage` in all has reached what the budgets above leave it.
    pub fn is_used_up(&self, usage: Usage) -> bool {
        reached(self.above, usage, 0).is_some()
    }
}

/// The limit of `budget` that this usage and working time have reached, in words.
pub(crate) fn reached(budget: Budget, usage: Usage, seconds: u64) -> Option<String> {
    if let Some(max) = budget.max_cost_usd.filter(|max| usage.known_cost_usd >= *max) {
        Some(format!("${:.2} spent of max_cost_usd={max}", usage.known_cost_usd))
    } else if let Some(max) = budget.max_tokens.filter(|max| usage.tokens() >= *max) {
        Some(format!("{} tokens used of max_tokens={max}", usage.tokens()))
    } else {
        let max = budget.max_duration_seconds.filter(|max| seconds >= *max)?;
        Some(format!("{seconds} s used of max_duration_seconds={max}"))
    }
}

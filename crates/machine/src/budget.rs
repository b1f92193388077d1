//! The run's budget: nothing launches past it.

use rondo_spec::job::Budget;
use serde::{Deserialize, Serialize};

use crate::state::Phase;
use crate::{Machine, Millis, Usage};

/// What a run shares with the runs that started it and those that it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Family {
    /// What the runs below it have spent.
    pub below: Usage,
    /// The most that the budgets above it leave for it and the runs below it.
    pub above: Budget,
}

impl Family {
    /// Whether a run that has spent `usage` in all has reached what the budgets above leave it.
    pub fn is_used_up(&self, usage: Usage) -> bool {
        reached(self.above, usage, 0).is_some()
    }
}

impl Machine {
    /// The limit that has been reached, in words.
    pub fn overspent(&self) -> Option<String> {
        let (budget, usage) = (self.state.budget, self.usage());
        let unpriced = budget.max_cost_usd.filter(|_| usage.unpriced_calls > self.state.excused_calls);
        reached(budget, usage, self.state.clock.worked_ms.unsigned_abs() / 1000)
            .or_else(|| {
                unpriced.map(|max| format!("a call did not report its cost, so max_cost_usd={max} cannot be kept"))
            })
            .or_else(|| self.state.family.is_used_up(usage).then(|| "a parent run's budget is used up".into()))
    }

    /// When `max_duration_seconds` is reached, if the run works without a pause until then.
    pub fn out_of_time_at(&self) -> Option<Millis> {
        let clock = &self.state.clock;
        Some(
            (clock.now - clock.worked_ms)
                .saturating_add_unsigned(self.state.budget.max_duration_seconds?.saturating_mul(1000)),
        )
    }

    pub(crate) fn set_budget(&mut self, new: Budget) {
        self.state.budget = new.or(self.state.budget);
        self.state.excused_calls = self.usage().unpriced_calls;
        self.release_held();
    }

    pub(crate) fn share(&mut self, family: Family) {
        let was_overspent = self.overspent().is_some();
        self.state.family = family;
        if was_overspent {
            self.release_held();
        }
    }

    fn release_held(&mut self) {
        let nodes = self.state.nodes.iter();
        let held = nodes.filter(|(_, node)| matches!(node.phase, Phase::Parked { until: None, .. }));
        for path in held.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.unpark(&path);
        }
    }
}

fn reached(budget: Budget, usage: Usage, seconds: u64) -> Option<String> {
    if let Some(max) = budget.max_cost_usd.filter(|max| usage.known_cost_usd >= *max) {
        Some(format!("${:.2} spent of max_cost_usd={max}", usage.known_cost_usd))
    } else if let Some(max) = budget.max_tokens.filter(|max| usage.tokens() >= *max) {
        Some(format!("{} tokens used of max_tokens={max}", usage.tokens()))
    } else {
        let max = budget.max_duration_seconds.filter(|max| seconds >= *max)?;
        Some(format!("{seconds} s used of max_duration_seconds={max}"))
    }
}

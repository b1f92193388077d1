//! The run's budget: nothing launches past it.

use rondo_spec::job::Budget;

use crate::Machine;
use crate::state::Phase;

impl Machine {
    /// The limit that has been reached, in words.
    pub fn overspent(&self) -> Option<String> {
        let Budget { max_cost_usd, max_tokens, max_duration_seconds } = self.state.budget;
        if self.state.budget == Budget::default() {
            return None;
        }
        let usage = self.usage();
        let seconds = self.worked_seconds();
        if let Some(max) = max_cost_usd.filter(|max| usage.known_cost_usd >= *max) {
            Some(format!("${:.2} spent of max_cost_usd={max}", usage.known_cost_usd))
        } else if let Some(max) = max_cost_usd.filter(|_| usage.unpriced_calls > self.state.excused_calls) {
            Some(format!("a call did not report its cost, so max_cost_usd={max} cannot be kept"))
        } else if let Some(max) = max_tokens.filter(|max| usage.tokens() >= *max) {
            Some(format!("{} tokens used of max_tokens={max}", usage.tokens()))
        } else {
            let max = max_duration_seconds.filter(|max| seconds >= *max)?;
            Some(format!("{seconds} s used of max_duration_seconds={max}"))
        }
    }

    pub(crate) fn allowance(&self) -> Budget {
        let (budget, usage) = (self.state.budget, self.usage());
        Budget {
            max_cost_usd: budget.max_cost_usd.map(|max| (max - usage.known_cost_usd).max(0.0)),
            max_tokens: budget.max_tokens.map(|max| max.saturating_sub(usage.tokens())),
            max_duration_seconds: budget.max_duration_seconds.map(|max| max.saturating_sub(self.worked_seconds())),
        }
    }

    /// Limits that `new` leaves unset stay as they were.
    pub(crate) fn set_budget(&mut self, new: Budget) {
        let old = self.state.budget;
        self.state.budget = Budget {
            max_cost_usd: new.max_cost_usd.or(old.max_cost_usd),
            max_tokens: new.max_tokens.or(old.max_tokens),
            max_duration_seconds: new.max_duration_seconds.or(old.max_duration_seconds),
        };
        self.state.excused_calls = self.usage().unpriced_calls;
        let nodes = self.state.nodes.iter();
        let held = nodes.filter(|(_, node)| matches!(node.phase, Phase::Parked { until: None, .. }));
        for path in held.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.unpark(&path);
        }
    }

    fn worked_seconds(&self) -> u64 {
        self.state.clock.worked_ms.unsigned_abs() / 1000
    }
}

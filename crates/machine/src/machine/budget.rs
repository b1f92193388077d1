//! The run's budget: nothing launches past it.

use rondo_spec::job::Budget;

use super::state::Phase;
use crate::shared_budget::reached;
use crate::{Machine, Millis, SharedBudget};

impl Machine {
    /// The limit that has been reached, in words.
    pub fn overspent(&self) -> Option<String> {
        let (budget, usage) = (self.state.budget, self.usage());
        if let Some(limit) = reached(budget, usage, self.state.clock.worked_ms.unsigned_abs() / 1000) {
            return Some(limit);
        }
        if let Some(max) = budget.max_cost_usd
            && usage.unpriced_calls > self.state.excused_calls
        {
            return Some(format!("a call did not report its cost, so max_cost_usd={max} cannot be kept"));
        }
        if let Some(max) = budget.max_tokens
            && usage.uncounted_calls > self.state.excused_uncounted_calls
        {
            return Some(format!("a call did not report its tokens, so max_tokens={max} cannot be kept"));
        }
        let drain = self.state.shared.drain;
        if let Some(limit) = self.state.shared.reached_in_drain(usage) {
            return Some(format!("the tasks that were shipped together have used up their {limit}"));
        }
        if drain.max_cost_usd.is_some() && usage.unpriced_calls > self.state.excused_calls {
            return Some("a call did not report its cost, so the max_cost_usd of `rondo ship` cannot be kept".into());
        }
        if drain.max_tokens.is_some() && usage.uncounted_calls > self.state.excused_uncounted_calls {
            return Some("a call did not report its tokens, so the max_tokens of `rondo ship` cannot be kept".into());
        }
        if self.state.shared.is_used_up(usage) {
            return Some("a parent run's budget is used up".into());
        }
        None
    }

    /// When `max_duration_seconds` is reached, if the run works without a pause until then.
    pub fn out_of_time_at(&self) -> Option<Millis> {
        let clock = &self.state.clock;
        Some(
            (clock.now - clock.worked_ms)
                .saturating_add_unsigned(self.state.budget.max_duration_seconds?.saturating_mul(1000)),
        )
    }

    /// Lays new limits over the old ones, and launches what was waiting for budget.
    pub(crate) fn set_budget(&mut self, new: Budget, accepts_by_limit: bool) {
        self.state.budget = new.or(self.state.budget);
        if new.max_cost_usd.is_some() || !accepts_by_limit {
            self.state.excused_calls = self.usage().unpriced_calls;
        }
        if new.max_tokens.is_some() || !accepts_by_limit {
            self.state.excused_uncounted_calls = self.usage().uncounted_calls;
        }
        self.release_held();
    }

    /// Takes note of what the runs above and below have spent or been given.
    pub(crate) fn share(&mut self, shared: SharedBudget) {
        let was_overspent = self.overspent().is_some();
        self.state.shared = shared;
        if was_overspent {
            self.release_held();
        }
    }

    /// Tries again each launch that was waiting for budget.
    fn release_held(&mut self) {
        let nodes = self.state.nodes.iter();
        let held = nodes.filter(|(_, node)| matches!(node.phase, Phase::Parked { pause: None, .. }));
        for path in held.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.unpark(&path);
        }
    }
}

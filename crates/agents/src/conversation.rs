//! What one launch hands to the next, so that the same session goes on and nothing is counted twice.

use rondo_machine::Usage;
use rondo_spec::config::{Price, Provider};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::report::{AgentError, Tally, Tokens, TurnReport};

/// An agent's session with its provider, and what it has consumed so far.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conversation {
    provider: Provider,
    /// The provider's id for the session, once it has named one.
    pub session: Option<String>,
    /// What earlier launches of this session have accounted for.
    counted: Tally,
    /// The last final message, for a repair that has no session to go back to.
    pub last_reply: Option<String>,
}

impl Conversation {
    /// A conversation that has not begun.
    pub fn new(provider: Provider) -> Self {
        Self { provider, session: None, counted: Tally::default(), last_reply: None }
    }

    /// The conversation that `saved` records. It is a new one if the crew has changed provider since.
    pub fn resume(saved: Value, provider: Provider) -> Self {
        match Self::deserialize(saved) {
            Ok(conversation) if conversation.provider == provider => conversation,
            _ => Self::new(provider),
        }
    }

    /// Drops the session, so that the next turn opens a new one.
    pub(crate) fn forget_session(&mut self) {
        self.session = None;
        self.counted = Tally::default();
    }

    /// Takes in a turn's report, and gives the usage of that turn alone.
    pub(crate) fn advance(&mut self, report: &TurnReport, price: Option<Price>) -> Usage {
        if report.session.is_some() {
            self.session = report.session.clone();
        }
        let (total, counted) = (report.session_total, self.counted);
        self.counted = Tally { tokens: total.tokens.or(counted.tokens), cost_usd: total.cost_usd.or(counted.cost_usd) };

        // A total below what was counted has started again from zero.
        let since = |total: u64, counted: u64| total.checked_sub(counted).unwrap_or(total);
        let before = counted.tokens.unwrap_or_default();
        let tokens = (total.tokens)
            .map(|now| Tokens { input: since(now.input, before.input), output: since(now.output, before.output) })
            .or(report.spent.tokens);
        let cost = (total.cost_usd)
            .map(|now| now - counted.cost_usd.filter(|before| *before <= now).unwrap_or(0.0))
            .or(report.spent.cost_usd)
            .or_else(|| Some(price?.cost_usd(tokens?.input, tokens?.output)));

        let Tokens { input, output } = tokens.unwrap_or_default();
        let was_refused = matches!(report.end, Some(Err(AgentError::Authentication(_) | AgentError::Quota { .. })));
        if cost.is_none() && was_refused && input == 0 && output == 0 {
            return Usage::call(0, 0, Some(0.0));
        }
        Usage::call(input, output, cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: Price = Price { input: 1e6, output: 2e6 };

    fn tally(input: u64, output: u64, cost_usd: Option<f64>) -> Tally {
        Tally { tokens: Some(Tokens { input, output }), cost_usd }
    }

    #[test]
    fn session_totals_are_counted_once() {
        let mut conversation = Conversation::new(Provider::Claude);
        let mut next =
            |session_total| conversation.advance(&TurnReport { session_total, ..TurnReport::default() }, None);
        assert_eq!(next(tally(100, 10, Some(1.0))), Usage::call(100, 10, Some(1.0)));
        assert_eq!(next(Tally::default()), Usage::call(0, 0, None));
        assert_eq!(next(tally(250, 30, Some(2.5))), Usage::call(150, 20, Some(1.5)));
        assert_eq!(next(tally(40, 4, Some(0.5))), Usage::call(40, 4, Some(0.5)));
    }

    #[test]
    fn a_price_fills_in_a_missing_cost_only_when_tokens_are_known() {
        let cost = |spent, price| {
            Conversation::new(Provider::Codex).advance(&TurnReport { spent, ..TurnReport::default() }, price).cost_usd()
        };
        assert_eq!(cost(tally(3, 1, None), None), None);
        assert_eq!(cost(tally(3, 1, None), Some(PRICE)), Some(5.0));
        assert_eq!(cost(tally(3, 1, Some(0.25)), Some(PRICE)), Some(0.25));
        assert_eq!(cost(Tally::default(), Some(PRICE)), None);
    }
}

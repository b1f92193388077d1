//! What one launch hands to the next, so that the same session goes on and nothing is counted twice.

use rondo_machine::{Code, Failure, Reason, Usage};
use rondo_spec::config::{Price, Provider};
use serde::{Deserialize, Serialize};

use crate::answer::FinalMessage;
use crate::envelope::Envelope;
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
    /// How many launches in a row the provider has put off without saying until when.
    #[serde(default)]
    pub(crate) put_off: u32,
    /// The message of the latest `continue`, for a program without sessions that is started again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) follow_up: Option<String>,
    /// The run whose steps had it. A fork of that run must leave its session alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    /// Whether a crew's fallback had it last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_fallbacks: bool,
    /// Whether a person had it last, and all that they spent in its interface has been counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_counted_interface: bool,
}

impl Conversation {
    /// A conversation that has not begun.
    pub fn new(provider: Provider) -> Self {
        let counted = Tally::default();
        Self {
            provider,
            session: None,
            counted,
            last_reply: None,
            put_off: 0,
            follow_up: None,
            run_id: None,
            is_fallbacks: false,
            has_counted_interface: false,
        }
    }

    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// The conversation for a turn on `envelope`: `saved`, or else a new one. Where that stands in for `saved`, `notes`
    /// say why. Fails if `continue` asks for one that the crew cannot have.
    pub fn for_turn(saved: Option<Self>, envelope: &Envelope, notes: &mut Vec<String>) -> Result<Self, Failure> {
        let (provider, is_fallbacks) = (envelope.dispatch.crew.provider, envelope.dispatch.fallback_for.is_some());
        let anew = |last_reply| Self { last_reply, ..Self::new(provider) };
        let conversation = match (saved, envelope.continues) {
            (None, None) => anew(None),
            (None, Some(other)) => return Err(lost(other)),
            (Some(saved), _) if saved.is_foreign_to(envelope.run_id) => {
                notes
                    .push("the earlier conversation is another run's, so a new one began from its last message".into());
                anew(saved.last_reply)
            }
            (Some(saved), _) if saved.provider == provider => saved,
            (Some(saved), other) => {
                let [then, now] = [saved.provider, provider].map(Provider::name);
                let is_next_pass = matches!(envelope.reason, Some(Reason::FollowUp(_)));
                if other.is_some() || (is_next_pass && !is_fallbacks && !saved.is_fallbacks) {
                    let (whose, crew) = (other.unwrap_or(envelope.step), &envelope.dispatch.crew_name);
                    let message =
                        format!("the conversation of `{whose}` is with `{then}`, but crew `{crew}` is `{now}`");
                    let hint = format!("give the step a crew of `{then}`, or remove its `continue`");
                    return Err(Failure::new(Code::Setup, message).with_hint(hint));
                }
                notes.push(format!("the earlier conversation was with `{then}`, so a new one began with `{now}`"));
                anew(saved.last_reply)
            }
        };
        let follow_up = match envelope.reason {
            Some(Reason::FollowUp(message)) => Some(message.clone()),
            _ => conversation.follow_up,
        };
        Ok(Self { follow_up, run_id: Some(envelope.run_id.into()), is_fallbacks, ..conversation })
    }

    /// Whether the steps of another run than `run_id` had it, as holds for those that a fork keeps.
    pub fn is_foreign_to(&self, run_id: &str) -> bool {
        self.run_id.as_ref().is_some_and(|id| id != run_id)
    }

    /// Drops the session, so that the next turn opens a new one.
    pub(crate) fn forget_session(&mut self) {
        self.session = None;
        self.counted = Tally::default();
    }

    /// Takes in a turn's report, and gives the usage of that turn alone.
    pub(crate) fn advance(&mut self, report: &TurnReport, price: Option<Price>) -> Usage {
        let usage = self.usage_of(report, price);
        if report.session.is_some() {
            self.session = report.session.clone();
        }
        // A later total includes what a launch spent that was ended before it gave one.
        let added = report.spent.tokens.map(|spent| spent.plus(self.counted.tokens.unwrap_or_default()));
        self.counted = Tally {
            tokens: report.session_total.tokens.or(added).or(self.counted.tokens),
            cost_usd: report.session_total.cost_usd.or(self.counted.cost_usd),
        };
        if usage.tokens() > 0 {
            self.put_off = 0;
        }
        self.has_counted_interface &= !report.has_spoken;
        usage
    }

    /// The same for work of which the session's totals hold only `saved`.
    pub(crate) fn advance_by(&mut self, report: &TurnReport, saved: Tally, price: Option<Price>) -> Usage {
        let usage = self.usage_of(report, price);
        let Tally { tokens, cost_usd } = self.counted;
        self.counted = Tally {
            tokens: tokens.into_iter().chain(saved.tokens).reduce(Tokens::plus),
            cost_usd: cost_usd.into_iter().chain(saved.cost_usd).reduce(|before, gained| before + gained),
        };
        usage
    }

    /// What the turn of `report` has used so far.
    pub(crate) fn usage_of(&self, report: &TurnReport, price: Option<Price>) -> Usage {
        let known = self.reported_usage(report, price);
        if report.has_uncounted_call { Usage { uncounted_calls: 1, unpriced_calls: 1, ..known } } else { known }
    }

    /// What the program has told of that.
    fn reported_usage(&self, report: &TurnReport, price: Option<Price>) -> Usage {
        let (total, counted) = (report.session_total, self.counted);
        let gained = total.tokens.map(|now| now.since(counted.tokens.unwrap_or_default()));
        let tokens = gained.into_iter().chain(report.spent.tokens).reduce(Tokens::most);
        // A total below what was counted has started again from zero.
        let cost = (total.cost_usd)
            .map(|now| now - counted.cost_usd.filter(|before| *before <= now).unwrap_or(0.0))
            .or(report.spent.cost_usd);

        // No model speaks for nothing: zeros then come from a server that does not count.
        let has_spoken =
            report.has_spoken || matches!(report.end, Some(Ok(FinalMessage::Text(_) | FinalMessage::Cut(_))));
        let is_nothing = tokens.unwrap_or_default() == Tokens::default();
        if is_nothing && !has_spoken && self.was_turned_away(report) {
            return Usage::call(0, 0, cost.or(Some(0.0)));
        }
        match tokens.filter(|_| !(is_nothing && has_spoken)) {
            Some(tokens) => tokens.priced(cost, price),
            None => {
                let cost = cost.filter(|cost| *cost > 0.0 || tokens.is_none());
                Usage { uncounted_calls: 1, ..Usage::call(0, 0, cost) }
            }
        }
    }

    /// Whether a turn in which the model was not heard ended before any call was served.
    fn was_turned_away(&self, report: &TurnReport) -> bool {
        match &report.end {
            Some(Err(AgentError::Refused(_))) => true,
            // A `command` tells nothing of its work until it responds.
            Some(Err(_)) => self.provider != Provider::Command,
            _ => false,
        }
    }
}

/// The failure of a step that cannot have the conversation of the step `other`.
pub(crate) fn lost(other: &str) -> Failure {
    Failure::new(Code::Setup, format!("the conversation of `{other}` could not be opened, so it cannot be continued"))
        .with_hint("its session may be gone; to do without it, remove `continue` and run `rondo resume --reload`")
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: Price = Price { input: 1e6, cached_input: None, output: 2e6 };

    fn tally(input: u64, output: u64, cost_usd: Option<f64>) -> Tally {
        Tally { tokens: Some(Tokens { input, cached: 0, output }), cost_usd }
    }

    #[test]
    fn session_totals_are_counted_once() {
        let mut conversation = Conversation::new(Provider::Claude);
        let mut next =
            |session_total| conversation.advance(&TurnReport { session_total, ..TurnReport::default() }, None);
        assert_eq!(next(tally(100, 10, Some(1.0))), Usage::call(100, 10, Some(1.0)));
        assert_eq!(next(Tally::default()), Usage { uncounted_calls: 1, ..Usage::call(0, 0, None) });
        assert_eq!(next(tally(250, 30, Some(2.5))), Usage::call(150, 20, Some(1.5)));
        assert_eq!(next(tally(40, 4, Some(0.5))), Usage::call(40, 4, Some(0.5)));
    }

    #[test]
    fn what_a_killed_launch_spent_is_not_counted_again_in_the_next_total() {
        let mut conversation = Conversation::new(Provider::Claude);
        conversation.advance(&TurnReport { spent: tally(100, 10, None), ..TurnReport::default() }, None);
        let report =
            TurnReport { spent: tally(50, 5, None), session_total: tally(150, 15, None), ..TurnReport::default() };
        assert_eq!(conversation.advance(&report, None).tokens(), 55);
    }

    #[test]
    fn a_call_that_was_cut_off_leaves_what_is_known_as_a_lower_bound() {
        let end = Some(Err(AgentError::OutOfBudget));
        for (spent, known) in [(Tally::default(), 0.0), (tally(3, 1, None), 5.0)] {
            let report = TurnReport { spent, end: end.clone(), has_uncounted_call: true, ..TurnReport::default() };
            let usage = Conversation::new(Provider::Codex).advance(&report, Some(PRICE));
            assert_eq!((usage.uncounted_calls, usage.cost_usd(), usage.known_cost_usd), (1, None, known));
        }
    }

    #[test]
    fn zeros_from_a_model_that_spoke_are_no_count() {
        let report = TurnReport { spent: tally(0, 0, Some(0.0)), has_spoken: true, ..TurnReport::default() };
        let usage = Conversation::new(Provider::Codex).advance(&report, Some(PRICE));
        assert_eq!((usage.uncounted_calls, usage.cost_usd()), (1, None));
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

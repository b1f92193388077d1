//! Sorts what a provider said about a failed call: wait, try again, or give up. Every provider's words are read here.

use std::time::Duration;

use jiff::SignedDuration;
use rondo_machine::{Code, Failure, Millis, PauseScope};

/// Limits that the same request will always run into, though they come as an HTTP 429.
const NEVER: [&str; 4] = ["request too large", "reduce the length of the messages", "limit: 0,", "limit: 0\n"];
/// Words that ask for money, whatever reset comes with them.
const PAYMENT_REQUIRED: [&str; 4] =
    ["credits required", "credits are required", "requires usage credits", "extra usage is required"];
/// Words for an empty account or a spend cap, unless they come with a time to try again.
const UNPAID: [&str; 15] = [
    "credit balance",
    "insufficient_quota",
    "insufficient credit",
    "insufficient balance",
    "out of credits",
    "credits are depleted",
    "usage credits",
    "exceeded your current quota",
    "quota exceeded. check your plan",
    "api usage limits",
    "hard limit",
    "spend cap",
    "spending cap",
    "spend limit",
    "spending limit",
];
const OVERLOADED: [&str; 6] = [
    "overloaded",
    "at capacity",
    "no capacity",
    "high demand",
    "503 service unavailable",
    "temporarily limiting requests",
];
const LIMITED: [&str; 5] = ["rate limit", "rate_limit", "usage limit", "too many requests", "daily quota"];
const BAD_KEY: [&str; 6] = [
    "api key not valid",
    "api_key_invalid",
    "valid api key",
    "incorrect api key",
    "invalid x-api-key",
    "api key expired",
];
/// How many characters of a provider's words are kept for a pause.
const WORDS_LENGTH: usize = 400;

/// Why a provider did not serve a call.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// It refused the login, with these words.
    Authentication(String),
    /// A limit that time lifts, or with [`PauseScope::Launch`] an overload.
    Pause { said: String, reset: Option<Reset>, scope: PauseScope },
    /// No wait or retry helps.
    Final(Failure),
}

/// When a provider will take calls again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    At(Millis),
    In(Duration),
    /// Within hours or a day: a usage limit or a daily one that names no time.
    Later,
}

impl Refusal {
    /// Reads an error. `reset` is a time that came beside the words. `None` if it is of no kind that Rondo knows.
    pub fn read(status: Option<u16>, said: &str, reset: Option<Reset>) -> Option<Self> {
        let lower = said.to_lowercase();
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let reset = reset.or_else(|| named_wait(&lower).map(Reset::In));
        // An HTTP 400 says that the request itself is refused, so whatever its words, it is no pause.
        let may_pass = status != Some(400);
        let reset = reset.filter(|_| may_pass);
        if has(&NEVER) {
            let failure = Failure::new(Code::Setup, format!("the account's limits do not allow this request: {said}"));
            let hint = "waiting does not help; send less, choose another model, or have the limit raised";
            Some(Self::Final(failure.with_hint(hint)))
        } else if status == Some(402) || has(&PAYMENT_REQUIRED) || (has(&UNPAID) && reset.is_none()) {
            Some(Self::unpaid(said))
        } else if status == Some(401) || has(&BAD_KEY) {
            Some(Self::Authentication(said.into()))
        } else if !may_pass {
            None
        } else if matches!(status, Some(503 | 529)) || has(&OVERLOADED) {
            Some(Self::pause(said, reset, PauseScope::Launch))
        } else if status == Some(429) || has(&LIMITED) {
            // A subscription's limit covers all its models, unless it names one. An API limits each model by itself.
            let is_shared = lower.contains("usage limit") && !lower.contains("usage limit for ");
            let reset = reset.or(if has(&["usage limit", "daily", "per day"]) { Some(Reset::Later) } else { None });
            Some(Self::pause(said, reset, if is_shared { PauseScope::Account } else { PauseScope::Model }))
        } else {
            None
        }
    }

    /// A pause, with the provider's words on one line.
    pub fn pause(said: &str, reset: Option<Reset>, scope: PauseScope) -> Self {
        let line = said.split_whitespace().collect::<Vec<_>>().join(" ");
        Self::Pause { said: format!("{line:.WORDS_LENGTH$}"), reset, scope }
    }

    /// The account has no credit, or has reached a cap on its spending. No wait brings credit back.
    pub fn unpaid(said: &str) -> Self {
        let message = format!("the provider's account has no credit, or has reached its spend cap: {said}");
        let hint = "add credit, raise the cap or choose another crew, then run `rondo resume`";
        Self::Final(Failure::new(Code::Setup, message).with_hint(hint))
    }
}

/// The wait in words such as "try again in 1.2s", "retry in 6m0s" or "will reset after 2 hours 5 minutes".
fn named_wait(said: &str) -> Option<Duration> {
    let leads = ["try again in ", "retry in ", "retry after ", "reset after ", "resets in "];
    let (_, rest) = leads.iter().find_map(|lead| said.split_once(lead))?;
    let words: Vec<_> = rest.split_whitespace().take(6).collect();
    let read = |count: usize| {
        let text = words[..count].join(" ");
        text.trim_end_matches(|c: char| c.is_ascii_punctuation()).parse::<SignedDuration>().ok()
    };
    (1..=words.len()).rev().find_map(read)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_429_that_waiting_cannot_cure_is_final_and_keeps_its_words() {
        for said in [
            "Request too large for gpt-5.5 on tokens per min (TPM): Limit 30000, Requested 51000. Try again in 1s.",
            "Usage credits required for 1M context",
            "You exceeded your current quota, please check your plan and billing details.",
            "You have reached your specified API usage limits. You will regain access on 2030-01-01.",
            "You have reached your specified workspace API usage limits.",
            "Your project has exceeded its monthly spending cap.",
            "Quota exceeded for metric: free_tier_requests, limit: 0, model: pro. Please retry in 3s.",
        ] {
            let refusal = Refusal::read(Some(429), said, None);
            assert!(matches!(&refusal, Some(Refusal::Final(failure)) if failure.message.contains(said)), "{refusal:?}");
        }
    }

    #[test]
    fn a_pause_has_the_named_length_and_covers_only_what_it_concerns() {
        for (status, said, ms, scope) in [
            (
                None,
                "Rate limit reached for gpt-5.5. Please try again in 1.2s. Visit the site.",
                Some(1200),
                PauseScope::Model,
            ),
            (Some(429), "Slow down (try again in 6m0s)", Some(360_000), PauseScope::Model),
            (Some(429), "You exceeded your current quota. Please retry in 250ms.", Some(250), PauseScope::Model),
            (
                None,
                "You've hit your usage limit. Try again in 2 hours 5 minutes.",
                Some(7_500_000),
                PauseScope::Account,
            ),
            (Some(429), "Server is temporarily limiting requests (not your usage limit)", None, PauseScope::Launch),
            (Some(529), "Busy", None, PauseScope::Launch),
            (None, "Selected model is at capacity.", None, PauseScope::Launch),
        ] {
            let reset = ms.map(|ms| Reset::In(Duration::from_millis(ms)));
            assert_eq!(Refusal::read(status, said, None), Some(Refusal::Pause { said: said.into(), reset, scope }));
        }
        for said in ["You've hit your usage limit for Spark.", "Daily quota reached"] {
            assert_eq!(
                Refusal::read(None, said, None),
                Some(Refusal::pause(said, Some(Reset::Later), PauseScope::Model))
            );
        }
    }

    #[test]
    fn a_bad_request_is_never_a_pause() {
        for said in ["Unknown model", "Over the usage limit. Try again in 1s.", "No field `rate_limit`", "Overloaded"] {
            assert_eq!(Refusal::read(Some(400), said, None), None);
        }
    }
}

//! Continuing a human activity with a decision, so that repeating the request is safe.

use rondo_machine::{LineComment, StepRecord};
use rondo_runtime::runs::answers::{self, Repeatable};
use rondo_runtime::runs::{self, Decided, Decision, Verdict};
use rondo_runtime::{Caller, Error, ErrorCode, ErrorKind, Result, Run, Workspace};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{SUBMIT_DECISION, coded, find, get_in};

const TOKEN_CONFLICT: ErrorCode = ErrorCode::ActivityRunTokenConflict;
const INVALID_TRANSITION: ErrorCode = ErrorCode::ActivityRunInvalidTransition;
const MAX_KEY_CHARS: usize = 255;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Continue {
    pub continuation_token: String,
    /// A repeat with the same token and key gets the first reply.
    #[schema(min_length = 1, max_length = 255)]
    pub idempotency_key: String,
    pub result: HumanResult,
    /// Checked if it is given.
    pub pipeline_run_id: Option<String>,
    /// Only null: there are no leases.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub lease_token: (),
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HumanResult {
    #[schema(example = "submit_human_decision")]
    pub action: String,
    /// May be left out beside `answers` or `text`.
    pub decision: Option<HumanDecision>,
    #[schema(max_length = 4000)]
    pub comment: Option<String>,
    /// On the change of an approval.
    #[serde(default)]
    #[schema(max_items = 100)]
    pub line_comments: Vec<LineComment>,
    /// For a quiz, by question id.
    #[schema(value_type = Option<Object>)]
    pub answers: Option<Value>,
    /// For an agent's question: the answer.
    #[schema(min_length = 1, max_length = 4000)]
    pub text: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HumanDecision {
    Approved,
    Rejected,
    /// Counts as a rejection.
    Cancelled,
}

/// The continuation token of a question. It grants nothing, and only ties a decision to the question that was shown.
pub(super) fn token_for(run: &Run, record: &StepRecord, question: u64) -> String {
    format!("{}.{}.{question}", run.id, record.serial)
}

/// Decides the question that the request's token names. Gives the [`super::ActivityRun`] as it was right after the
/// decision, also to a repeat. The run goes on by itself.
pub fn decide(caller: &Caller, workspace: &Workspace, activity: &str, id: &str, request: Continue) -> Result<Value> {
    let Continue { continuation_token, idempotency_key, result, pipeline_run_id, lease_token: () } = request;
    if !(1..=MAX_KEY_CHARS).contains(&idempotency_key.chars().count()) {
        return Err(Error::field("idempotency_key", format!("it has 1 to {MAX_KEY_CHARS} characters")));
    }
    let (run, record) = find(caller, workspace, activity, id)?;
    if pipeline_run_id.is_some_and(|given| given != run.id) {
        return Err(Error::refused(format!("this activity run belongs to run {}", run.id)).coded(INVALID_TRANSITION));
    }
    let question = continuation_token.rsplit('.').next().and_then(|number| number.parse().ok());
    let question = match question {
        Some(number) if token_for(&run, &record, number) == continuation_token => number,
        _ => return Err(stale_token()),
    };
    let reply = answers::decide_once(
        caller,
        &run,
        Repeatable { serial: record.serial, question, idempotency_key: &idempotency_key },
        || decide_and_detach(caller, &run, &result.into_decision(question)?),
        || Ok(json!(get_in(caller, &runs::get(caller, &run.id)?, id)?)),
    )?;
    reply.ok_or_else(stale_token)
}

fn stale_token() -> Error {
    Error::refused("the continuation token is not the current one")
        .with_hint("get the activity run again: it may have been decided, or asked anew")
        .coded(TOKEN_CONFLICT)
}

/// Hands the decision to the run, and lets the run go on whether or not the decision still holds.
fn decide_and_detach(caller: &Caller, run: &Run, decision: &Decision) -> Result<()> {
    match runs::decide(caller, run, decision) {
        Ok(Decided::Accepted(handle)) => {
            handle.detach()?;
            Ok(())
        }
        Ok(Decided::Outdated(handle)) => {
            handle.detach()?;
            Err(Error::refused("the files changed after the question was asked, so it is being asked again")
                .with_hint("get the activity run for the new diff and token")
                .coded(TOKEN_CONFLICT)
                .detail("reason", "files_changed"))
        }
        // Another decision got there first.
        Err(error) if error.kind == ErrorKind::Refused => Err(error.coded(TOKEN_CONFLICT)),
        Err(error) => Err(coded(error)),
    }
}

impl HumanResult {
    fn into_decision(self, question: u64) -> Result<Decision> {
        if self.action != SUBMIT_DECISION {
            return Err(Error::refused(format!("the next action is `{SUBMIT_DECISION}`")).coded(INVALID_TRANSITION));
        }
        let verdict = match (self.decision, self.answers, self.text) {
            (Some(HumanDecision::Rejected | HumanDecision::Cancelled), ..) => Verdict::Reject,
            (_, Some(_), Some(_)) => return Err(Error::field("result.text", "it does not go with `answers`")),
            (_, Some(answers), None) => Verdict::Answer(answers),
            (_, None, Some(text)) => Verdict::Text(text),
            (Some(HumanDecision::Approved), None, None) => Verdict::Approve,
            (None, None, None) => {
                return Err(Error::field("result.decision", "it is `approved`, `rejected` or `cancelled`"));
            }
        };
        Ok(Decision {
            step: None,
            question: Some(question),
            verdict,
            comment: self.comment,
            line_comments: self.line_comments,
        })
    }
}

//! Continuing a human activity with a decision, so that repeating the request is safe.

use rondo_machine::{Ending, Event, StepRecord};
use rondo_store::Receipt;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{SUBMIT_DECISION, coded};
use crate::access::Token;
use crate::{Decided, Decision, Error, ErrorKind, Result, Run, Runtime, Verdict, Workspace};

const TOKEN_CONFLICT: &str = "activity_run_token_conflict";
const INVALID_TRANSITION: &str = "activity_run_invalid_transition";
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
    /// May be left out beside `answers`.
    pub decision: Option<HumanDecision>,
    #[schema(max_length = 4000)]
    pub comment: Option<String>,
    /// For a quiz, by question id.
    #[schema(value_type = Option<Object>)]
    pub answers: Option<Value>,
}

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HumanDecision {
    Approved,
    Rejected,
    /// Counts as a rejection.
    Cancelled,
}

/// It grants nothing. It only ties a decision to the question that was shown.
pub(super) fn token_for(run: &Run, record: &StepRecord, question: u64) -> String {
    format!("{}.{}.{question}", run.id, record.serial)
}

impl Runtime {
    /// Gives the [`super::ActivityRun`] as it was right after the decision. The run goes on by itself.
    pub fn continue_activity_run(
        &self,
        (workspace, token): (&Workspace, &Token),
        activity: &str,
        id: &str,
        request: Continue,
    ) -> Result<Value> {
        let Continue { continuation_token, idempotency_key, result, pipeline_run_id, .. } = request;
        if !(1..=MAX_KEY_CHARS).contains(&idempotency_key.chars().count()) {
            return Err(Error::field("idempotency_key", format!("it has 1 to {MAX_KEY_CHARS} characters")));
        }
        // Two people may choose the same key, and neither's request is a repeat of the other's.
        let idempotency_key = format!("{}\n{idempotency_key}", token.user);
        let (run, record) = self.find_activity_run(workspace, token, activity, id)?;
        if pipeline_run_id.is_some_and(|given| given != run.id) {
            return Err(
                Error::refused(format!("this activity run belongs to run {}", run.id)).coded(INVALID_TRANSITION)
            );
        }
        let stale = || {
            let error = Error::refused("the continuation token is not the current one").coded(TOKEN_CONFLICT);
            error.with_hint("get the activity run again: it may have been decided, or asked anew")
        };
        let question = continuation_token.rsplit('.').next().and_then(|number| number.parse().ok());
        let question =
            question.filter(|number| token_for(&run, &record, *number) == continuation_token).ok_or_else(stale)?;

        // A repeat that overtakes the first request waits for its reply. Runs share a few locks.
        let _turn = self.home.wait_for_turn(&format!("continue {:.1}", run.id))?;
        let receipt = self.store.receipt(run.key, question)?.filter(|it| it.idempotency_key == idempotency_key);
        let mut receipt = match receipt {
            Some(Receipt { reply: Some(reply), .. }) => return Ok(reply),
            Some(receipt) if self.was_decided_by(&run, question, &token.user)? => receipt,
            _ if self.open_question(&run, &mut self.step_record(&run, id)?)? != Some(question) => return Err(stale()),
            _ => {
                let decision = result.into_decision(question, token)?;
                let receipt = Receipt { idempotency_key, reply: None };
                // Written first, so that a repeat after a crash is known for one.
                self.store.set_receipt(run.key, question, Some(&receipt))?;
                if let Err(error) = self.pass_on(&run, &decision) {
                    if error.kind != ErrorKind::Internal {
                        self.store.set_receipt(run.key, question, None)?;
                    }
                    return Err(error);
                }
                receipt
            }
        };
        let reply = json!(self.activity_run_in(&self.run(&run.id)?, id)?);
        receipt.reply = Some(reply.clone());
        self.store.set_receipt(run.key, question, Some(&receipt))?;
        Ok(reply)
    }

    fn pass_on(&self, run: &Run, decision: &Decision) -> Result<()> {
        let lost_race =
            |error: Error| if error.kind == ErrorKind::Refused { error.coded(TOKEN_CONFLICT) } else { coded(error) };
        match self.decide(run, decision).map_err(lost_race)? {
            Decided::Accepted(handle) => handle.detach().map(drop),
            Decided::Outdated(handle) => {
                handle.detach()?;
                Err(Error::refused("the files changed after the question was asked, so it is being asked again")
                    .with_hint("get the activity run for the new diff and token")
                    .coded(TOKEN_CONFLICT)
                    .detail("reason", "files_changed"))
            }
        }
    }

    fn was_decided_by(&self, run: &Run, question: u64, user: &str) -> Result<bool> {
        let Some(Event::Decided { ending, .. }) = self.store.answer_to(run.key, question)? else { return Ok(false) };
        Ok(self.decision_in(&ending)?["decided_by"] == user)
    }

    /// The output that a decision gives its step.
    pub(crate) fn decision_in(&self, ending: &Ending) -> Result<Value> {
        self.load(match ending {
            Ending::Done(output) => Some(output),
            Ending::Failed { output, .. } => output.as_ref(),
            _ => None,
        })
    }
}

impl HumanResult {
    fn into_decision(self, question: u64, token: &Token) -> Result<Decision> {
        if self.action != SUBMIT_DECISION {
            return Err(Error::refused(format!("the next action is `{SUBMIT_DECISION}`")).coded(INVALID_TRANSITION));
        }
        let verdict = match (self.decision, self.answers) {
            (Some(HumanDecision::Rejected | HumanDecision::Cancelled), _) => Verdict::Reject,
            (_, Some(answers)) => Verdict::Answer(answers),
            (Some(HumanDecision::Approved), None) => Verdict::Approve,
            (None, None) => return Err(Error::field("result.decision", "it is `approved`, `rejected` or `cancelled`")),
        };
        Ok(Decision { step: None, question: Some(question), verdict, comment: self.comment, by: token.user.clone() })
    }
}

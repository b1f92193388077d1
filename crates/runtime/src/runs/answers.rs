//! What became of a step's questions, and deciding one so that the request can be repeated safely.

use rondo_machine::{Ending, Event, Fault, HumanDecision, Payload, StepPath, StepRecord, StepStatus, Wait};
use rondo_store::Receipt;
use serde_json::Value;

use crate::access::Role;
use crate::{Caller, ErrorKind, Result, Run};

/// A request to decide one question, which its sender may repeat.
#[derive(Debug, Clone, Copy)]
pub struct Repeatable<'a> {
    /// The serial number of the step that asks.
    pub serial: u64,
    pub question: u64,
    /// The same in every repeat.
    pub idempotency_key: &'a str,
}

/// The number of the question that a step waits on. If that has an answer which the engine has yet to take, `record`
/// is changed to show the answer instead.
pub fn open_question(caller: &Caller, run: &Run, record: &mut StepRecord) -> Result<Option<u64>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let Some(Wait::Person { question, .. }) = record.wait else { return Ok(None) };
    (record.status, record.output, record.error) = match caller.runtime.store.answer_to(run.key, question)? {
        None => return Ok(Some(question)),
        // A delivery that is approved has its own work still to do.
        Some(Event::Decided { ending: Ending::Done(output), .. }) if record.kind.is_human() => {
            (StepStatus::Completed, Some(output), None)
        }
        Some(Event::Decided { ending: Ending::Failed { error, output }, .. }) => {
            (StepStatus::Failed, output, Some(Fault { path: record.path.clone(), failure: error }.into()))
        }
        Some(_) => (StepStatus::InProgress, None, None),
    };
    record.finished_at = if record.status.has_ended() { Some(caller.runtime.now()) } else { None };
    Ok(None)
}

/// How many of a step's questions have been decided or have lapsed.
pub fn questions_closed(caller: &Caller, run: &Run, step: &StepPath) -> Result<u32> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.questions_closed(run.key, step.as_str())?)
}

/// The stored [`HumanDecision`] in the ending of an [`Event::Decided`].
pub fn decision_in(ending: &Ending) -> Option<&Payload> {
    match ending {
        Ending::Done(output) => Some(output),
        Ending::Failed { output, .. } => output.as_ref(),
        _ => None,
    }
}

/// Calls `decide` and then `reply`, and keeps the reply, which is all that a repeat of the request gets.
/// Gives `None`, and calls neither, if the request is no repeat and its question is not open.
pub fn decide_once(
    caller: &Caller,
    run: &Run,
    request: Repeatable,
    decide: impl FnOnce() -> Result<()>,
    reply: impl FnOnce() -> Result<Value>,
) -> Result<Option<Value>> {
    caller.check(Role::Approver, &run.workspace)?;
    let (store, question) = (&caller.runtime.store, request.question);
    // Two people may choose the same key, and neither's request is a repeat of the other's.
    let idempotency_key = format!("{}\n{}", caller.name(), request.idempotency_key);
    // A repeat that overtakes the first request waits for its reply. Runs share a few locks.
    let _lock = caller.runtime.home.lock(&format!("continue {:.1}", run.id))?;

    let earlier = store.receipt(run.key, question)?.filter(|receipt| receipt.idempotency_key == idempotency_key);
    let is_decided = match earlier {
        Some(Receipt { reply: Some(reply), .. }) => return Ok(Some(reply)),
        Some(_) => was_decided_by(caller, run, question)?,
        None => false,
    };
    let mut receipt = Receipt { idempotency_key, reply: None };
    if !is_decided {
        let Some(mut record) = store.step(run.key, request.serial)? else { return Ok(None) };
        if open_question(caller, run, &mut record)? != Some(question) {
            return Ok(None);
        }
        // Written first, so that a repeat after a crash is known for one.
        store.set_receipt(run.key, question, Some(&receipt))?;
        if let Err(error) = decide() {
            // After an internal error the decision may have been taken all the same.
            if error.kind != ErrorKind::Internal {
                store.set_receipt(run.key, question, None)?;
            }
            return Err(error);
        }
    }
    receipt.reply = Some(reply()?);
    store.set_receipt(run.key, question, Some(&receipt))?;
    Ok(receipt.reply)
}

/// Whether it was the caller who decided the question.
fn was_decided_by(caller: &Caller, run: &Run, question: u64) -> Result<bool> {
    let runtime = &caller.runtime;
    let Some(Event::Decided { ending, .. }) = runtime.store.answer_to(run.key, question)? else { return Ok(false) };
    let decision: Option<HumanDecision> = runtime.load(decision_in(&ending))?;
    Ok(decision.is_some_and(|decision| decision.decided_by == caller.name()))
}

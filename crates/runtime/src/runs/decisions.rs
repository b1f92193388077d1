//! Who decided what in a run, and what came of a decision.

use jiff::Timestamp;
use rondo_machine::{Code, DecisionKind, Entry, Event, HumanDecision, StepPath, StepStatus, Wait};
use rondo_store::StepFilter;

use super::answers::decision_in;
use super::{Decided, Decision, Verdict, decide};
use crate::access::Role;
use crate::{Caller, Error, ErrorCode, ErrorKind, Result, Run, RunStatus, timestamp};

/// A decision that a person has given.
#[derive(Debug, Clone)]
pub struct PastDecision {
    pub step: StepPath,
    pub question: u64,
    pub at: Timestamp,
    pub decision: HumanDecision,
}

/// What a decision did.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    Approved,
    Rejected,
    QuizPassed,
    /// With the share of right answers.
    QuizFailed(f64),
    AgentAnswered,
    HostsAllowed,
    HostsRefused,
    /// It was not taken, and the question is asked again.
    FilesChanged,
    /// It came after the step's timeout.
    TooLate,
}

/// The decisions on the run's own questions, oldest first, without those that came too late.
pub fn decisions(caller: &Caller, run: &Run) -> Result<Vec<PastDecision>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let mut all = Vec::new();
    for Entry { at, event } in runtime.store.answers(run.key)? {
        if let Event::Decided { path, question, ending } = event
            && let Some(decision) = runtime.load(decision_in(&ending))?
        {
            all.push(PastDecision { step: path, question, at: timestamp(at), decision });
        }
    }
    if !all.is_empty() {
        let mut late = runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Failed))?;
        late.retain(|it| it.kind.is_human() && it.error.as_ref().is_some_and(|it| it.failure.code == Code::Timeout));
        for record in late {
            let is_last = |past: &PastDecision| record.launches.last().is_none_or(|launch| launch.id < past.question);
            all.retain(|past| past.step != record.path || !is_last(past));
        }
    }
    Ok(all)
}

/// Decides the question with this `number`, lets the run go on in the background, and tells what that did.
pub fn decide_in_background(caller: &Caller, run: &Run, number: u64, decision: Decision) -> Result<Effect> {
    caller.check(Role::Approver, &run.workspace)?;
    let is_asked = |wait: &Wait| matches!(wait, Wait::Person { question, .. } if *question == number);
    let Some(Wait::Person { until, hosts, .. }) = caller.runtime.waits(run)?.into_iter().find(is_asked) else {
        return Err(closed(caller, run, number)?);
    };
    let decision = Decision { question: Some(number), ..decision };
    match decide(caller, run, &decision) {
        Ok(Decided::Accepted(handle)) => drop(handle.detach()?),
        Ok(Decided::Outdated(handle)) => return handle.detach().map(|_| Effect::FilesChanged),
        Err(error)
            if error.kind == ErrorKind::Refused && caller.runtime.store.answer_to(run.key, number)?.is_some() =>
        {
            return Err(closed(caller, run, number)?);
        }
        Err(error) => return Err(error),
    }
    let taken = decisions(caller, run)?.into_iter().find(|past| past.question == number);
    let Some(taken) = taken.filter(|taken| until.is_none_or(|until| taken.at < timestamp(until))) else {
        return Ok(Effect::TooLate);
    };
    let is_approved = taken.decision.decision == DecisionKind::Approved;
    Ok(match decision.verdict {
        _ if !hosts.is_empty() && is_approved => Effect::HostsAllowed,
        _ if !hosts.is_empty() => Effect::HostsRefused,
        Verdict::Text(_) => Effect::AgentAnswered,
        Verdict::Reject => Effect::Rejected,
        _ if !is_approved => Effect::QuizFailed(taken.decision.score.unwrap_or(0.0)),
        Verdict::Answer(_) => Effect::QuizPassed,
        Verdict::Approve => Effect::Approved,
    })
}

/// The refusal of a decision on a question that is not open, which says what became of that.
fn closed(caller: &Caller, run: &Run, number: u64) -> Result<Error> {
    let why = match decisions(caller, run)?.into_iter().find(|past| past.question == number) {
        Some(PastDecision { decision, .. }) => {
            let way = if decision.decision == DecisionKind::Approved { "approved" } else { "rejected" };
            format!("this was already {way} by {}", decision.decided_by)
        }
        None if run.status == RunStatus::Cancelled => "the run is cancelled".into(),
        None if run.status.has_ended() => format!("the run has {}", run.status.name()),
        None => "this question was withdrawn, or asked anew".into(),
    };
    Ok(Error::refused(format!("{why}, so your decision was not taken")).coded(ErrorCode::VersionConflict))
}

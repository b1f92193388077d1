//! Watches a turn while it goes on: writes its transcript, and pauses the agent for the budget or for a person.

use std::time::Duration;

use rondo_machine::Usage;
use rondo_sandbox::process::Flow;

use super::Listens;
use super::invocation::Invocation;
use crate::report::{AgentError, TurnReport};
use crate::transcript::Event;

/// How long a program has to exit after its last word.
const GRACE: Duration = Duration::from_secs(10);

/// What has been done about a report so far.
#[derive(Default)]
pub struct Monitor {
    has_saved_session: bool,
    had_ended: bool,
    /// The usage that the transcript last told of.
    told: Usage,
    /// How many model calls had begun when the share was found used up.
    calls_at_limit: Option<u64>,
}

impl Monitor {
    /// Acts on what is new in `report`, and says what is to become of the program.
    pub fn look(&mut self, invocation: &Invocation, report: &mut TurnReport) -> Flow {
        if !self.has_saved_session && report.session.is_some() {
            self.has_saved_session = true;
            invocation.save_session(report);
        }
        // First, so that a message stands in the transcript before what the model has made of it.
        invocation.mailbox.follow(report);
        for event in report.events.drain(..) {
            invocation.runner.record(event);
        }
        let usage = invocation.conversation.usage_of(report, invocation.crew().price);
        if usage != self.told && (usage.input_tokens > 0 || usage.output_tokens > 0) {
            self.told = usage;
            invocation.runner.record(Event::usage(usage));
        }
        if report.end.is_none() {
            let time_ms = invocation.runner.share().time_ms;
            if time_ms.is_some_and(|ms| invocation.began.elapsed() >= Duration::from_millis(ms)) {
                report.has_uncounted_call |= report.awaits_model();
                report.abort(AgentError::OutOfBudget);
            } else if self.has_outspent_share(invocation, report, usage) {
                report.has_uncounted_call |= !report.asking_subagents.is_empty();
                report.abort(AgentError::OutOfBudget);
            } else if is_wanted_by_person(invocation, report) {
                report.has_uncounted_call |= !report.asking_subagents.is_empty();
                report.abort(AgentError::Interrupted);
            }
        }
        let can_report = super::driver(invocation.crew().provider).reports_when_interrupted;
        let had_ended = std::mem::replace(&mut self.had_ended, report.end.is_some());
        match &report.end {
            Some(Err(AgentError::OutOfBudget)) if report.is_hopeless && report.owes_usage => Flow::Continue,
            Some(Err(AgentError::OutOfBudget | AgentError::Interrupted)) if report.is_hopeless && can_report => {
                Flow::Interrupt(GRACE)
            }
            Some(_) if report.is_hopeless => Flow::EndAfter(Duration::ZERO),
            Some(_) => Flow::EndAfter(GRACE),
            None if had_ended || report.is_working() => Flow::Busy,
            None => Flow::Continue,
        }
    }

    /// Whether the agent has used its share and is going on. A call that is under way is let through: it is paid for,
    /// and may give the answer.
    fn has_outspent_share(&mut self, invocation: &Invocation, report: &TurnReport, usage: Usage) -> bool {
        if report.calls == 0 || !invocation.runner.share().is_used_up(usage) {
            return false;
        }
        let calls_at_limit = *self.calls_at_limit.get_or_insert(report.calls);
        !report.is_mid_call && (report.is_working() || report.calls > calls_at_limit)
    }
}

/// Whether the agent is to be interrupted now, so that a person can have their say. A call to the model is let through.
fn is_wanted_by_person(invocation: &Invocation, report: &TurnReport) -> bool {
    let listens = super::driver(invocation.crew().provider).listens;
    let waits_for_tool = report.session.is_some() && report.is_working() && !report.is_mid_call;
    if !waits_for_tool && listens != Listens::AfterRestart {
        return false;
    }
    // A program that counts a call only once its tools have ended would leave this one uncounted, and so a budget
    // that cannot be kept, under which no interface is opened.
    let share = invocation.runner.share();
    let may_pause = super::driver(invocation.crew().provider).counts_live || !share.limits_spending();
    (may_pause && invocation.runner.mail().must_pause)
        || (listens != Listens::WhileRunning && invocation.mailbox.has_new())
}

//! One turn of an agent: runs its program, and makes an answer of how that ended.

use std::path::{Path, PathBuf};

use rondo_machine::{Code, Facts, Failure, Reason, Usage};
use rondo_spec::config::Crew;

use crate::answer::{Answer, FinalMessage};
use crate::conversation::Conversation;
use crate::envelope::Envelope;
use crate::provider::{self, Driver, Invocation};
use crate::report::AgentError;
use crate::runner::Runner;

/// How long to wait when a provider is out of quota and does not say until when.
const QUOTA_WAIT_MS: i64 = 5 * 60 * 1000;
/// How long to wait when the reset that a provider names has passed. Codex names only the minute.
const OVERDUE_WAIT_MS: i64 = 10 * 1000;

/// A crew's program, found and fit to run.
pub struct AgentProgram<'a> {
    crew: &'a Crew,
    path: PathBuf,
    driver: &'static Driver,
}

impl<'a> AgentProgram<'a> {
    /// Finds the program of `crew` from `folder`. Fails if the crew asks for something that its provider cannot honour.
    pub fn find(crew: &'a Crew, folder: &Path) -> Result<Self, Failure> {
        provider::check(crew)?;
        Ok(Self { crew, path: provider::locate_from(crew, folder)?, driver: provider::driver(crew.provider) })
    }

    /// Where it keeps its login and sessions, which it must be able to write.
    pub fn state_paths(&self) -> Vec<PathBuf> {
        self.driver.state_paths(self.crew)
    }

    /// Whether it can hold an agent to its access by itself.
    pub fn has_permission_modes(&self) -> bool {
        self.driver.has_permission_modes
    }

    /// Runs one turn of `conversation`, or of a new one if its session is gone. Adds the session and notes to `facts`.
    pub fn take_turn(
        &self,
        envelope: &Envelope,
        runner: &dyn Runner,
        conversation: Conversation,
        facts: &mut Facts,
    ) -> Result<EndedTurn, Failure> {
        let mut invocation = Invocation { envelope, program: &self.path, runner, conversation };
        let mut report = (self.driver.run)(&invocation)?;
        if invocation.conversation.session.is_some() && report.never_began() {
            facts.notes.push("the earlier conversation was gone, so a new one began".into());
            invocation.conversation.forget_session();
            report = (self.driver.run)(&invocation)?;
        }

        let mut conversation = invocation.conversation;
        let usage = conversation.advance(&report, self.crew.price);
        facts.session_id = conversation.session.clone();
        facts.notes.extend(report.notes);
        let end = report.end.unwrap_or_else(|| Err(AgentError::failed("the agent ended without an answer")));
        if let Ok(message) = &end {
            conversation.last_reply = Some(message.text().into_owned());
        }
        Ok(EndedTurn { conversation, usage, end })
    }
}

/// A turn whose program has ended.
pub struct EndedTurn {
    /// What the next turn goes on from.
    pub conversation: Conversation,
    /// What this turn alone consumed.
    pub usage: Usage,
    end: Result<FinalMessage, AgentError>,
}

impl EndedTurn {
    /// The answer to `envelope`, or the reason to take another turn. Fails if another turn would not help.
    pub fn answer(&self, envelope: &Envelope) -> Result<Result<Answer, Reason>, Failure> {
        match self.end.clone() {
            Ok(message) => Ok(message.into_answer(envelope.schema)?.map_err(Reason::Repair)),
            Err(AgentError::Quota { until }) => {
                Ok(Err(Reason::Quota { until: quota_end(until, jiff::Timestamp::now()) }))
            }
            Err(AgentError::Authentication(detail)) => {
                let dispatch = envelope.dispatch;
                let message = format!("crew `{}` is not logged in: {detail}", dispatch.crew_name);
                Err(Failure::new(Code::Authentication, message)
                    .with_hint(provider::driver(dispatch.crew.provider).login))
            }
            Err(AgentError::Failed(failure)) => Err(failure),
        }
    }
}

/// When to try again after a used-up quota. It is always in the future, so that a wrong clock cannot make a step
/// relaunch without pause.
fn quota_end(named: Option<i64>, now: jiff::Timestamp) -> i64 {
    let now = now.as_millisecond();
    match named {
        Some(until) if until > now => until.min(jiff::Timestamp::MAX.as_millisecond()),
        Some(_) => now + OVERDUE_WAIT_MS,
        None => now + QUOTA_WAIT_MS,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_time_is_always_in_the_future() {
        let now = jiff::Timestamp::from_millisecond(1000).unwrap();
        assert_eq!(quota_end(Some(1001), now), 1001);
        assert_eq!(quota_end(Some(1000), now), 1000 + OVERDUE_WAIT_MS);
        assert_eq!(quota_end(None, now), 1000 + QUOTA_WAIT_MS);
    }
}

//! One turn of an agent: runs its program, and makes an answer of how that ended.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rondo_machine::{Code, Facts, Failure, Millis, Pause, PauseScope, Reason, Usage};
use rondo_spec::config::{Crew, Env};

use crate::answer::{Answer, FinalMessage};
use crate::conversation::Conversation;
use crate::envelope::Envelope;
use crate::provider::{self, Driver, Invocation};
use crate::refusal::{Refusal, Reset};
use crate::report::AgentError;
use crate::runner::Runner;
use crate::transcript::Event;

/// How long to wait when a provider is out of quota and does not say until when.
const QUOTA_WAIT_MS: i64 = 5 * 60 * 1000;
/// How long to wait when the reset that a provider names has passed. Codex names only the minute.
const OVERDUE_WAIT_MS: i64 = 10 * 1000;
/// The first wait for an overloaded provider, which doubles each time, and the longest.
const OVERLOAD_WAIT_MS: (i64, i64) = (2 * 1000, 2 * 60 * 1000);
/// How often in a row a provider may put a step off without naming a time or a usage limit. Some CLIs drop the words
/// that would tell a limit which never lifts from one that does.
const MAX_PUT_OFF: u32 = 12;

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
        let mut invocation = Invocation { envelope, program: &self.path, runner, conversation, began: Instant::now() };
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
        match &end {
            Err(AgentError::Refused(Refusal::Pause { said, reset, .. })) => {
                conversation.put_off = if reset.is_none() { conversation.put_off + 1 } else { 0 };
                runner.record(Event::Error { message: said.clone() });
            }
            Err(AgentError::Refused(Refusal::Authentication(said))) => {
                runner.record(Event::Error { message: said.clone() })
            }
            Err(AgentError::Refused(Refusal::Final(failure)) | AgentError::Failed(failure)) => {
                runner.record(Event::Error { message: failure.message.clone() });
            }
            Err(AgentError::OutOfBudget) => facts.notes.push("paused at its share of the budget".into()),
            Ok(_) => conversation.put_off = 0,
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
    /// `env` names the variables that the program was given.
    pub fn answer(&self, envelope: &Envelope, env: &Env) -> Result<Result<Answer, Reason>, Failure> {
        match self.end.clone() {
            Ok(message) => Ok(message.into_answer(envelope.schema)?.map_err(Reason::Repair)),
            Err(AgentError::OutOfBudget) => Ok(Err(Reason::Budget)),
            Err(AgentError::Refused(Refusal::Pause { said, reset, scope })) => {
                let now = jiff::Timestamp::now().as_millisecond();
                Ok(Err(Reason::Quota(pause(said, reset, scope, self.conversation.put_off, now)?)))
            }
            Err(AgentError::Refused(Refusal::Authentication(detail))) => {
                let dispatch = envelope.dispatch;
                let message = format!("crew `{}` is not logged in: {detail}", dispatch.crew_name);
                Err(Failure::new(Code::Authentication, message).with_hint(provider::login_hint(&dispatch.crew, env)))
            }
            Err(AgentError::Refused(Refusal::Final(failure)) | AgentError::Failed(failure)) => Err(failure),
        }
    }
}

/// The wait after a provider has put a step off, `put_off` times in a row without naming a time. It always ends in the
/// future, so that a wrong clock cannot make a step relaunch without pause.
pub(crate) fn pause(
    said: String,
    reset: Option<Reset>,
    scope: PauseScope,
    put_off: u32,
    now: Millis,
) -> Result<Pause, Failure> {
    let until = match (reset, scope) {
        (Some(Reset::At(until)), _) if until > now => until,
        (Some(Reset::At(_)), _) => now + OVERDUE_WAIT_MS,
        (Some(Reset::In(wait)), _) => now.saturating_add(wait.as_millis().max(100).try_into().unwrap_or(i64::MAX)),
        (None, PauseScope::Model | PauseScope::Launch) if put_off > MAX_PUT_OFF => {
            let message = format!("the provider refused the step {put_off} times in a row: {said}");
            return Err(Failure::new(Code::Failed, message)
                .with_hint("look at the account's limits and the provider's status, then run `rondo resume`"));
        }
        (None, PauseScope::Launch) => now + (OVERLOAD_WAIT_MS.0 << put_off.saturating_sub(1)).min(OVERLOAD_WAIT_MS.1),
        (None, _) => now + QUOTA_WAIT_MS,
    };
    let said = Some(said).filter(|said| !said.is_empty());
    Ok(Pause { until: until.min(jiff::Timestamp::MAX.as_millisecond()), said, scope })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(reset: Option<Reset>, scope: PauseScope, put_off: u32) -> Result<i64, String> {
        pause("No.".into(), reset, scope, put_off, 1000).map(|pause| pause.until - 1000).map_err(|it| it.message)
    }

    #[test]
    fn a_reset_time_is_always_in_the_future() {
        assert_eq!(wait(Some(Reset::At(1001)), PauseScope::Account, 0), Ok(1));
        assert_eq!(wait(Some(Reset::At(1000)), PauseScope::Account, 0), Ok(OVERDUE_WAIT_MS));
        assert_eq!(wait(None, PauseScope::Account, 99), Ok(QUOTA_WAIT_MS));
    }

    #[test]
    fn an_overload_backs_off_and_no_unexplained_refusal_goes_on_for_ever() {
        assert_eq!([1, 2, 12].map(|n| wait(None, PauseScope::Launch, n)), [Ok(2000), Ok(4000), Ok(120_000)]);
        for scope in [PauseScope::Launch, PauseScope::Model] {
            assert!(wait(None, scope, 13).unwrap_err().ends_with("13 times in a row: No."));
        }
    }
}

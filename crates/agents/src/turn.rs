//! One turn of an agent: runs its program, and makes an answer of how that ended.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rondo_machine::{Code, Facts, Failure, Millis, Pause, PauseScope, Reason, Usage};
use rondo_spec::config::{Crew, Env};

use crate::answer::{Answer, FinalMessage};
use crate::conversation::{self, Conversation};
use crate::envelope::Envelope;
use crate::mcp_servers::DeclaredServers;
use crate::provider::state::StateFolder;
use crate::provider::{self, ClosedInterface, Driver, Invocation, Mailbox, PersonsTerminal};
use crate::refusal::{Refusal, Reset};
use crate::report::{AgentError, TurnReport};
use crate::runner::Runner;
use crate::transcript::Event;

/// How long to wait when the reset that a provider names has passed. Codex names only the minute.
const OVERDUE_WAIT_MS: i64 = 10 * 1000;
/// For an overloaded provider: a quarter of an hour in all.
const OVERLOAD: Backoff = Backoff { first_ms: 2000, longest_ms: 2 * 60 * 1000, waits: 12 };
/// For a rate limit: two minutes in all, which outlasts a limit by the minute. Codex drops the words that would tell
/// one which never lifts.
const RATE_LIMIT: Backoff = Backoff { first_ms: 2000, longest_ms: 64 * 1000, waits: 6 };
/// For a usage limit or a daily one: a day in all.
const USAGE_LIMIT: Backoff = Backoff { first_ms: 5 * 60 * 1000, longest_ms: 30 * 60 * 1000, waits: 50 };

/// How to wait for a provider that names no time. Each wait is twice the last.
struct Backoff {
    first_ms: i64,
    longest_ms: i64,
    /// After this many in a row, the attempt fails.
    waits: u32,
}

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

    pub fn crew(&self) -> &Crew {
        self.crew
    }

    /// Where the user's own copy of it keeps settings, login and sessions.
    pub fn state_folders(&self) -> Vec<StateFolder> {
        provider::state::folders(self.crew)
    }

    fn invocation<'b>(
        &'b self,
        envelope: &'b Envelope,
        runner: &'b dyn Runner,
        conversation: Conversation,
    ) -> Invocation<'b> {
        let (program, began) = (&self.path, Instant::now());
        let sessions =
            self.driver.session_files.and_then(|name| Some(provider::state_folder(self.crew, runner)?.join(name)));
        let mailbox = Mailbox::new(runner, sessions);
        Invocation { envelope, program, runner, conversation, mailbox, began, servers: Vec::new(), sends_prompt: true }
    }

    /// Fails unless the program starts in `runner` and has a login there. It calls no model. `env` names the variables
    /// that the program is given.
    pub fn check_login(&self, envelope: &Envelope, runner: &dyn Runner, env: &Env) -> Result<(), Failure> {
        let invocation = self.invocation(envelope, runner, Conversation::new(self.crew.provider));
        match provider::check_login(&Invocation { sends_prompt: false, ..invocation }) {
            Ok(())
            | Err(AgentError::OutOfBudget | AgentError::Interrupted | AgentError::Refused(Refusal::Pause { .. })) => {
                Ok(())
            }
            Err(AgentError::Refused(Refusal::Authentication(detail))) => Err(not_logged_in(envelope, env, &detail)),
            Err(AgentError::Refused(Refusal::Final(failure)) | AgentError::Failed(failure)) => Err(failure),
        }
    }

    /// Opens `conversation` in the program's own interface on `terminal`, until the person leaves it.
    pub fn open_interface(
        &self,
        envelope: &Envelope,
        runner: &dyn Runner,
        conversation: Conversation,
        servers: &DeclaredServers,
        terminal: PersonsTerminal,
    ) -> Result<ClosedInterface, Failure> {
        let (Some(interface), Some(session)) = (self.driver.interface, conversation.session.clone()) else {
            return Err(Failure::new(Code::Setup, "the step's agent has no conversation that can be opened"));
        };
        let mut invocation = self.invocation(envelope, runner, conversation);
        invocation.take_servers(servers, &mut Vec::new())?;
        interface(&invocation, &session).run(&invocation, terminal)
    }

    /// Runs one turn of `conversation`, or of a new one if its own session is gone. Adds the session and notes to `facts`.
    pub fn take_turn(
        &self,
        envelope: &Envelope,
        runner: &dyn Runner,
        conversation: Conversation,
        servers: &DeclaredServers,
        facts: &mut Facts,
    ) -> Result<EndedTurn, Failure> {
        let mut invocation = self.invocation(envelope, runner, conversation);
        invocation.take_servers(servers, &mut facts.notes)?;
        let mut report = (self.driver.run)(&invocation)?;
        if invocation.conversation.session.is_some() && report.never_began() {
            if let Some(other) = envelope.continues {
                return Err(conversation::lost(other).with_stderr(reason_for_not_beginning(&report)));
            }
            facts.notes.push("the earlier conversation was gone, so a new one began".into());
            invocation.conversation.forget_session();
            report = (self.driver.run)(&invocation)?;
        }

        invocation.mailbox.close(&report);
        let has_undelivered = invocation.mailbox.has_undelivered();
        let mut conversation = invocation.conversation;
        let usage = conversation.advance(&report, self.crew.price);
        facts.session_id = conversation.session.clone();
        facts.notes.extend(report.notes);
        let end = report.end.unwrap_or_else(|| Err(AgentError::failed("the agent ended without an answer")));
        if let Ok(message) = &end {
            conversation.last_reply = Some(message.text().into_owned());
        }
        if end.is_err() {
            let why = match end {
                Err(AgentError::Interrupted) if has_undelivered => "interrupted for a person's message",
                _ => "cut off: the agent's turn ended first",
            };
            for id in report.open_calls {
                runner.record(Event::ToolResult { id, failed: true, exit_code: None, output: why.into() });
            }
        }
        match &end {
            Err(AgentError::Refused(Refusal::Pause { said, reset, .. })) => {
                let names_time = matches!(reset, Some(Reset::At(_) | Reset::In(_)));
                conversation.put_off = if names_time { 0 } else { conversation.put_off + 1 };
                runner.record(Event::Error { message: said.clone() });
            }
            Err(AgentError::Refused(Refusal::Authentication(said))) => {
                runner.record(Event::Error { message: said.clone() })
            }
            Err(AgentError::Refused(Refusal::Final(failure)) | AgentError::Failed(failure)) => {
                runner.record(Event::Error { message: failure.message.clone() });
            }
            Err(AgentError::OutOfBudget) => facts.notes.push("paused at its share of the budget".into()),
            Err(AgentError::Interrupted) => {}
            Ok(_) => conversation.put_off = 0,
        }
        Ok(EndedTurn { conversation, usage, end, has_undelivered })
    }
}

fn reason_for_not_beginning(report: &TurnReport) -> String {
    match &report.end {
        Some(Err(AgentError::Failed(Failure { message, stderr, .. }))) => {
            format!("{message}\n{}", stderr.as_deref().unwrap_or_default())
        }
        _ => String::new(),
    }
}

/// A turn whose program has ended.
pub struct EndedTurn {
    /// What the next turn goes on from.
    pub conversation: Conversation,
    /// What this turn alone consumed.
    pub usage: Usage,
    end: Result<FinalMessage, AgentError>,
    /// Whether a person's message came that the agent has not had.
    has_undelivered: bool,
}

impl EndedTurn {
    /// Whether the program came to a halt from which it can go on, whatever it said last.
    pub fn can_go_on(&self) -> bool {
        matches!(
            self.end,
            Ok(_) | Err(AgentError::Interrupted | AgentError::OutOfBudget | AgentError::Refused(Refusal::Pause { .. }))
        )
    }

    /// The answer to `envelope`, or the reason to take another turn. Fails if another turn would not help.
    /// `env` names the variables that the program was given.
    pub fn answer(&self, envelope: &Envelope, env: &Env) -> Result<Result<Answer, Reason>, Failure> {
        match self.end.clone() {
            Ok(_) if self.has_undelivered => Ok(Err(Reason::Steered)),
            Err(AgentError::Interrupted) => Ok(Err(Reason::Steered)),
            Ok(message) => Ok(message.into_answer(envelope.schema)?.map_err(Reason::Repair)),
            Err(AgentError::OutOfBudget) => Ok(Err(Reason::Budget)),
            Err(AgentError::Refused(Refusal::Pause { said, reset, scope })) => {
                let now = jiff::Timestamp::now().as_millisecond();
                Ok(Err(Reason::Quota(pause(said, reset, scope, self.conversation.put_off, now)?)))
            }
            Err(AgentError::Refused(Refusal::Authentication(detail))) => Err(not_logged_in(envelope, env, &detail)),
            Err(AgentError::Refused(Refusal::Final(failure)) | AgentError::Failed(failure)) => Err(failure),
        }
    }
}

fn not_logged_in(Envelope { dispatch, .. }: &Envelope, env: &Env, detail: &str) -> Failure {
    let message = format!("crew `{}` is not logged in: {detail}", dispatch.crew_name);
    Failure::new(Code::Authentication, message).with_hint(provider::login_hint(&dispatch.crew, env))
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
        (Some(Reset::Later), _) | (None, PauseScope::Account) => now + USAGE_LIMIT.wait_ms(put_off, &said)?,
        (None, PauseScope::Model) => now + RATE_LIMIT.wait_ms(put_off, &said)?,
        (None, PauseScope::Launch) => now + OVERLOAD.wait_ms(put_off, &said)?,
    };
    let said = Some(said).filter(|said| !said.is_empty());
    Ok(Pause { until: until.min(jiff::Timestamp::MAX.as_millisecond()), said, scope })
}

impl Backoff {
    /// The wait after `put_off` refusals in a row, of which the last had the words `said`.
    fn wait_ms(&self, put_off: u32, said: &str) -> Result<i64, Failure> {
        if put_off > self.waits {
            let message = format!("the provider refused the step {put_off} times in a row: {said}");
            let hint = "the request may be larger than the account's limits allow; look at those and at the \
                        provider's status, then run `rondo resume`";
            return Err(Failure::new(Code::Failed, message).with_hint(hint));
        }
        let factor = 2_i64.saturating_pow(put_off.saturating_sub(1));
        Ok(self.first_ms.saturating_mul(factor).min(self.longest_ms))
    }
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
    }

    #[test]
    fn a_refusal_that_names_no_time_backs_off_and_never_goes_on_for_ever() {
        for (reset, scope, first_ms, minutes_in_all) in [
            (None, PauseScope::Model, 2000, 2),
            (None, PauseScope::Launch, 2000, 14),
            (None, PauseScope::Account, 300_000, 1445),
            (Some(Reset::Later), PauseScope::Model, 300_000, 1445),
        ] {
            let waits: Vec<_> = (1..1000).map_while(|n| wait(reset, scope, n).ok()).collect();
            assert_eq!((waits[0], waits[1]), (first_ms, 2 * first_ms));
            assert_eq!(waits.iter().sum::<i64>() / 60_000, minutes_in_all);
            assert!(wait(reset, scope, 1000).unwrap_err().ends_with("times in a row: No."));
        }
    }
}

//! What one run of an agent's program came to, in terms common to all providers.

use rondo_machine::{Code, Failure, Millis};
use rondo_sandbox::process::{End, Finished};
use serde::{Deserialize, Serialize};

use crate::answer::FinalMessage;

/// What is known of a turn from the events of its program.
#[derive(Debug, Default)]
pub struct TurnReport {
    /// The provider's id for the session.
    pub session: Option<String>,
    /// How the turn ended. Unset while the agent is still at work.
    pub end: Option<Result<FinalMessage, AgentError>>,
    /// Set when the program should be ended at once, rather than left to exit.
    pub is_hopeless: bool,
    /// What this run consumed.
    pub spent: Tally,
    /// What the whole session has consumed. Where it is known, it is preferred to `spent`.
    pub session_total: Tally,
    /// Lines for people, until they are shown.
    pub activity: Vec<String>,
    /// Remarks for the attempt's facts.
    pub notes: Vec<String>,
}

/// Why a turn brought no final message.
#[derive(Debug, Clone, PartialEq)]
pub enum AgentError {
    /// The provider refused the login, with these words.
    Authentication(String),
    /// The quota is used up, until this time if the provider named one.
    Quota { until: Option<Millis> },
    /// Anything else.
    Failed(Failure),
}

/// Tokens and cost, as far as a provider reports them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
}

/// How many tokens a model read and wrote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl TurnReport {
    /// Ends the turn with `error`. The first error is kept, since what follows is usually its consequence.
    pub fn fail(&mut self, error: AgentError) {
        if !matches!(self.end, Some(Err(_))) {
            self.end = Some(Err(error));
        }
    }

    /// Fails a program that would otherwise carry on.
    pub fn abort(&mut self, error: AgentError) {
        self.fail(error);
        self.is_hopeless = true;
    }

    /// Whether the program gave up before it opened a session, for no reason that Rondo can name.
    pub fn never_began(&self) -> bool {
        self.session.is_none()
            && matches!(&self.end, Some(Err(AgentError::Failed(failure))) if failure.code == Code::Failed)
    }

    /// Weighs what the program said against how it ended. Success takes both an answer and a clean end.
    pub fn settle(&mut self, name: &str, finished: &Result<Finished, Failure>) {
        let finished = match finished {
            Ok(finished) => finished,
            Err(failure) => return self.end = Some(Err(AgentError::Failed(failure.clone()))),
        };
        let stderr = finished.stderr.tail();
        let was_ended = matches!(finished.end, End::Stopped | End::TimedOut | End::Idle);
        self.end = Some(match (self.end.take(), finished.failure(name)) {
            (Some(Err(AgentError::Failed(said))), _) if !was_ended => Err(AgentError::Failed(said.with_stderr(stderr))),
            (Some(Err(error)), _) if !was_ended => Err(error),
            (_, Some(failure)) => Err(AgentError::Failed(failure)),
            (Some(end), None) => end,
            (None, None) => {
                let failure = Failure::new(Code::Failed, format!("`{name}` ended without an answer"));
                Err(AgentError::Failed(failure.with_stderr(stderr)))
            }
        });
    }
}

impl AgentError {
    /// An error with no remedy that Rondo knows.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(Code::Failed, message))
    }

    /// The account has no credit. No wait brings credit back, so this is no pause.
    pub fn unpaid(detail: &str) -> Self {
        let failure = Failure::new(Code::Setup, format!("the provider's account has no credit: {detail}"));
        Self::Failed(failure.with_hint("add credit or choose another crew, then run `rondo resume`"))
    }

    /// The agent could not reach the MCP server.
    pub fn no_tools(detail: &str) -> Self {
        Self::failed(format!("the agent could not reach Rondo's tools: {detail}"))
    }

    /// The agent refused the prompt for its length.
    pub fn too_long(detail: &str) -> Self {
        let failure = Failure::new(Code::InvalidInput, format!("the prompt is more than the agent accepts: {detail}"));
        Self::Failed(failure.with_hint("write large data to a file, and give the step its path"))
    }
}

impl Tokens {
    /// The sum of two counts.
    pub fn plus(self, other: Self) -> Self {
        Self { input: self.input.saturating_add(other.input), output: self.output.saturating_add(other.output) }
    }
}

//! What one run of an agent's program came to, in terms common to all providers.

use rondo_machine::{Code, Failure, Millis};
use serde::{Deserialize, Serialize};

use super::answer::Reply;
use crate::process::{End, Finished};

#[derive(Debug, Default)]
pub struct Report {
    pub session: Option<String>,
    /// Unset while the agent is still at work.
    pub end: Option<Result<Reply, Fault>>,
    /// Set when the program should be ended at once, rather than left to exit.
    pub is_hopeless: bool,
    /// What this run consumed.
    pub spent: Tally,
    /// What the whole session has consumed. Where it is known, it is preferred to `spent`.
    pub session_total: Tally,
    /// Lines for people, until they are shown.
    pub activity: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    Authentication(String),
    Quota { until: Option<Millis> },
    Failed(Failure),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Report {
    /// Keeps the first fault, since what follows is usually its consequence.
    pub fn fail(&mut self, fault: Fault) {
        if !matches!(self.end, Some(Err(_))) {
            self.end = Some(Err(fault));
        }
    }

    /// Fails a program that would otherwise carry on.
    pub fn abort(&mut self, fault: Fault) {
        self.fail(fault);
        self.is_hopeless = true;
    }

    /// Whether the program gave up before it opened a session, for no reason that Rondo can name.
    pub fn never_began(&self) -> bool {
        self.session.is_none() && matches!(&self.end, Some(Err(Fault::Failed(failure))) if failure.code == Code::Failed)
    }

    /// Weighs what the program said against how it ended. Success takes both an answer and a clean end.
    pub fn settle(&mut self, name: &str, finished: &Result<Finished, Failure>) {
        let finished = match finished {
            Ok(finished) => finished,
            Err(failure) => return self.end = Some(Err(Fault::Failed(failure.clone()))),
        };
        let stderr = finished.stderr.tail();
        let was_ended = matches!(finished.end, End::Stopped | End::TimedOut | End::Idle);
        self.end = Some(match (self.end.take(), finished.failure(name)) {
            (Some(Err(Fault::Failed(said))), _) if !was_ended => Err(Fault::Failed(said.with_stderr(stderr))),
            (Some(Err(fault)), _) if !was_ended => Err(fault),
            (_, Some(failure)) => Err(Fault::Failed(failure)),
            (Some(end), None) => end,
            (None, None) => {
                let failure = Failure::new(Code::Failed, format!("`{name}` ended without an answer"));
                Err(Fault::Failed(failure.with_stderr(stderr)))
            }
        });
    }
}

impl Fault {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(Code::Failed, message))
    }

    /// No wait brings credit back, so this is no pause.
    pub fn unpaid(detail: &str) -> Self {
        let failure = Failure::new(Code::Setup, format!("the provider's account has no credit: {detail}"));
        Self::Failed(failure.with_hint("add credit or choose another crew, then run `rondo resume`"))
    }

    pub fn no_tools(detail: &str) -> Self {
        Self::failed(format!("the agent could not reach Rondo's tools: {detail}"))
    }

    pub fn too_long(detail: &str) -> Self {
        let failure = Failure::new(Code::InvalidInput, format!("the prompt is more than the agent accepts: {detail}"));
        Self::Failed(failure.with_hint("write large data to a file, and give the step its path"))
    }
}

impl Tokens {
    pub fn plus(self, other: Self) -> Self {
        Self { input: self.input.saturating_add(other.input), output: self.output.saturating_add(other.output) }
    }
}

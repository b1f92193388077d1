//! What one run of an agent's program came to, in terms common to all providers.

use std::collections::BTreeSet;

use rondo_machine::{Code, Failure, Usage};
use rondo_sandbox::process::{End, Finished};
use rondo_spec::config::Price;
use serde::{Deserialize, Serialize};

use crate::answer::FinalMessage;
use crate::refusal::Refusal;
use crate::transcript::Event;

/// How many remarks a turn makes at most. The transcript has every denial.
const MOST_NOTES: usize = 20;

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
    /// What the whole session has consumed. Where both are known, the higher count holds.
    pub session_total: Tally,
    /// How many calls to the model are known. It is only compared with itself.
    pub calls: u64,
    /// Set while the latest of them has yet to say how much it wrote.
    pub is_mid_call: bool,
    /// The subagents that wait for the model, by the ids of the tool calls that started them.
    pub asking_subagents: BTreeSet<String>,
    /// Set when a call was cut off or counted only in part, so that the tokens and the cost are lower bounds.
    pub has_uncounted_call: bool,
    /// The ids of the tool calls that have not ended.
    pub open_calls: BTreeSet<String>,
    /// Those of them that are calls of Rondo's `proc.spawn`.
    pub open_spawns: BTreeSet<String>,
    /// Whether the agent has left commands or subagents running, and will come back to them.
    pub has_background_work: bool,
    /// Whether it has spent something that it tells only if it is asked before it ends.
    pub owes_usage: bool,
    /// Whether the model has been heard from, so that something was spent.
    pub has_spoken: bool,
    /// Events for the transcript, until they are written.
    pub events: Vec<Event>,
    /// Remarks for the attempt's facts.
    pub notes: Vec<String>,
}

/// Why a turn brought no final message.
#[derive(Debug, Clone, PartialEq)]
pub enum AgentError {
    /// The provider did not serve a call.
    Refused(Refusal),
    /// The agent was paused at its share of the budget.
    OutOfBudget,
    /// The agent was interrupted for a person.
    Interrupted,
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
    /// The part of `input` that came from the cache.
    #[serde(default)]
    pub cached: u64,
    pub output: u64,
}

/// What `proc.spawn` gives. To the agent's CLI the call has succeeded, however the program ended.
#[derive(Deserialize)]
struct Spawned {
    success: bool,
    exit_code: Option<i64>,
    stdout: String,
    stderr: String,
    timed_out: bool,
}

impl TurnReport {
    /// Takes note of an event, and keeps it for the transcript.
    pub fn add(&mut self, mut event: Event) {
        match &mut event {
            Event::Message { text } | Event::Reasoning { text } if text.is_empty() => return,
            Event::Message { .. } | Event::Reasoning { .. } => self.has_spoken = true,
            Event::ToolCall { id, name, .. } => {
                self.has_spoken = true;
                self.open_calls.insert(id.clone());
                // Each CLI adds the server's name in its own way.
                if name.contains("proc_spawn") {
                    self.open_spawns.insert(id.clone());
                }
            }
            Event::ToolResult { id, failed, exit_code, output } => {
                self.open_calls.remove(id.as_str());
                if self.open_spawns.remove(id.as_str())
                    && let Ok(spawned) = serde_json::from_str::<Spawned>(output)
                {
                    (*failed, *exit_code) = (!spawned.success, spawned.exit_code);
                    let timeout = if spawned.timed_out { "It timed out." } else { "" };
                    let parts = [spawned.stdout.trim_end(), spawned.stderr.trim_end(), timeout];
                    *output = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
                }
            }
            Event::Denial { reason } => self.note(reason.clone()),
            _ => {}
        }
        self.events.push(event);
    }

    /// Adds a remark for the attempt's facts, unless it is there already or there are many.
    pub fn note(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether a call to the model is under way, as it is whenever an agent that has begun waits for no tool.
    pub fn awaits_model(&self) -> bool {
        self.is_mid_call || !self.asking_subagents.is_empty() || (self.session.is_some() && !self.is_working())
    }

    /// Whether the agent waits for a tool, so that it may be silent for long.
    pub fn is_working(&self) -> bool {
        self.has_background_work || !self.open_calls.is_empty()
    }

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

    /// What such a program printed on stderr.
    pub fn said_instead_of_beginning(&self) -> Option<&str> {
        match &self.end {
            Some(Err(AgentError::Failed(failure))) if self.never_began() => failure.stderr.as_deref(),
            _ => None,
        }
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

    /// The provider refused the login, with these words.
    pub fn unauthenticated(said: impl Into<String>) -> Self {
        Self::Refused(Refusal::Authentication(said.into()))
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
        self.combine(other, u64::saturating_add)
    }

    /// The higher of two counts of the same calls.
    pub fn most(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }

    /// What a total has gained since it was `before`. One that is lower has started again from zero.
    pub fn since(self, before: Self) -> Self {
        if self.input < before.input { self } else { self.combine(before, u64::saturating_sub) }
    }

    /// The usage of a call or launch with these tokens. `price` gives the cost where the provider did not.
    pub fn priced(self, cost_usd: Option<f64>, price: Option<Price>) -> Usage {
        let cached = self.cached.min(self.input);
        let cost = cost_usd.or(price.map(|price| price.cost_usd(self.input, cached, self.output)));
        let is_overpriced = cost_usd.is_none() && cached > 0 && price.is_some_and(|price| price.cached_input.is_none());
        Usage {
            cached_input_tokens: cached,
            overpriced_calls: is_overpriced.into(),
            ..Usage::call(self.input, self.output, cost)
        }
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            input: with(self.input, other.input),
            cached: with(self.cached, other.cached),
            output: with(self.output, other.output),
        }
    }
}

//! How a launch ended.

use rondo_spec::config::HostName;
use serde::{Deserialize, Serialize};

use crate::{AgentQuestion, CheckpointRef, Evidence, FolderChange, Millis, Payload, Usage};

/// How a launch ended, and what it spent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// What this launch alone spent, also when it continued a conversation.
    #[serde(default, skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<Facts>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<CheckpointRef>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<Box<FolderChange>>,
    /// The agent's conversation as it ended, if [`crate::Launch::keeps_conversation`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Payload>,
    /// What it found out about the files, or did with them, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done(Payload),
    /// A reviewer's turn, or a loop activity's check, is done.
    Reviewed {
        approved: bool,
        output: Payload,
    },
    Failed {
        error: Failure,
        output: Option<Payload>,
    },
    /// Not over: the machine launches it again and spends no retry.
    Again(Continuation),
    /// Not over: a person must approve these files first. It holds a [`crate::FilesToApprove`].
    Ask(Payload),
    /// Not over: a command failed after it was refused these hosts. Once a person has decided on them, either way, the
    /// launch is made again and spends no retry.
    AskHosts(Vec<HostName>),
    /// Not over: the step waits, and holds no process meanwhile.
    Wait(Awaited),
}

/// What a step waits for after its launch has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// That this long passes. The step then completes with `output`.
    Time { ms: u64, output: Payload },
    /// An event from outside with this key. The step completes with it.
    Event { key: String },
    /// That a child run, which is waiting itself, moves on. The step is then launched again, with `memo`.
    Child { run: String, needs_person: bool, wakes_at: Option<Millis>, memo: Payload },
    /// That something outside changes, which an event with this key tells of. The step is then launched again with `memo`
    /// to look for itself, and also after `again_in_ms` without an event. `about` reads on from "waiting for".
    News { key: String, about: String, again_in_ms: Option<u64>, memo: Payload },
}

/// Why, and from where, a conversation goes on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Continuation {
    pub reason: Reason,
    /// The executor's own record of the conversation. Unset: start afresh.
    pub conversation: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The reply was unusable for this reason. The machine allows two of these.
    Repair(String),
    /// The model asked for more files. The executor bounds how often.
    MoreContext,
    /// The provider takes no calls for now.
    Quota(Pause),
    /// The launch used up its share of the budget.
    Budget,
    /// The step process died without a result, as in a reboot.
    CutOff,
    /// Some of what the agent wrote cannot be committed, as this tells it. The executor does so once.
    LeftOut(String),
    /// A person has approved what the launch before asked about. The conversation is that question's files.
    Approved,
    /// What the launch before waited for has moved on. The conversation is that launch's memo.
    Woken,
    /// The step goes on in a conversation that was kept for it, as `continue` says, with this message if it has one.
    FollowUp(String),
    /// A person's message came, which the agent could not take while it ran.
    Steered,
    /// The agent has asked a person this. It goes on once they have answered.
    Asked(AgentQuestion),
    /// A person took over the conversation. It goes on once they have left.
    Attached,
    /// The launch is no turn of the agent: it opens the conversation for the person who holds this attachment. The agent
    /// goes on afterwards, for the reason `then`.
    Opened { attachment: String, then: Box<Reason> },
    /// A person has edited a copy of the files that they were asked about. The conversation is their [`crate::Edit`].
    Edited,
}

/// A provider's refusal that time will cure.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub until: Millis,
    /// The provider's own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
    #[serde(default, skip_serializing_if = "PauseScope::is_account")]
    pub scope: PauseScope,
}

/// Which launches a [`Pause`] holds back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseScope {
    /// All on the same account.
    #[default]
    Account,
    /// Those on the same account and model.
    Model,
    /// Only the one that was refused, as by an overloaded server.
    Launch,
}

impl Pause {
    /// A pause of the whole account, for no stated reason.
    pub fn until(until: Millis) -> Self {
        Self { until, said: None, scope: PauseScope::Account }
    }
}

impl PauseScope {
    fn is_account(&self) -> bool {
        *self == Self::Account
    }
}

/// Why some work did not succeed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The end of the program's stderr.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The work ran and did not succeed.
    Failed,
    Timeout,
    IdleTimeout,
    InvalidOutput,
    /// A loop used all its passes, rounds or tokens.
    Exhausted,
    /// The machine itself failed it: a full disk, say.
    Io,
    Conflict,
    /// A change cannot land until its files are mended.
    SentBack,
    /// A change that was mended conflicts anew, because another has landed meanwhile.
    Overtaken,
    /// The base fails the check without the change.
    RedBase,
    Expression,
    InvalidInput,
    /// A program, crew, model or setting is missing or wrong.
    Setup,
    Authentication,
    Policy,
    /// A person said no.
    Rejected,
    Cancelled,
}

/// Facts about an agent or model call, which stay out of the step's output.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Facts {
    pub crew: Option<String>,
    /// The crew whose step this one took, because that one's quota was used up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_for: Option<String>,
    /// The provider, or a loop's harness.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The effective tool list.
    pub tools: Vec<String>,
    pub notes: Vec<String>,
    /// What held the agent to its folder: `bubblewrap`, `landlock`, `provider` or `none`.
    pub confinement: Option<String>,
    pub session_id: Option<String>,
}

impl Code {
    /// Whether trying again could end differently.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Failed
                | Self::Timeout
                | Self::IdleTimeout
                | Self::InvalidOutput
                | Self::Exhausted
                | Self::Io
                | Self::Conflict
        )
    }
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, stderr: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn with_stderr(self, stderr: impl Into<String>) -> Self {
        Self { stderr: Some(stderr.into()).filter(|text| !text.trim().is_empty()), ..self }
    }

    pub fn cancelled() -> Self {
        Self::new(Code::Cancelled, "cancelled")
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(Code::Io, error.to_string())
    }
}

impl From<Failure> for Ending {
    fn from(error: Failure) -> Self {
        Self::Failed { error, output: None }
    }
}

impl<T: Into<Ending>> From<T> for Outcome {
    fn from(ending: T) -> Self {
        Self {
            ending: ending.into(),
            usage: Usage::default(),
            facts: None,
            checkpoint: None,
            folder: None,
            conversation: None,
            evidence: Vec::new(),
        }
    }
}

/// Refuses what cannot be the key or the id of an event from outside. The reason reads on from its name.
pub fn check_event_key(key: &str) -> Result<(), &'static str> {
    if key.is_empty() || key.len() > 200 || key.contains(char::is_control) {
        return Err("must be from 1 to 200 bytes, with no control character");
    }
    Ok(())
}

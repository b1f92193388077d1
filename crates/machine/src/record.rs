//! What readers are told about a step.

use std::sync::Arc;

use rondo_spec::config::HostName;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Step};

use crate::{
    AgentQuestion, CheckpointRef, Code, Evidence, Facts, Failure, MessageRecord, Millis, PartKind, Payload, Reason,
    StepPath, Usage,
};

/// The latest state of one instance of a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct StepRecord {
    /// Orders the steps of a run by when each first started.
    pub serial: u64,
    pub path: StepPath,
    pub kind: StepKind,
    /// Which part of a loop activity it is. Set exactly when `kind` is [`StepKind::Turn`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<PartKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity_id: Option<String>,
    pub status: StepStatus,
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Payload>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Payload>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<Fault>>,
    /// What it spent, with the steps inside it.
    #[serde(default, skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    pub started_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Millis>,
    /// For how much of its time nothing in the run was at work: it was waiting, suspended, failed or without an engine.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub idle_ms: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launches: Vec<LaunchRecord>,
    /// What people have told its agent, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<MessageRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tally: Option<Tally>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Agent,
    Action,
    LoopActivity,
    Approval,
    Quiz,
    Parallel,
    FanOut,
    Loop,
    /// A `steps` body.
    Sequence,
    /// A part of a loop activity: a turn, or a step of its bookkeeping.
    Turn,
    /// The making of the run's worktree, or the making or removal of an isolated step's.
    Worktree,
    /// The keeping of an isolated step's change on its branch.
    Change,
    /// The merging of such changes into the enclosing folder.
    Merge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepStatus {
    Pending,
    InProgress,
    Waiting,
    /// Never stored: how a step in progress reads when its run has no engine.
    Interrupted,
    Completed,
    Failed,
    Skipped,
    Cancelled,
}

/// One launch of a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub id: u64,
    pub attempt: u32,
    pub started_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Millis>,
    /// Why it continued an earlier launch, such as a repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Box<Facts>>,
    #[serde(default, skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<CheckpointRef>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    /// The worker that took it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What a worker must have to take it, for as long as none has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<String>,
}

/// What a step is waiting for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// A person's decision. `files` holds a [`crate::FilesToApprove`] for an approval.
    Person {
        question: u64,
        #[serde(rename = "survey")]
        files: Option<Payload>,
        until: Option<Millis>,
        /// The hosts to allow or refuse, if that is the question.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        hosts: Vec<HostName>,
        /// What the step's agent asks, if the question is its own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asked: Option<AgentQuestion>,
    },
    /// That a person leaves its agent's conversation.
    Attached {
        by: String,
    },
    /// More budget. It names the limit that was reached.
    Budget(String),
    Quota {
        until: Millis,
        /// The provider's own words.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        said: Option<String>,
        /// Whether the provider is busy, and no limit of the account is reached.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_overload: bool,
    },
    Retry {
        until: Millis,
    },
    /// A worker. It names what the worker must have.
    Worker(String),
    /// The end of a sleep.
    Time {
        until: Millis,
    },
    /// An event from outside. The step times out at `until`.
    Event {
        key: String,
        until: Option<Millis>,
        /// What it is waiting for, in words, if it is Rondo that watches for it and brings the event.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        about: Option<String>,
        /// When the step looks for itself, if no event has come.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wakes_at: Option<Millis>,
    },
    /// A child run that is waiting itself, and has something to do at `wakes_at`.
    Child {
        run: String,
        needs_person: bool,
        wakes_at: Option<Millis>,
    },
}

impl Wait {
    /// Whether only a person's decision, or more budget, ends it.
    pub fn needs_person(&self) -> bool {
        matches!(self, Self::Person { .. } | Self::Budget(_) | Self::Child { needs_person: true, .. })
    }
}

/// How far a block has come, in branches, items, passes or rounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Tally {
    pub done: u32,
    /// Those that were cancelled are neither done nor failed.
    pub failed: u32,
    pub total: u32,
}

/// A failure and the step where it began.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub path: StepPath,
    pub failure: Failure,
}

/// How a step or run ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepResult {
    Completed(Payload),
    Skipped,
    /// Cancellation is a failure with [`Code::Cancelled`].
    Failed {
        fault: Arc<Fault>,
        output: Option<Payload>,
    },
}

fn is_zero(ms: &u64) -> bool {
    *ms == 0
}

impl StepRecord {
    /// Which part of a loop activity it is, if it is one.
    pub fn part(&self) -> Option<PartKind> {
        self.part
    }

    /// What its latest launch found out about the files.
    pub fn evidence(&self) -> &[Evidence] {
        self.launches.last().map_or(&[], |launch| &launch.evidence)
    }

    /// Whether it reads as failed only because its check did. To its job it has completed.
    pub fn is_failed_check(&self) -> bool {
        self.status == StepStatus::Failed
            && self.launches.last().is_some_and(|launch| launch.error.is_none())
            && Evidence::last_check(self.evidence()).is_some_and(|check| check.failure.is_some())
    }
}

impl Serialize for StepRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Reads a stored record. One of format 1 may lack `part`, which its path then tells.
impl<'de> Deserialize<'de> for StepRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut record = Self::deserialize(deserializer)?;
        if record.part.is_none() {
            record.part = PartKind::of(record.kind, &record.path);
        }
        Ok(record)
    }
}

impl PartKind {
    /// The part that a step of this kind and path is, if it is one. This alone reads what [`crate::Part::name`] wrote.
    pub fn of(kind: StepKind, path: &StepPath) -> Option<Self> {
        if kind != StepKind::Turn {
            return None;
        }
        path.name().split('-').next()?.parse().ok()
    }
}

impl StepResult {
    pub(crate) fn failed(path: &StepPath, failure: Failure) -> Self {
        Self::Failed { fault: Arc::new(Fault { path: path.clone(), failure }), output: None }
    }

    pub fn status(&self) -> StepStatus {
        match self {
            Self::Completed(_) => StepStatus::Completed,
            Self::Skipped => StepStatus::Skipped,
            Self::Failed { fault, .. } if fault.failure.code == Code::Cancelled => StepStatus::Cancelled,
            Self::Failed { .. } => StepStatus::Failed,
        }
    }

    pub fn output(&self) -> Option<&Payload> {
        match self {
            Self::Completed(output) => Some(output),
            Self::Skipped => None,
            Self::Failed { output, .. } => output.as_ref(),
        }
    }

    pub fn fault(&self) -> Option<&Arc<Fault>> {
        match self {
            Self::Failed { fault, .. } => Some(fault),
            _ => None,
        }
    }
}

impl From<Arc<Fault>> for StepResult {
    fn from(fault: Arc<Fault>) -> Self {
        Self::Failed { fault, output: None }
    }
}

impl StepStatus {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Skipped | Self::Cancelled)
    }
}

impl StepKind {
    pub fn of_step(job: &FrozenJob, step: &Step) -> Self {
        match &step.body {
            Body::Call(call) => job.activity(&call.target).map_or(Self::Action, |found| Self::of_activity(found)),
            Body::Parallel(_) => Self::Parallel,
            Body::FanOut(_) => Self::FanOut,
            Body::Loop(_) => Self::Loop,
            Body::Sequence(_) => Self::Sequence,
        }
    }

    /// Whether a person carries it out.
    pub fn is_human(self) -> bool {
        matches!(self, Self::Approval | Self::Quiz)
    }

    pub fn of_activity(activity: &Activity) -> Self {
        match activity.kind {
            Kind::Agent(_) => Self::Agent,
            Kind::Action(_) => Self::Action,
            Kind::Loop(_) => Self::LoopActivity,
            Kind::Approval => Self::Approval,
            Kind::Quiz(_) => Self::Quiz,
        }
    }
}

//! What the journal holds.

use std::sync::Arc;

use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Budget;
use serde::{Deserialize, Serialize};

use crate::{Attachment, Ending, Facts, Failure, Message, Millis, Outcome, Payload, SharedBudget, StepPath};

/// An event and when it happened.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub at: Millis,
    pub event: Event,
}

/// Something that happened to a run. The run's state follows from these alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Started {
        input: Payload,
    },
    /// The answer to [`crate::Command::Evaluate`]. Replay takes it as it stands.
    Evaluated {
        path: StepPath,
        value: Evaluation,
    },
    /// No worker has taken a launch yet. `needs` says in words what one must have.
    Unplaced {
        path: StepPath,
        launch: u64,
        needs: String,
    },
    /// A worker took a launch.
    Placed {
        path: StepPath,
        launch: u64,
        host: String,
    },
    /// A launch was given its crew and tools.
    Dispatched {
        path: StepPath,
        launch: u64,
        facts: Box<Facts>,
    },
    /// A launch was not started, because its provider's account is out of quota.
    Deferred {
        path: StepPath,
        launch: u64,
        until: Millis,
        /// What the provider said when it refused another launch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        said: Option<String>,
    },
    Finished {
        path: StepPath,
        launch: u64,
        outcome: Outcome,
    },
    /// The time of a [`crate::Command::Wake`] has come.
    Woke {
        path: StepPath,
    },
    Decided {
        path: StepPath,
        question: u64,
        ending: Ending,
    },
    /// The files changed after a person was asked about them, or are to be changed by their [`crate::Edit`].
    Outdated {
        path: StepPath,
        question: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        edit: Option<Payload>,
    },
    /// A person's message is queued for a step's agent. `attempt` is the one that they saw under way.
    Steered {
        path: StepPath,
        attempt: u32,
        message: Message,
    },
    /// The message with this id is in the agent's conversation.
    Delivered {
        path: StepPath,
        id: String,
    },
    /// A person wants to take over an agent's conversation. The step pauses until they have left it.
    Attached {
        path: StepPath,
        attachment: Attachment,
    },
    /// The person with the attachment of this id no longer wants it.
    Detached {
        path: StepPath,
        id: String,
    },
    /// An event from outside, for a `wait_for_event` step that waits now or will. One with the `key` and `id` of an
    /// earlier one is a repeat.
    Signalled {
        key: String,
        id: String,
        /// What that step gives.
        output: Payload,
    },
    /// A child run that a step waits for is no longer as that step left it.
    ChildMoved {
        run: String,
    },
    /// A child run has completed since its result was taken. Templates read `output` in place of that result.
    Revised {
        run: String,
        output: Payload,
    },
    /// The engine was suspended for this long just now. That counts against no timeout.
    Suspended {
        ms: u64,
    },
    CancelRequested,
    /// An engine took up the run after another died. The gap counts against no timeout.
    Recovered,
    /// A failed or cancelled run goes on with what did not finish.
    Resumed,
    Reloaded {
        job: Arc<FrozenJob>,
    },
    BudgetSet {
        budget: Budget,
        /// Whether a call of unknown cost or tokens is accepted only if `budget` sets that limit. Without this, as in
        /// the journals of the first release, any new limit accepts it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        accepts_by_limit: bool,
    },
    /// A person wants the steps that wait for a provider tried now.
    PausesLifted,
    /// Runs above or below this one have spent, or been given more.
    Shared(SharedBudget),
    /// An item of a fan-out starts out of turn, so that a fork can keep it although an item before it runs again.
    StartedEarly {
        path: StepPath,
    },
    /// The events before this one are kept from the run `origin`, which paid for them.
    Forked {
        origin: String,
        /// For how long kept branches went on beside the fork's first step. That counts against no timeout.
        overlap_ms: u64,
    },
}

/// The value of a condition, template, list or retry delay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evaluation {
    Holds(bool),
    Value(Payload),
    Items { list: Payload, count: u32 },
    DelayMs(u64),
    Message(String),
    Failed(Failure),
}

impl Event {
    /// The format of stored events, and the version of what they mean.
    pub const FORMAT: u32 = 1;

    /// The name that it has in the journal.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// The step that it is about; `None` if it is about the run as a whole.
    pub fn path(&self) -> Option<&StepPath> {
        match self {
            Self::Evaluated { path, .. }
            | Self::Unplaced { path, .. }
            | Self::Placed { path, .. }
            | Self::Dispatched { path, .. }
            | Self::Deferred { path, .. }
            | Self::Finished { path, .. }
            | Self::Woke { path }
            | Self::Steered { path, .. }
            | Self::Delivered { path, .. }
            | Self::Attached { path, .. }
            | Self::Detached { path, .. }
            | Self::StartedEarly { path }
            | Self::Decided { path, .. }
            | Self::Outdated { path, .. } => Some(path),
            Self::Started { .. }
            | Self::Signalled { .. }
            | Self::ChildMoved { .. }
            | Self::Revised { .. }
            | Self::Suspended { .. }
            | Self::CancelRequested
            | Self::Recovered
            | Self::Resumed
            | Self::Reloaded { .. }
            | Self::BudgetSet { .. }
            | Self::Forked { .. }
            | Self::PausesLifted
            | Self::Shared(_) => None,
        }
    }

    /// The number of the launch or question that it is about.
    pub(crate) fn number(&self) -> Option<u64> {
        match self {
            Self::Unplaced { launch, .. }
            | Self::Placed { launch, .. }
            | Self::Dispatched { launch, .. }
            | Self::Deferred { launch, .. }
            | Self::Finished { launch, .. } => Some(*launch),
            Self::Decided { question, .. } | Self::Outdated { question, .. } => Some(*question),
            _ => None,
        }
    }
}

//! One piece of work that the machine asks an executor for.

use std::sync::Arc;

use rondo_spec::activity::Activity;
use rondo_spec::frozen::Cast;
use serde::{Deserialize, Serialize};

use crate::{Chore, Continuation, Heard, Mail, Part, Payload, Reason, Rejection, StepCheck, StepPath, Worktree};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Its number, which is unique in the run. A restarted engine asks for the same launch again.
    pub id: u64,
    pub path: StepPath,
    /// The step's attempt, from one. Continuations of an attempt share its number.
    pub attempt: u32,
    /// The step's input. For a part of a loop activity, that activity's input.
    pub input: Payload,
    /// The time left to the step and to those around it.
    pub timeout_ms: Option<u64>,
    pub continuation: Option<Continuation>,
    pub work: Work,
    /// The worktree that the nearest step before it made, in its own sequence or one around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Box<Worktree>>,
    /// Whether a later step or pass goes on in its agent's conversation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_conversation: bool,
    /// The other step in whose conversation its agent must go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
    #[serde(default, skip_serializing_if = "Mail::is_empty")]
    pub mail: Mail,
    /// For an agent: what people have told the run's agents in other conversations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub heard: Vec<Heard>,
    /// For a delivery: the checks that the steps before it have run last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<StepCheck>,
    /// For a merge or a push: the files that must not go out as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejections: Vec<Rejection>,
    /// Whether its step has sent the change back, so that the files are no longer as the job's steps left them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_repair: bool,
    /// Whether a negative verdict fails it, since its job does not act on that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub must_pass: bool,
    /// Whether its step has a `default_input`, so that each value of its input is meant for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_input: bool,
    /// The names of the variables that its step alone gets. A recovery has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

impl Launch {
    /// A first attempt at `work`, which inherits nothing from other steps.
    pub fn new(id: u64, path: StepPath, work: Work, input: Payload) -> Self {
        Self {
            id,
            path,
            attempt: 1,
            input,
            timeout_ms: None,
            continuation: None,
            work,
            worktree: None,
            keeps_conversation: false,
            continues: None,
            mail: Mail::default(),
            heard: Vec::new(),
            checks: Vec::new(),
            rejections: Vec::new(),
            follows_repair: false,
            must_pass: false,
            has_own_input: false,
            secrets: Vec::new(),
        }
    }

    /// The name of the action that it runs, if it runs one.
    pub fn action_name(&self) -> Option<&str> {
        match &self.work {
            Work::Activity(activity) => activity.action_name(),
            _ => None,
        }
    }

    /// The id of the attachment for which it opens its agent's conversation, if it does that in place of a turn.
    pub fn attachment(&self) -> Option<&str> {
        match &self.continuation.as_ref()?.reason {
            Reason::Opened { attachment, .. } => Some(attachment),
            _ => None,
        }
    }
}

/// What a launch does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// An agent or an action.
    Activity(Arc<Activity>),
    Loop(LoopWork),
    /// Record the files that a person is about to be asked about. Gives a [`crate::FilesToApprove`].
    #[serde(rename = "survey")]
    RecordFiles,
    /// Make the run's own worktree.
    Worktree,
    /// See to the worktree or the change of a step with `isolation: worktree`.
    Chore(Arc<Chore>),
}

impl Work {
    /// Whether it calls a model, and so spends from the budget.
    pub fn calls_model(&self) -> bool {
        match self {
            Self::Activity(activity) => matches!(activity.kind, rondo_spec::activity::Kind::Agent(_)),
            Self::Loop(work) => work.part.agent().is_some(),
            Self::RecordFiles | Self::Worktree | Self::Chore(_) => false,
        }
    }
}

/// One part of a loop activity, with what came before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopWork {
    /// The step that runs the loop activity.
    pub step: StepPath,
    pub activity: Arc<Activity>,
    pub cast: Arc<Cast>,
    pub part: Part,
    /// The output of [`Part::Begin`].
    pub begun: Option<Payload>,
    /// What every round so far produced. The last is the current one.
    pub rounds: Vec<Round>,
    /// What is left of `max_tokens`.
    pub tokens_left: Option<u64>,
}

/// The outputs of one round's parts. Proposals and reviews are in the cast's order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub proposals: Vec<Payload>,
    pub plan: Option<Payload>,
    pub applied: Option<Payload>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<Payload>,
    pub reviews: Vec<Payload>,
}

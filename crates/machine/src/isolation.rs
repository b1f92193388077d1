//! The launches that Rondo adds around a step with `isolation: worktree`.

use serde::{Deserialize, Serialize};

use crate::{Payload, StepKind, StepPath};

/// A worktree that the instances of one isolated step use in turn, so that it is set up once.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    /// The id of the step.
    pub step: String,
    pub number: u32,
}

/// One such launch. Its payloads are the outputs of earlier ones, which the machine passes on unread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Record the enclosing folder's files, for the step or for all branches or items of the block to start from.
    Start,
    /// Have the lane hold those files or, if the step has failed before, the change that it left.
    Enter { lane: Lane, start: Payload, kept: Option<Payload> },
    /// Commit what the step wrote to its branch. Its output is the step's `change`.
    Keep { start: Payload },
    /// Bring these changes into the enclosing folder, in order.
    Merge { changes: Vec<Payload>, takes_repairs: bool },
    /// Remove a lane that no step needs any more.
    Remove { lane: Lane },
}

impl Chore {
    pub const START: &str = "@start";
    pub const KEEP: &str = "@change";
    pub const MERGE: &str = "@merge";
    pub const REMOVE: &str = "@remove";

    /// The last segment of its path.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Start => Self::START,
            Self::Enter { .. } => StepPath::WORKTREE,
            Self::Keep { .. } => Self::KEEP,
            Self::Merge { .. } => Self::MERGE,
            Self::Remove { .. } => Self::REMOVE,
        }
    }

    pub fn kind(&self) -> StepKind {
        match self {
            Self::Start | Self::Enter { .. } | Self::Remove { .. } => StepKind::Worktree,
            Self::Keep { .. } => StepKind::Change,
            Self::Merge { .. } => StepKind::Merge,
        }
    }

    /// The lane that it makes or removes. The others work in the folder that they inherit.
    pub fn lane(&self) -> Option<&Lane> {
        match self {
            Self::Enter { lane, .. } | Self::Remove { lane } => Some(lane),
            Self::Start | Self::Keep { .. } | Self::Merge { .. } => None,
        }
    }

    /// Whether it looks after work that is done. Neither a timeout nor `cancel_rest` cuts such a chore short.
    pub(crate) fn comes_after_work(&self) -> bool {
        matches!(self, Self::Keep { .. } | Self::Merge { .. } | Self::Remove { .. })
    }
}

//! The parts that a loop activity consists of, and their names in a path.

use serde::{Deserialize, Serialize};

/// A turn of a loop activity, or a step of its bookkeeping. Turns name their agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Note the state of the folder, and refuse one that is not fit to work in.
    Begin,
    /// One agent's proposal at a round table.
    Propose(String),
    /// The generator's or aggregator's plan.
    Write(String),
    /// Write the plan's changes to the files.
    Apply,
    /// Run `[workflow] check` on the change. If it runs, it ends as [`crate::Ending::Reviewed`].
    Check,
    /// One agent's review, which ends as [`crate::Ending::Reviewed`].
    Review(String),
    /// Commit. Its output is the step's. Without approval the step fails afterwards.
    Finish { approved: bool },
}

/// Which [`Part`] a step record is about, without its agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PartKind {
    Begin,
    Propose,
    /// [`Part::Write`].
    Plan,
    Apply,
    Check,
    Review,
    /// [`Part::Finish`] with approval.
    Commit,
    /// [`Part::Finish`] without approval.
    Keep,
}

impl Part {
    pub fn kind(&self) -> PartKind {
        match self {
            Self::Begin => PartKind::Begin,
            Self::Propose(_) => PartKind::Propose,
            Self::Write(_) => PartKind::Plan,
            Self::Apply => PartKind::Apply,
            Self::Check => PartKind::Check,
            Self::Review(_) => PartKind::Review,
            Self::Finish { approved: true } => PartKind::Commit,
            Self::Finish { approved: false } => PartKind::Keep,
        }
    }

    /// The last segment of its path: its kind and, where a round can have several of that kind, its agent.
    pub fn name(&self) -> String {
        let kind: &str = self.kind().into();
        match self {
            Self::Propose(agent) | Self::Review(agent) => format!("{kind}-{agent}"),
            _ => kind.into(),
        }
    }

    /// The agent whose turn it is; `None` for bookkeeping.
    pub fn agent(&self) -> Option<&str> {
        match self {
            Self::Propose(agent) | Self::Write(agent) | Self::Review(agent) => Some(agent),
            Self::Begin | Self::Apply | Self::Check | Self::Finish { .. } => None,
        }
    }
}

impl PartKind {
    /// Whether an agent carries it out. Rondo carries out the others itself.
    pub fn is_turn(self) -> bool {
        matches!(self, Self::Propose | Self::Plan | Self::Review)
    }
}

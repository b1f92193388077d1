//! A task's status and priority, and which status may follow which.

use serde::{Deserialize, Serialize};

use crate::suggest::{listed, spelt_by_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = TaskStatus)]
pub enum Status {
    Proposed,
    Backlog,
    Someday,
    #[serde(alias = "in_progress")]
    InProgress,
    Review,
    Blocked,
    Rejected,
    Done,
    Archived,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

spelt_by_name!(Status, "status", "in_progress" => Self::InProgress);
spelt_by_name!(Priority, "priority");

impl Status {
    pub const ALL: [Self; 9] = {
        use Status::*;
        [Proposed, Backlog, Someday, InProgress, Review, Blocked, Rejected, Done, Archived]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Proposed => "proposed",
            Self::Backlog => "backlog",
            Self::Someday => "someday",
            Self::InProgress => "in-progress",
            Self::Review => "review",
            Self::Blocked => "blocked",
            Self::Rejected => "rejected",
            Self::Done => "done",
            Self::Archived => "archived",
        }
    }

    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Done | Self::Archived)
    }

    pub fn leads_to(self, next: Self) -> bool {
        use Status::*;
        match (self, next) {
            _ if self == next || self.is_terminal() => false,
            (_, Blocked | Archived | Backlog | InProgress)
            | (Backlog, Proposed)
            | (Proposed | Backlog | InProgress, Someday)
            | (Proposed | Backlog | Someday | InProgress | Review, Rejected)
            | (InProgress, Review)
            | (Review, Done) => true,
            _ => false,
        }
    }

    pub(super) fn ways_out(self) -> String {
        match self.is_terminal() {
            true => "it is closed, and only a person's `--force` reopens it".into(),
            false => format!("it can go to {}", listed(Self::ALL.into_iter().filter(|next| self.leads_to(*next)))),
        }
    }
}

impl Priority {
    pub const ALL: [Self; 4] = [Self::Low, Self::Medium, Self::High, Self::Critical];

    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

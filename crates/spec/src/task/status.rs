//! A task's status and priority, and which status may follow which.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::suggest::{listed, unknown};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    utoipa::ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[schema(as = TaskStatus)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = unknown_status)]
pub enum Status {
    Proposed,
    Backlog,
    Someday,
    #[serde(alias = "in_progress")]
    #[strum(to_string = "in-progress", serialize = "in_progress")]
    InProgress,
    Review,
    Blocked,
    Rejected,
    Done,
    Archived,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    utoipa::ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_priority)]
pub enum Priority {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

impl Status {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Done | Self::Archived)
    }

    /// Whether a task may go from this status to `next`.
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
        if self.is_terminal() {
            return "it is closed, and only a person's `--force` reopens it".into();
        }
        format!("it can go to {}", listed(Self::ALL.into_iter().filter(|next| self.leads_to(*next))))
    }
}

impl Priority {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The error for text that names no status.
fn unknown_status(name: &str) -> String {
    unknown("status", name, Status::ALL.map(Status::name))
}

/// The error for text that names no priority.
fn unknown_priority(name: &str) -> String {
    unknown("priority", name, Priority::ALL.map(Priority::name))
}

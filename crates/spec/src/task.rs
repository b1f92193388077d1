//! Tasks: what is to be done, and the statuses that they move through.

mod change;
mod context;
mod status;
#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::change::{NewTask, TaskPatch};
pub use self::context::ContextFile;
pub use self::status::{Priority, Status};
use crate::policy::Requirements;

const ID_PREFIX: &str = "TASK-";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Task {
    pub id: String,
    pub title: String,
    pub description: String,
    pub acceptance_criteria: Vec<String>,
    pub status: Status,
    /// Whether a person has released it for work, as it is now worded.
    pub approved: bool,
    pub priority: Priority,
    pub tags: Vec<String>,
    pub plan: String,
    pub execution_summary: String,
    #[schema(value_type = Vec<String>)]
    pub context_files: Vec<ContextFile>,
    /// Sorted, without duplicates, and fixed at creation.
    required_tools: Vec<String>,
    /// Tasks that must be done first.
    pub dependencies: Vec<String>,
    pub crew: Option<String>,
    /// The address of the issue that it was filed from, which its pull request closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<String>,
    /// The run that last took it up.
    pub job_run_id: Option<String>,
    pub created_by: Actor,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub comments: Vec<Comment>,
    pub history: Vec<Change>,
}

/// Who acts on a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", content = "name", rename_all = "snake_case")]
pub enum Actor {
    /// By user name.
    Person(String),
    /// Any caller of a tool: `run/step`, or `mcp`.
    Agent(String),
    /// Rondo itself, for the run with this id.
    Engine(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Comment {
    pub at: Timestamp,
    pub by: Actor,
    pub text: String,
}

/// One entry of a task's history. The first is its creation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = TaskChange)]
pub struct Change {
    pub at: Timestamp,
    pub by: Actor,
    /// The new status, if it changed.
    pub status: Option<Status>,
    /// The other fields that changed.
    pub fields: Vec<String>,
    pub forced: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    #[error("{0}")]
    Invalid(String),
    #[error("`required_tools` is fixed when a task is created; add a new task with the tools that you need")]
    RequiredToolsFixed,
    #[error("a task cannot go from `{from}` to `{to}`; {}", from.ways_out())]
    Transition { from: Status, to: Status },
    #[error("a task needs a plan to go from `{0}` to `in-progress`; give it one, or move it to `backlog` first")]
    NeedsPlan(Status),
    #[error("a task is `done` only with an execution summary or a run that completed; give it a summary")]
    NeedsEvidence,
    #[error("{0} is not approved, and only a person can approve it: `rondo task update {0} --status backlog`")]
    NotApproved(String),
    #[error("only a person can {0}; leave a comment on the task instead")]
    PersonOnly(String),
}

/// The id of a workspace's task with this number.
pub fn id_of(number: i64) -> String {
    format!("{ID_PREFIX}{number}")
}

/// The number in an id as people type it: `TASK-7`, `task-7` or `7`.
pub fn number_of(id: &str) -> Option<i64> {
    let id = id.trim().to_ascii_uppercase();
    id.strip_prefix(ID_PREFIX).unwrap_or(&id).parse().ok().filter(|number| *number > 0)
}

impl Task {
    pub fn required_tools(&self) -> &[String] {
        &self.required_tools
    }

    pub fn requirements(&self) -> Requirements<'_> {
        Requirements { task: &self.id, tools: &self.required_tools }
    }

    /// The change by which a person released it for work, unless it has been withdrawn or reworded since.
    pub fn approval(&self) -> Option<&Change> {
        let withdraws =
            |change: &Change| matches!(change.status, Some(Status::Proposed | Status::Someday | Status::Rejected));
        let since = self.history.iter().rposition(withdraws).map_or(0, |at| at + 1);
        self.history[since..].iter().find(|change| self.approved && change.by.is_person() && change.status.is_some())
    }

    /// The comment with which a person has returned it from review to the backlog, for as long as it is there.
    pub fn sent_back(&self) -> Option<&Comment> {
        let mut moves = self.history.iter().rev().filter(|change| change.status.is_some());
        let (last, before) = (moves.next()?, moves.next()?);
        let is_sent_back =
            last.by.is_person() && (before.status, last.status) == (Some(Status::Review), Some(Status::Backlog));
        self.comments.iter().find(|comment| is_sent_back && comment.at == last.at && comment.by == last.by)
    }

    /// Whether its purpose is to mend a base that fails the check.
    pub fn mends_base(&self) -> bool {
        self.tags.iter().any(|tag| tag == "mends-base")
    }

    /// Whether the two name any of the same files, so that they should not be worked on at once.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.context_files.iter().any(|mine| other.context_files.iter().any(|theirs| mine.overlaps(theirs)))
    }

    /// Whether each word of `query` is somewhere in its text, in any letter case.
    pub fn matches(&self, query: &str) -> bool {
        let fields = [&self.id, &self.title, &self.description, &self.plan, &self.execution_summary];
        let lists = self.acceptance_criteria.iter().chain(&self.tags).chain(self.comments.iter().map(|c| &c.text));
        let mut texts: Vec<_> = fields.into_iter().chain(lists).map(|text| text.to_lowercase()).collect();
        texts.extend(self.context_files.iter().map(|file| file.to_string().to_lowercase()));
        query.to_lowercase().split_whitespace().all(|word| texts.iter().any(|text| text.contains(word)))
    }

    /// The task as an agent's envelope shows it.
    pub fn envelope(&self) -> Value {
        let mut value = serde_json::json!(self);
        if let Some(fields) = value.as_object_mut() {
            fields.shift_remove("history");
            fields.insert("terminal".into(), self.status.is_terminal().into());
        }
        value
    }

    /// The task as a row of a list.
    pub fn summary(&self) -> Value {
        let Self { id, title, status, priority, tags, dependencies, updated_at, .. } = self;
        serde_json::json!({
            "id": id, "title": title, "status": status, "priority": priority,
            "tags": tags, "dependencies": dependencies, "updated_at": updated_at,
        })
    }
}

impl Actor {
    pub fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(name) => write!(formatter, "{name}"),
            Self::Agent(name) => write!(formatter, "agent {name}"),
            Self::Engine(run) => write!(formatter, "run {run}"),
        }
    }
}

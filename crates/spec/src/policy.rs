//! Which of Rondo's tools an agent may call.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolPolicy {
    /// Names and wildcards. An activity with neither list has an empty one.
    Allow(Vec<String>),
    Deny {
        list: Vec<String>,
        on_conflict: Conflict,
    },
}

/// What becomes of a task's requirement that the disallow list covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conflict {
    Refuse,
    /// Only a built-in definition can ask for this.
    Drop,
}

/// A registered tool, as far as policy is concerned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolInfo {
    pub name: &'static str,
    pub agent_facing: bool,
    pub active: bool,
}

/// The policy of one launch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effective {
    /// What the envelope, `ORBIT_ACTIVITY_TOOLS` and the audit trail record.
    pub tools: Vec<String>,
    /// The concrete, active, agent-facing tools that `tools` covers. The gate admits only these.
    pub callable: Vec<String>,
    /// The tasks' requirements that were granted.
    pub required_tools: Vec<String>,
    /// One for each requirement that was dropped.
    pub notes: Vec<String>,
}

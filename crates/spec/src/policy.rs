//! Which of Rondo's tools an agent may call.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::suggest::closest;

/// The tool that starts programs. The rules and hooks of an agent's CLI never see those, so no disallow list gives it.
pub const SPAWN: &str = "proc.spawn";
/// The tool that asks a person. A run that was meant to go unattended would wait, so no disallow list gives it either.
pub const ASK: &str = "orbit.ask";

/// The tools that an activity allows its agent, or denies it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolPolicy {
    /// Names and wildcards. An activity with neither list has an empty one.
    Allow(Vec<String>),
    Deny {
        list: Vec<String>,
        on_conflict: Conflict,
        /// Whether it has [`ASK`] besides.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        may_ask: bool,
    },
}

/// What becomes of a task's requirement that the disallow list covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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

/// The `required_tools` of one task.
#[derive(Debug, Clone, Copy)]
pub struct Requirements<'a> {
    pub task: &'a str,
    pub tools: &'a [String],
}

/// Why an agent is not launched.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("task {task} requires `{tool}`, but {reason}")]
pub struct Refusal {
    pub task: String,
    pub tool: String,
    pub reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("a requirement cannot be a wildcard; add a new task that names each tool")]
    Wildcard,
    #[error("that name is malformed; add a new task with a name in lower case and dots, like `orbit.task.show`")]
    Malformed,
    #[error("that tool is unknown; {}", unknown_hint(suggestion))]
    Unknown { suggestion: Option<String> },
    #[error("that tool is not agent-facing; add a new task without it")]
    NotAgentFacing,
    #[error("that tool is inactive; turn it on with `rondo tool enable`")]
    Inactive,
    #[error("the activity's `tool_disallow_list` covers it with `{entry}`, which no task can override")]
    Disallowed { entry: String },
}

/// What is wrong with an entry of `tools` or `tool_disallow_list`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PatternFault {
    #[error("is not a tool name or pattern")]
    Malformed,
    #[error("is too wide a pattern")]
    TooWide,
    #[error("matches no known tool")]
    Unknown { suggestion: Option<String> },
    #[error("is not agent-facing")]
    NotAgentFacing,
}

impl PatternFault {
    pub fn hint(&self) -> String {
        match self {
            Self::Malformed | Self::TooWide => {
                "write a name like `orbit.task.show` or a family like `orbit.task.*`".into()
            }
            Self::Unknown { suggestion } => unknown_hint(suggestion),
            Self::NotAgentFacing => "no agent can call it, so remove the entry".into(),
        }
    }
}

fn unknown_hint(suggestion: &Option<String>) -> String {
    suggestion.as_ref().map_or("`rondo tool list` shows the tools".into(), |name| format!("did you mean `{name}`?"))
}

impl ToolPolicy {
    /// Whether the activity's own list lets `name` through, before any task is considered.
    pub fn admits(&self, name: &str) -> bool {
        match self {
            Self::Allow(list) => covering(list, name).is_some(),
            Self::Deny { list, may_ask, .. } => {
                name != SPAWN && (name != ASK || *may_ask) && covering(list, name).is_none()
            }
        }
    }
}

/// Whether an entry, which is a name or a prefix and `*`, stands for `name`.
pub fn covers(entry: &str, name: &str) -> bool {
    entry.strip_suffix('*').map_or(entry == name, |prefix| name.starts_with(prefix))
}

fn covering<'a>(list: &'a [String], name: &str) -> Option<&'a String> {
    list.iter().find(|entry| covers(entry, name))
}

fn is_segment(segment: &str) -> bool {
    !segment.is_empty() && segment.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

fn is_name(name: &str) -> bool {
    name.contains('.') && name.split('.').all(is_segment)
}

fn nearest_tool(name: &str, registry: &[ToolInfo]) -> Option<String> {
    closest(name, registry.iter().map(|tool| tool.name)).map(String::from)
}

/// Checks an entry of `tools` or `tool_disallow_list`.
pub fn check_pattern(entry: &str, registry: &[ToolInfo]) -> Result<(), PatternFault> {
    if matches!(entry, "*" | "orbit.*") {
        return Err(PatternFault::TooWide);
    }
    if !entry.strip_suffix(".*").map_or(is_name(entry), |family| family.split('.').all(is_segment)) {
        return Err(PatternFault::Malformed);
    }
    match registry.iter().filter(|tool| covers(entry, tool.name)).map(|tool| tool.agent_facing).max() {
        Some(true) => Ok(()),
        Some(false) => Err(PatternFault::NotAgentFacing),
        None => Err(PatternFault::Unknown { suggestion: nearest_tool(entry, registry) }),
    }
}

/// Whether any agent could be given `name`, whatever its activity says.
pub fn check_requirement(name: &str, registry: &[ToolInfo]) -> Result<(), Reason> {
    match registry.iter().find(|tool| tool.name == name) {
        None if name.contains('*') => Err(Reason::Wildcard),
        None if !is_name(name) => Err(Reason::Malformed),
        None => Err(Reason::Unknown { suggestion: nearest_tool(name, registry) }),
        Some(tool) if !tool.agent_facing => Err(Reason::NotAgentFacing),
        Some(tool) if !tool.active => Err(Reason::Inactive),
        Some(_) => Ok(()),
    }
}

/// The tools of one launch: the activity's policy, extended by the union of its tasks' requirements.
pub fn effective(policy: &ToolPolicy, tasks: &[Requirements], registry: &[ToolInfo]) -> Result<Effective, Refusal> {
    let mut union = BTreeMap::new();
    for Requirements { task, tools } in tasks {
        for tool in *tools {
            union.entry(tool).or_insert(*task);
        }
    }
    let (mut required_tools, mut notes) = (Vec::new(), Vec::new());
    for (tool, task) in union {
        let refusal = |reason| Refusal { task: task.into(), tool: tool.clone(), reason };
        check_requirement(tool, registry).map_err(refusal)?;
        let conflict = match policy {
            ToolPolicy::Deny { list, on_conflict, .. } => covering(list, tool).map(|entry| (entry, on_conflict)),
            ToolPolicy::Allow(_) => None,
        };
        match conflict {
            None => required_tools.push(tool.clone()),
            Some((entry, Conflict::Refuse)) => return Err(refusal(Reason::Disallowed { entry: entry.clone() })),
            Some((_, Conflict::Drop)) => {
                notes.push(format!("dropped `{tool}`, which task {task} requires: this activity disallows it"));
            }
        }
    }
    let callable: Vec<String> = registry
        .iter()
        .filter(|tool| tool.agent_facing && tool.active)
        .map(|tool| tool.name.to_owned())
        .filter(|name| policy.admits(name) || required_tools.contains(name))
        .collect();
    let tools = match policy {
        ToolPolicy::Allow(list) if required_tools.is_empty() => list.clone(),
        ToolPolicy::Allow(list) => {
            let mut seen = BTreeSet::new();
            list.iter().chain(&required_tools).filter(|name| seen.insert(*name)).cloned().collect()
        }
        ToolPolicy::Deny { .. } => callable.clone(),
    };
    Ok(Effective { tools, callable, required_tools, notes })
}

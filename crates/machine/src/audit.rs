//! The events of the audit trail, each with its stored name and its detail.

use rondo_spec::activity::OnDenial;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{HostStanding, HumanDecision, Worktree};

/// Something that the audit trail records. It serializes as `{"event": NAME, "detail": DETAIL}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "event", content = "detail")]
pub enum AuditEvent {
    /// An agent was given its crew and tools.
    #[serde(rename = "agent.launched")]
    #[strum(serialize = "agent.launched")]
    AgentLaunched {
        attempt: u32,
        crew: Option<String>,
        provider: Option<String>,
        model: Option<String>,
        effort: Option<String>,
        tools: Vec<String>,
        required_tools: Vec<String>,
        notes: Vec<String>,
        /// The ids of the tasks that it works on.
        tasks: Vec<String>,
    },
    /// Policy kept an agent from being started.
    #[serde(rename = "agent.refused")]
    #[strum(serialize = "agent.refused")]
    AgentRefused { reason: String },
    /// A tool is about to run.
    #[serde(rename = "tool.called")]
    #[strum(serialize = "tool.called")]
    ToolCalled {
        tool: String,
        arguments: Value,
        /// Who called it. Unset for an agent's call through the tool gate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// A call of a tool was not allowed.
    #[serde(rename = "tool.denied")]
    #[strum(serialize = "tool.denied")]
    ToolDenied {
        tool: String,
        arguments: Value,
        /// Who called it. Unset for an agent's call through the tool gate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        reason: String,
        /// What became of the agent. Set only by the tool gate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        on_denial: Option<OnDenial>,
    },
    /// A tool ran and gave an error.
    #[serde(rename = "tool.failed")]
    #[strum(serialize = "tool.failed")]
    ToolFailed { tool: String, error: String },
    /// A user switched a tool on.
    #[serde(rename = "tool.enabled")]
    #[strum(serialize = "tool.enabled")]
    ToolEnabled { tool: String, by: String },
    /// A user switched a tool off.
    #[serde(rename = "tool.disabled")]
    #[strum(serialize = "tool.disabled")]
    ToolDisabled { tool: String, by: String },
    /// A person's decision was accepted.
    #[serde(rename = "human.decided")]
    #[strum(serialize = "human.decided")]
    HumanDecided(HumanDecision),
    /// A person's decision was refused, because the files had changed since the question.
    #[serde(rename = "human.outdated")]
    #[strum(serialize = "human.outdated")]
    HumanOutdated(HumanDecision),
    /// The sandbox kept a command from a host.
    #[serde(rename = "host.refused")]
    #[strum(serialize = "host.refused")]
    HostRefused {
        host: String,
        port: u16,
        /// Whether it leads to this machine or a link-local address.
        is_local: bool,
    },
    /// A host was put on the workspace's list or, with no standing, taken off it.
    #[serde(rename = "host.listed")]
    #[strum(serialize = "host.listed")]
    HostListed { host: String, standing: Option<HostStanding>, by: String },
    /// `worktree_setup` made a worktree.
    #[serde(rename = "worktree.created")]
    #[strum(serialize = "worktree.created")]
    WorktreeCreated(Worktree),
    /// The branch of a run on workers could not be brought into the checkout.
    #[serde(rename = "branch.not_delivered")]
    #[strum(serialize = "branch.not_delivered")]
    BranchNotDelivered {
        branch: Option<String>,
        /// The commit on the remote that still holds the work.
        checkpoint: Option<String>,
        error: String,
    },
    /// A job gave up waiting for tasks that it could not reserve.
    #[serde(rename = "gate.starvation")]
    #[strum(serialize = "gate.starvation")]
    GateStarvation { task_ids: Vec<String>, conflicts: Value, waiting_on_deps: Vec<String> },
    /// The user's notify command failed for a run.
    #[serde(rename = "notify.failed")]
    #[strum(serialize = "notify.failed")]
    NotifyFailed { error: String },
}

impl AuditEvent {
    /// The name that it is stored and shown under, such as `tool.called`.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// The JSON that is stored and shown beside its name. Null for a worktree whose path is not UTF-8.
    pub fn detail(&self) -> Value {
        let mut whole = serde_json::to_value(self).unwrap_or_default();
        whole["detail"].take()
    }

    /// The same event with secrets hidden: `text` is applied to each text in it, and `json` to each JSON value.
    pub fn masked(mut self, text: impl Fn(&str) -> String, json: impl Fn(Value) -> Value) -> Self {
        let mut texts: Vec<&mut String> = Vec::new();
        match &mut self {
            Self::AgentLaunched { attempt: _, crew, provider, model, effort, tools, required_tools, notes, tasks } => {
                texts.extend([crew, provider, model, effort].into_iter().flatten());
                texts.extend([tools, required_tools, notes, tasks].into_iter().flatten());
            }
            Self::AgentRefused { reason } => texts.push(reason),
            Self::ToolCalled { tool, arguments, by } => {
                *arguments = json(arguments.take());
                texts.push(tool);
                texts.extend(by);
            }
            Self::ToolDenied { tool, arguments, by, reason, on_denial: _ } => {
                *arguments = json(arguments.take());
                texts.extend([tool, reason]);
                texts.extend(by);
            }
            Self::ToolFailed { tool, error } => texts.extend([tool, error]),
            Self::ToolEnabled { tool, by } | Self::ToolDisabled { tool, by } => texts.extend([tool, by]),
            Self::HumanDecided(decision) | Self::HumanOutdated(decision) => {
                for answer in decision.answers.iter_mut().flat_map(|answers| answers.values_mut()) {
                    *answer = json(answer.take());
                }
                texts.extend([&mut decision.comment, &mut decision.decided_by]);
                texts.extend(&mut decision.tree);
                for comment in &mut decision.line_comments {
                    texts.extend([&mut comment.path, &mut comment.text]);
                    texts.extend(&mut comment.quote);
                }
            }
            Self::HostRefused { host, port: _, is_local: _ } => texts.push(host),
            Self::HostListed { host, standing: _, by } => texts.extend([host, by]),
            Self::WorktreeCreated(Worktree { path, branch, base, base_sha }) => {
                *path = text(&path.to_string_lossy()).into();
                texts.extend([branch, base_sha]);
                texts.extend(base);
            }
            Self::BranchNotDelivered { branch, checkpoint, error } => {
                texts.extend([branch, checkpoint].into_iter().flatten());
                texts.push(error);
            }
            Self::GateStarvation { task_ids, conflicts, waiting_on_deps } => {
                *conflicts = json(conflicts.take());
                texts.extend([task_ids, waiting_on_deps].into_iter().flatten());
            }
            Self::NotifyFailed { error } => texts.push(error),
        }
        for found in texts {
            *found = text(found);
        }
        self
    }
}

//! What a worker and the server say to each other. Saying any of it twice does no harm.
//!
//! A step process outlives an upgrade of the server, so what it sends keeps its form and meaning. A release that must
//! change either adds another [`rondo_server::WORKER_PREFIX`].

use std::path::PathBuf;

use rondo_exec::{HostedCaller, HostedWorktree, Request};
use rondo_machine::{AuditEvent, Bytes, Evidence, Outcome};
use rondo_spec::config::HostName;
use rondo_spec::config::Temporal;
use rondo_store::Files;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The most that one request may hold, and so the largest value that a step on a worker can give.
pub const MAX_BODY_BYTES: usize = 256 << 20;

/// What the server tells a worker that starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub queues: Queues,
    pub temporal: Temporal,
}

/// The names of one store's task queues.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Queues(pub String);

/// What a worker must have to take a launch.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Needs {
    pub repo: Option<String>,
    pub crew: Option<String>,
}

/// A launch, and the host that speaks of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    pub run: String,
    pub launch: u64,
    pub host: String,
}

/// The answer to a worker that asks for a launch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Begun {
    /// It is that worker's.
    Order(Box<Order>),
    /// Another has the folder or the crew's last seat. Ask again.
    NotYet,
    /// It has ended, or is another host's.
    Gone,
}

/// A request with the server's paths, for the worker to replace with its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub request: Request,
    pub repo: Option<String>,
    #[serde(rename = "site")]
    pub worktree: Option<HostedWorktree>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<HostedCaller>,
    /// The step's folder, from the worktree's root. Unset: the clone.
    pub within: Option<PathBuf>,
}

/// What the server wants of a launch that is under way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    GoOn,
    Stop,
    Gone,
}

/// How a launch on a worker ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaunchResult {
    pub outcome: Outcome,
    pub files: Files,
    /// Those of the caller's worktree, into which a child run's launch has merged.
    #[serde(default)]
    pub callers_files: Files,
    /// No activity may be left whose end would bring on the run's next cycle.
    pub is_unattended: bool,
}

/// Where the bytes of a request go in a log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogPlace {
    pub name: String,
    pub offset: u64,
}

/// What a worker has for the person who is attached to its launch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToPerson {
    /// What the interface has printed, from the byte at `screen_offset` on.
    pub screen: Bytes,
    pub screen_offset: u64,
    /// How much of their input the worker has.
    pub input_offset: u64,
}

/// The answer to [`ToPerson`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FromPerson {
    pub input: Bytes,
    /// How much of the screen the server has now.
    pub screen_length: u64,
}

/// A launch's call of its host, which the server answers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostCall {
    /// The same when the call is repeated.
    pub id: String,
    pub asks: Asks,
}

/// What a [`HostCall`] is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Asks {
    /// A tool that the step process has admitted.
    Tool { name: String, arguments: Value },
    /// `rondo tool call` in a shell step, which the server admits.
    ShellTool { name: String, arguments: Value },
    /// `rondo tool list` in a shell step.
    ShellTools,
    /// An entry for the audit trail.
    Audit(AuditEvent),
    /// The receipt for a pull request, with what the launch has found so far.
    Receipt(Vec<Evidence>),
    /// The workspace's list of hosts on the network.
    HostRules,
    /// A host that was reached on the untouched base.
    LearnHost(HostName),
}

impl Queues {
    /// The queue for the workflow, and for the actions that work on the store.
    pub fn of_server(&self) -> String {
        format!("rondo-{}", self.0)
    }

    /// The queue that only this worker polls.
    pub fn of_host(&self, host: &str) -> String {
        format!("rondo-{}/host/{host}", self.0)
    }

    /// The queue that every worker polls that meets these needs.
    pub fn of_needs(&self, Needs { repo, crew }: &Needs) -> String {
        let [repo, crew] = [("repo", repo), ("crew", crew)]
            .map(|(label, name)| name.as_ref().map(|name| format!("/{label}={name}")).unwrap_or_default());
        format!("rondo-{}/any{repo}{crew}", self.0)
    }
}

impl std::fmt::Display for Needs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let repo = self.repo.iter().map(|repo| format!("repository {repo}"));
        let wanted: Vec<_> = repo.chain(self.crew.iter().map(|crew| format!("crew `{crew}`"))).collect();
        if wanted.is_empty() {
            return f.write_str("a free worker");
        }
        write!(f, "a free worker with {}", wanted.join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_audit_entry_travels_as_its_name_and_detail() {
        let sent = json!({"Audit": {"event": "tool.failed", "detail": {"tool": "orbit.search", "error": "no"}}});
        let asks: Asks = serde_json::from_value(sent.clone()).unwrap();
        assert!(matches!(asks, Asks::Audit(AuditEvent::ToolFailed { .. })));
        assert_eq!(json!(asks), sent);
    }
}

//! What a worker and the server say to each other. Saying any of it twice does no harm.

use std::path::PathBuf;

use rondo_exec::Request;
use rondo_exec::git::Site;
use rondo_machine::Outcome;
use rondo_spec::config::Temporal;
use rondo_store::Files;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The routes' prefix. A release that changes these types adds another.
pub const ROUTES: &str = "/worker/v1";
/// The most that one request may hold, and so the largest value that a step on a worker can give.
pub const MAX_BODY_BYTES: usize = 256 << 20;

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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Begun {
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
    pub site: Option<Site>,
    /// The step's folder, from the site's root. Unset: the clone.
    pub within: Option<PathBuf>,
}

/// What the server wants of a launch that is under way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    GoOn,
    Stop,
    Gone,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub outcome: Outcome,
    pub files: Files,
    /// No activity may be left whose end would bring on the run's next turn.
    pub is_unattended: bool,
}

/// Where the bytes of a request go in a log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogPlace {
    pub name: String,
    pub offset: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    /// The same when the call is repeated.
    pub id: String,
    pub asks: Asks,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Asks {
    /// A tool that the step process has admitted.
    Tool {
        name: String,
        arguments: Value,
    },
    /// `rondo tool call` in a shell step, which the server admits.
    ShellTool {
        name: String,
        arguments: Value,
    },
    ShellTools,
    Audit {
        event: String,
        detail: Value,
    },
}

impl Queues {
    /// For the workflow, and for the actions that work on the store.
    pub fn of_server(&self) -> String {
        format!("rondo-{}", self.0)
    }

    pub fn of_host(&self, host: &str) -> String {
        format!("rondo-{}/host/{host}", self.0)
    }

    /// Every worker that has these polls it.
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
        write!(f, "a free worker{}{}", if wanted.is_empty() { "" } else { " with " }, wanted.join(" and "))
    }
}

//! Everything needed to carry out a launch, as written to its attempt's folder.

use std::path::PathBuf;

use rondo_machine::{Facts, Launch, Worktree};
use rondo_spec::config::{Crew, Execution, Workflow};
use rondo_spec::policy::Effective;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::git::Site;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub format: u32,
    pub run_id: String,
    pub launch: Launch,
    /// The user's checkout, or a plain folder.
    pub workspace: PathBuf,
    /// Where the step works: its `workspace_path` input, else the run's worktree, else the checkout.
    pub folder: PathBuf,
    /// Set under `isolation: worktree`.
    pub worktree: Option<Worktree>,
    /// The commit that the checkout was on when the run was created.
    pub start_commit: Option<String>,
    /// The files that were uncommitted in the checkout then, which `git_commit` leaves out and a loop refuses.
    #[serde(default)]
    pub dirty_at_start: Vec<String>,
    /// Where new worktrees go.
    pub worktrees_root: PathBuf,
    /// Rondo's store, tokens and configuration, which agents must not read.
    pub hidden: Vec<PathBuf>,
    /// False under `commit_mode: forbid`.
    pub may_commit: bool,
    pub workflow: Workflow,
    pub execution: Execution,
    /// Set for an agent, and for a loop's turn on a CLI harness.
    pub agent: Option<AgentCall>,
    /// Set on a worker, where `workspace` is its clone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosted: Option<Hosted>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hosted {
    /// The worker's name.
    pub host: String,
    /// The working tree that must be on this host before the launch begins.
    pub site: Option<Site>,
}

/// What dispatch resolved for an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentCall {
    pub crew_name: String,
    pub crew: Crew,
    pub policy: Effective,
    /// As the envelope shows them.
    pub tasks: Vec<Value>,
}

impl AgentCall {
    pub fn facts(&self) -> Facts {
        Facts {
            crew: Some(self.crew_name.clone()),
            provider: Some(self.crew.provider.name().into()),
            model: self.crew.model.clone(),
            effort: self.crew.effort.map(|effort| effort.name().into()),
            tools: self.policy.tools.clone(),
            notes: self.policy.notes.clone(),
            ..Facts::default()
        }
    }
}

impl Request {
    pub const FORMAT: u32 = 1;

    pub fn site(&self) -> Option<&Site> {
        self.hosted.as_ref()?.site.as_ref()
    }

    /// `RONDO_STEP_KEY`: the same for every launch of a step, so that it can make its effects happen once.
    pub fn step_key(&self) -> String {
        format!("{}/{}", self.run_id, self.launch.path)
    }
}

//! Everything needed to carry out a launch, as written to its attempt's folder.

use std::path::PathBuf;

use rondo_agents::AgentCall;
use rondo_machine::{Checkpoint, Launch, Worktree};
use rondo_spec::config::{Execution, Workflow};
use serde::{Deserialize, Serialize};

use crate::worktree_name::WorktreeName;

/// One launch, with the folders and settings that it runs under.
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

/// What a launch on a worker needs besides.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hosted {
    /// The worker's name.
    pub host: String,
    /// The working tree that must be on this host before the launch begins.
    #[serde(rename = "site")]
    pub worktree: Option<HostedWorktree>,
}

/// A working tree on a worker. It is saved to the remote after each launch, and can be rebuilt from there on any host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostedWorktree {
    /// Its folder under the worktrees' root.
    pub name: WorktreeName,
    /// How often it has been given to a host. What an earlier generation left here is out of date. Unset for a copy,
    /// which is never saved.
    #[serde(rename = "tenure")]
    pub generation: Option<u32>,
    /// What to build it from. Unset if the launch makes it, or if there is no repository.
    pub from: Option<Checkpoint>,
}

impl Request {
    /// The version of the files in a launch's folder.
    pub const FORMAT: u32 = 1;

    /// The working tree of a launch on a worker.
    pub fn hosted_worktree(&self) -> Option<&HostedWorktree> {
        self.hosted.as_ref()?.worktree.as_ref()
    }

    /// `RONDO_STEP_KEY`: the same for every launch of a step, so that it can make its effects happen once.
    pub fn step_key(&self) -> String {
        format!("{}/{}", self.run_id, self.launch.path)
    }
}

//! Everything needed to carry out a launch, as written to its attempt's folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_agents::AgentCall;
use rondo_machine::{CheckoutTracking, Checkpoint, Code, Launch, Share, Work, Worktree};
use rondo_sandbox::Secret;
use rondo_spec::config::{Execution, Workflow};
use rondo_spec::withheld::Strength;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::worktree_name::WorktreeName;

/// One launch, with the folders and settings that it runs under.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub format: u32,
    pub run_id: String,
    pub launch: Launch,
    /// The user's checkout, or a plain folder.
    pub workspace: PathBuf,
    /// Where the step works.
    pub folder: PathBuf,
    /// The workspace's folder from the root of its repository, which is where steps start in any worktree.
    #[serde(default)]
    pub subfolder: PathBuf,
    /// The worktree that the step inherits, if it works there, and else the run's own.
    pub worktree: Option<Worktree>,
    /// The files that the run's own worktree starts from, if those are not the checkout's last commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts_from: Option<Checkpoint>,
    /// In a fork: what this `worktree_setup` made in the origin, so that it starts from the same commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_worktree: Option<Worktree>,
    /// In a fork: why this action must ask a person first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// In a fork of work that was delivered already: its note, which tells its commit from the earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
    /// In a fork: whether it has tasks that become its own only once it has delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub borrows_tasks: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<CheckoutTracking>,
    /// The commit that the checkout was on when the run was created.
    pub start_commit: Option<String>,
    /// For an agent or a lane: the commit that the work began from, before any step of this run or of one above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_commit: Option<String>,
    /// The files that were uncommitted in the checkout then. Only a run that began unwatched needs them.
    #[serde(default)]
    pub dirty_at_start: Vec<String>,
    /// Where new worktrees go.
    pub worktrees_root: PathBuf,
    /// Rondo's store, tokens and configuration, which agents must not read.
    pub hidden: Vec<PathBuf>,
    /// False under `commit_mode: forbid`.
    pub may_commit: bool,
    /// Whether the base is to be checked once the run's own worktree is made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checks_base: bool,
    /// For `pr_failure_handoff`: what the run's steps have failed with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_codes: Vec<Code>,
    pub workflow: Workflow,
    pub execution: Execution,
    /// Set for an agent, and for a loop's turn on a CLI harness.
    pub agent: Option<AgentCall>,
    /// The part of the budget that an agent or a model call may use.
    #[serde(default)]
    pub share: Share,
    /// Goes into the tags of masks. It is the same for all runs of a store.
    #[serde(default)]
    pub mask_key: String,
    /// The secrets from other steps' crews that the input holds, sealed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crew_secrets: Vec<Secret>,
    /// The names in the `secrets` of all steps of this run and of those above it. Every launch masks their values and
    /// keeps them out of commits, since one step may leave them in a file that another reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_secrets: Vec<String>,
    /// Who may read the checkout's private files in this run and those above it.
    #[serde(default)]
    pub readers: crate::Readers,
    /// The launch's input with `run_id`, if the engine has it at hand. The items of a fan-out may share a large one.
    #[serde(skip)]
    pub parsed_input: Option<Arc<Value>>,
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
    /// Set if that is a child run's own, and has the branch of its caller's worktree for its base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<HostedCaller>,
}

/// The worktree from which a child run's own was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostedCaller {
    pub worktree: Worktree,
    pub hosted: HostedWorktree,
    /// Whether the launch merges into it or rebases onto it. Then it is on this host too, and is saved after the launch.
    pub is_target: bool,
}

/// A working tree on a worker. It is saved to the remote after each launch, and can be rebuilt from there on any host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostedWorktree {
    /// Its folder under the worktrees' root.
    pub name: WorktreeName,
    /// How often it has been given to a host. What an earlier generation left here is out of date. Unset for a copy,
    /// which never leaves its host.
    #[serde(rename = "tenure")]
    pub generation: Option<u32>,
    /// What to build it from. Unset if the launch makes it, or if there is no repository.
    pub from: Option<Checkpoint>,
}

impl Request {
    /// The version of the files in a launch's folder.
    pub const FORMAT: u32 = 1;

    /// A request that works in `workspace` under the default settings, with no worktree and no agent, and commits nothing.
    pub fn new(run_id: &str, launch: Launch, workspace: PathBuf, worktrees_root: PathBuf) -> Self {
        Self {
            format: Self::FORMAT,
            run_id: run_id.into(),
            launch,
            folder: workspace.clone(),
            workspace,
            subfolder: PathBuf::new(),
            worktree: None,
            starts_from: None,
            earlier_worktree: None,
            hold: None,
            follow_up: None,
            borrows_tasks: false,
            checkout: None,
            start_commit: None,
            base_commit: None,
            dirty_at_start: Vec::new(),
            worktrees_root,
            hidden: Vec::new(),
            may_commit: false,
            checks_base: false,
            failure_codes: Vec::new(),
            workflow: Workflow::default(),
            execution: Execution::default(),
            agent: None,
            share: Share::default(),
            mask_key: String::new(),
            crew_secrets: Vec::new(),
            step_secrets: Vec::new(),
            readers: crate::Readers::default(),
            parsed_input: None,
            hosted: None,
        }
    }

    /// The folder in which steps start in the working tree at `root`.
    pub fn folder_in(&self, root: &Path) -> PathBuf {
        root.join(&self.subfolder).components().collect()
    }

    /// The root of the worktree of Rondo's that holds the step's folder, whether or not it is there.
    pub fn worktree_root(&self) -> Option<PathBuf> {
        let name = self.folder.strip_prefix(&self.worktrees_root).ok()?.components().next()?;
        Some(self.worktrees_root.join(name))
    }

    /// The root of the working tree that holds the workspace.
    pub(crate) fn checkout(&self) -> &Path {
        self.workspace.ancestors().nth(self.subfolder.components().count()).unwrap_or(&self.workspace)
    }

    /// The folder that holds the clean folders, in which commits are checked.
    pub(crate) fn clean_folders(&self) -> PathBuf {
        clean_folders(&self.worktrees_root)
    }

    /// Whether the working tree at `root` is a worktree of Rondo's.
    pub(crate) fn is_rondos(&self, root: &Path) -> bool {
        self.worktrees_root.canonicalize().is_ok_and(|all| root.starts_with(all))
    }

    /// The working tree of a launch on a worker.
    pub fn hosted_worktree(&self) -> Option<&HostedWorktree> {
        self.hosted.as_ref()?.worktree.as_ref()
    }

    /// On a worker, the worktree of the caller whose branch is the base of the launch's.
    pub(crate) fn hosted_caller(&self) -> Option<&HostedCaller> {
        self.hosted.as_ref()?.caller.as_ref()
    }

    /// This request as if it worked in its caller's worktree, if it merges into that on a worker.
    pub fn in_callers_worktree(&self) -> Option<Self> {
        let host = self.hosted.as_ref()?.host.clone();
        let HostedCaller { worktree, hosted, .. } = self.hosted_caller().filter(|caller| caller.is_target)?.clone();
        let hosted = Some(Hosted { host, worktree: Some(hosted), caller: None });
        Some(Self { folder: self.folder_in(&worktree.path), worktree: Some(worktree), hosted, ..self.clone() })
    }

    /// The values that the launch's models and crew log in with.
    pub(crate) fn keys(&self) -> Vec<Secret> {
        let mut keys = Vec::new();
        if let Work::Loop(work) = &self.launch.work {
            let names = work.cast.roles.iter().filter_map(|player| player.endpoint.as_ref()?.api_key_env.as_ref());
            for key in names.filter_map(|name| std::env::var(name).ok()) {
                // A local server takes any word for a key, such as `ollama`.
                let strength = if rondo_sandbox::is_plain_word(&key) { Strength::Guessed } else { Strength::Real };
                keys.push((key, strength));
            }
        }
        let variables = self.agent.iter().flat_map(|call| &call.crew.env);
        keys.extend(variables.filter_map(|(name, value)| crate::secret_in(&self.execution.env, name, value)));
        keys
    }

    /// `RONDO_STEP_KEY`: the same for every launch of a step, so that it can make its effects happen once.
    pub fn step_key(&self) -> String {
        format!("{}/{}", self.run_id, self.launch.path)
    }
}

/// The folder that holds one for each repository, with its clean folders inside.
pub(crate) fn clean_folders(worktrees_root: &Path) -> PathBuf {
    worktrees_root.with_file_name("checks")
}

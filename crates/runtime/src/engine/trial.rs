//! Launches that belong to no run, for `rondo doctor`.

use std::path::PathBuf;

use rondo_agents::AgentCall;
use rondo_exec::{Context, Request, trial};
use rondo_git::Repo;
use rondo_machine::{Failure, Launch, Payload, Usage, Work};
use rondo_sandbox::Stop;
use rondo_spec::config::{Config, Crew};
use rondo_spec::policy::Effective;
use serde_json::json;

use crate::access::Role;
use crate::{Caller, Result, Runtime, Workspace};

/// Stands for the run and the step in variables and in the audit trail.
pub(crate) const NAME: &str = "doctor";

/// Tries, on this machine, what a ship in a workspace would need.
pub struct Trial<'a> {
    runtime: &'a Runtime,
    workspace: &'a Workspace,
    config: &'a Config,
    stop: Stop,
}

impl<'a> Trial<'a> {
    /// `stop` ends the programs that it runs.
    pub fn new(caller: &'a Caller, workspace: &'a Workspace, config: &'a Config, stop: Stop) -> Result<Self> {
        caller.check(Role::Operator, &workspace.id)?;
        Ok(Self { runtime: &caller.runtime, workspace, config, stop })
    }

    /// Fails unless commits can be made.
    pub fn commits(&self) -> Result<(), Failure> {
        self.launch(None, trial::commits)
    }

    /// Runs `setup` and the check on the base, in a clean folder. Gives the base's name.
    pub fn base(&self) -> Result<String, Failure> {
        self.launch(None, trial::base)
    }

    /// Fails if the repository's hook refuses the messages of Rondo's commits.
    pub fn message(&self) -> Result<(), Failure> {
        self.launch(None, trial::message)
    }

    /// Fails unless the crew has a login where its agents run.
    pub fn login(&self, name: &str, crew: &Crew) -> Result<(), Failure> {
        self.launch(Some((name, crew)), trial::login)
    }

    /// Has the crew answer a short prompt, and gives what that cost.
    pub fn call(&self, name: &str, crew: &Crew) -> Result<Usage, Failure> {
        self.launch(Some((name, crew)), trial::call)
    }

    /// Does `work` in a launch whose logs are removed afterwards. A crew works in an empty folder.
    fn launch<T>(&self, crew: Option<(&str, &Crew)>, work: fn(&Context) -> Result<T, Failure>) -> Result<T, Failure> {
        let Self { runtime, workspace, config, .. } = *self;
        let logs = tempfile::Builder::new().prefix(NAME).tempdir_in(runtime.home.store())?;
        let empty = tempfile::Builder::new().prefix(NAME).tempdir_in(&runtime.home.data)?;
        let repo = Repo::find(&workspace.root)?;
        let subfolder = repo.as_ref().and_then(|repo| workspace.root.strip_prefix(repo.root()).ok());
        let launch = Launch::new(0, NAME.into(), Work::Worktree, Payload::inline(&json!({})));
        let host = (runtime.registry.host)(runtime, workspace, NAME, &launch);
        let request = Request {
            folder: if crew.is_some() { empty.path().into() } else { workspace.root.clone() },
            subfolder: subfolder.map(PathBuf::from).unwrap_or_default(),
            hidden: vec![runtime.home.store(), runtime.home.config_file()],
            checks_base: true,
            workflow: config.workflow.clone(),
            execution: config.execution.clone(),
            agent: crew.map(|(name, crew)| AgentCall {
                crew_name: name.into(),
                crew: crew.clone(),
                fallback_for: None,
                policy: Effective::default(),
                tasks: Vec::new(),
            }),
            mask_key: runtime.store.identity().map_err(crate::Error::from)?,
            ..Request::new(NAME, launch, workspace.root.clone(), runtime.home.worktrees())
        };
        work(&Context::new(request, logs.path().into(), host, self.stop.clone())?)
    }
}

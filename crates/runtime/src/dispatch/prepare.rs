//! Turns a launch into a request: its folder, its crew and policy, and its turn at what it shares with others.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rondo_exec::{AgentCall, Host, Request};
use rondo_machine::{Code, Ending, Event, Failure, Launch, LoopWork, Outcome, Reason, Work};
use rondo_spec::activity::{Access, Kind};
use rondo_spec::config::Config;
use rondo_spec::frozen::Player;
use rondo_spec::policy::Effective;
use rondo_spec::task::Task;
use serde_json::{Value, json};

use super::crew;
use super::turns::{LoopFolders, Waiter};
use crate::host::StepHost;
use crate::lock::Mode;
use crate::{Run, Runtime, Workspace, tasks, tools};

/// What all launches of a run have in common, under either driver.
pub(crate) struct Setting {
    pub runtime: Runtime,
    pub run: Run,
    pub workspace: Workspace,
    pub loop_folders: LoopFolders,
    /// For actions that start no program, to which a later edit makes no difference.
    first_config: OnceLock<Config>,
}

/// The provider account that a launch spends from.
pub(crate) fn account(request: &Request) -> Option<String> {
    match (&request.agent, &request.launch.work) {
        (Some(call), _) => Some(crew::account(&call.crew)),
        (None, Work::Loop(work)) => player(work)?.endpoint.as_ref().map(crew::model_account),
        _ => None,
    }
}

fn player(work: &LoopWork) -> Option<&Player> {
    work.cast.roles.iter().find(|player| Some(&*player.id) == work.part.agent())
}

impl Setting {
    pub fn new(runtime: &Runtime, run: &Run) -> crate::Result<Self> {
        let workspace = runtime.workspace_of(run)?;
        Ok(Self {
            runtime: runtime.clone(),
            run: run.clone(),
            workspace,
            loop_folders: LoopFolders::default(),
            first_config: OnceLock::new(),
        })
    }

    pub fn host(&self, launch: &Launch) -> StepHost {
        StepHost::new(self.runtime.clone(), self.workspace.clone(), &self.run.id, launch)
    }

    pub fn request(&self, launch: &Launch) -> Result<Request, Failure> {
        let Self { runtime, run, workspace, .. } = self;
        let config = match self
            .first_config
            .get()
            .filter(|_| launch.work != Work::Survey && rondo_exec::runs_in_process(launch))
        {
            Some(config) => Cow::Borrowed(config),
            None => Cow::Owned(runtime.config(workspace)?),
        };
        self.first_config.get_or_init(|| Config::clone(&config));
        let input: Value = launch.input.load(&runtime.store.blobs)?;
        let folder = self.folder(launch, &input)?;
        let agent = self.agent(launch, &config, &input).inspect_err(|refusal| {
            if refusal.code == Code::Policy {
                let _ = self.host(launch).audit("agent.refused", json!({ "reason": refusal.message }));
            }
        })?;
        Ok(Request {
            format: Request::FORMAT,
            run_id: run.id.clone(),
            launch: launch.clone(),
            workspace: workspace.root.clone(),
            folder,
            worktree: run.setup.worktree.clone(),
            start_commit: run.setup.start_commit.clone(),
            dirty_at_start: run.setup.dirty_at_start.clone(),
            worktrees_root: runtime.home.worktrees(),
            hidden: vec![runtime.home.store(), runtime.home.config_file()],
            may_commit: !run.setup.forbid_commits,
            workflow: config.workflow.clone(),
            execution: config.execution.clone(),
            agent,
            hosted: None,
        })
    }

    fn folder(&self, launch: &Launch, input: &Value) -> Result<PathBuf, Failure> {
        let Self { run, workspace, .. } = self;
        if launch.work == Work::Worktree {
            return Ok(workspace.root.clone());
        }
        let base = run.setup.worktree.as_ref().map_or(&workspace.root, |worktree| &worktree.path);
        Ok(match &input["workspace_path"] {
            Value::Null => base.clone(),
            Value::String(path) => base.join(path).components().collect(),
            other => {
                return Err(Failure::new(Code::InvalidInput, format!("`workspace_path` must be text, not {other}")));
            }
        })
    }

    fn agent(&self, launch: &Launch, config: &Config, input: &Value) -> Result<Option<AgentCall>, Failure> {
        let Self { runtime, run, workspace, .. } = self;
        let call = match &launch.work {
            Work::Activity(activity) => {
                let Kind::Agent(agent) = &activity.kind else { return Ok(None) };
                let tasks = tasks::of_step(runtime, workspace, input, &run.setup.tasks)?;
                let policy = crew::policy(agent, &tasks, &tools::registry(runtime)?)?;
                let found = crew::named(config, input["crew"].as_str(), run.setup.crew.as_deref(), &tasks, agent)?;
                let (crew_name, crew) = found.ok_or_else(crew::none_found)?;
                AgentCall { crew_name, crew, policy, tasks: tasks.iter().map(Task::envelope).collect() }
            }
            Work::Loop(work) => {
                let found = player(work).and_then(|player| crew::for_harness(config, work.cast.harness, player));
                let Some((crew_name, crew)) = found else { return Ok(None) };
                AgentCall { crew_name, crew, policy: Effective::default(), tasks: Vec::new() }
            }
            Work::Survey | Work::Worktree => return Ok(None),
        };
        Ok(Some(call))
    }

    /// Always the folder before the crew, so that two launches cannot wait for each other.
    /// `pause` lets a moment pass; its error ends the wait.
    pub fn take_turns(
        &self,
        request: &Request,
        folder: &Path,
        pause: &dyn Fn() -> Result<(), Failure>,
    ) -> Result<Vec<File>, Failure> {
        let (launch, agent) = (&request.launch, request.agent.as_ref());
        let Self { runtime, run, loop_folders, .. } = self;
        // Most launches take no turn.
        let launch_dir = LazyCell::new(|| runtime.home.launch_dir(&run.id, launch.id));
        let waiter = || Waiter { home: &runtime.home, launch_dir: &launch_dir, pause };
        let take_folder = |mode| {
            while loop_folders.go_before(&launch.path) {
                pause()?;
            }
            waiter().folder(folder, mode)
        };
        let mut locks = Vec::new();
        match &launch.work {
            Work::Loop(work) => loop_folders.hold(&work.step, || take_folder(Mode::Alone))?,
            Work::Activity(activity) => {
                let mode = match &activity.kind {
                    Kind::Agent(agent) => (agent.access == Access::ReadOnly).then_some(Mode::Shared),
                    Kind::Action(action) => rondo_exec::actions::find(&action.action)
                        .filter(|found| found.takes_folder_alone)
                        .map(|_| Mode::Alone),
                    _ => None,
                };
                if let Some(mode) = mode {
                    loop_folders.yield_to(&launch.path);
                    locks.push(take_folder(mode)?);
                }
            }
            Work::Survey | Work::Worktree => {}
        }
        if let Some((call, limit)) = agent.and_then(|call| Some((call, call.crew.max_concurrent?))) {
            locks.push(waiter().crew_seat(&call.crew_name, limit)?);
        }
        Ok(locks)
    }

    /// Puts an agent's launch in the audit trail before the agent exists, and gives the event for the journal.
    pub fn announce(&self, request: &Request) -> Result<Option<Event>, Failure> {
        let (launch, Some(call)) = (&request.launch, &request.agent) else { return Ok(None) };
        let facts = call.facts();
        let tasks: Vec<_> = call.tasks.iter().map(|task| &task["id"]).collect();
        self.host(launch).audit(
            "agent.launched",
            json!({
                "attempt": launch.attempt, "crew": facts.crew, "provider": facts.provider, "model": facts.model,
                "effort": facts.effort, "tools": facts.tools, "required_tools": call.policy.required_tools,
                "notes": facts.notes, "tasks": tasks,
            }),
        )?;
        Ok(Some(Event::Dispatched { path: launch.path.clone(), launch: launch.id, facts: Box::new(facts) }))
    }

    /// Holds back the other launches on an account that has run out of quota.
    pub fn note_quota(&self, account: Option<&str>, outcome: &Outcome) {
        if let (Some(account), Ending::Again(continuation)) = (account, &outcome.ending)
            && let Reason::Quota { until } = continuation.reason
        {
            // If this is lost, they only find the limit for themselves.
            let _ = self.runtime.store.pause_account(account, until);
        }
    }
}

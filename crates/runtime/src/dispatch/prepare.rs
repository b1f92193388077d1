//! Turns a launch into a request: its folder, its crew and policy, and its turn at what it shares with others.

use std::fs::File;
use std::path::{Path, PathBuf};

use rondo_exec::{AgentCall, Host, Request, Stop};
use rondo_machine::{Code, Event, Facts, Failure, Launch, Millis, Work};
use rondo_spec::activity::{Access, Kind};
use rondo_spec::config::Config;
use rondo_spec::policy::Effective;
use rondo_spec::task::Task;
use serde_json::{Value, json};

use super::{Shared, crew, turns};
use crate::lock::Mode;
use crate::{now, tasks, tools};

pub(super) struct Preparation<'a> {
    shared: &'a Shared,
    launch: &'a Launch,
    stop: &'a Stop,
    /// Held until the launch is over.
    locks: Vec<File>,
    /// The provider account that the launch spends from.
    pub account: Option<String>,
    /// Set instead of launching when that account is out of quota.
    pub deferred_until: Option<Millis>,
}

impl<'a> Preparation<'a> {
    pub fn new(shared: &'a Shared, launch: &'a Launch, stop: &'a Stop) -> Self {
        Self { shared, launch, stop, locks: Vec::new(), account: None, deferred_until: None }
    }

    pub fn request(&mut self) -> Result<Request, Failure> {
        let Shared { runtime, run, workspace, .. } = self.shared;
        let config = runtime.config(workspace)?;
        let input: Value = self.launch.input.load(&runtime.store.blobs)?;
        let folder = self.folder(&input)?;
        let agent = self.agent(&config, &input).inspect_err(|refusal| {
            if refusal.code == Code::Policy {
                let _ = self.audit("agent.refused", json!({ "reason": refusal.message }));
            }
        })?;
        self.take_turns(&folder, agent.as_ref())?;
        if let Some(call) = &agent {
            self.announce(call)?;
        }
        Ok(Request {
            format: Request::FORMAT,
            run_id: run.id.clone(),
            launch: self.launch.clone(),
            workspace: workspace.root.clone(),
            folder,
            worktree: run.setup.worktree.clone(),
            start_commit: run.setup.start_commit.clone(),
            dirty_at_start: run.setup.dirty_at_start.clone(),
            worktrees_root: runtime.home.worktrees(),
            hidden: vec![runtime.home.store(), runtime.home.config_file()],
            may_commit: !run.setup.forbid_commits,
            workflow: config.workflow,
            execution: config.execution,
            agent,
        })
    }

    fn folder(&self, input: &Value) -> Result<PathBuf, Failure> {
        let Shared { run, workspace, .. } = self.shared;
        if self.launch.work == Work::Worktree {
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

    fn agent(&mut self, config: &Config, input: &Value) -> Result<Option<AgentCall>, Failure> {
        let Shared { runtime, run, workspace, .. } = self.shared;
        let call = match &self.launch.work {
            Work::Activity(activity) => {
                let Kind::Agent(agent) = &activity.kind else { return Ok(None) };
                let tasks = tasks::of_step(runtime, workspace, input, &run.setup.tasks)?;
                let policy = crew::policy(agent, &tasks, &tools::registry(runtime)?)?;
                let found = crew::named(config, input["crew"].as_str(), run.setup.crew.as_deref(), &tasks, agent)?;
                let (crew_name, crew) = found.ok_or_else(crew::none_found)?;
                AgentCall { crew_name, crew, policy, tasks: tasks.iter().map(Task::envelope).collect() }
            }
            Work::Loop(work) => {
                let mut players = work.cast.roles.iter();
                let Some(player) = players.find(|player| Some(&*player.id) == work.part.agent()) else {
                    return Ok(None);
                };
                let Some((crew_name, crew)) = crew::for_harness(config, work.cast.harness, player) else {
                    self.account = player.endpoint.as_ref().map(crew::model_account);
                    return Ok(None);
                };
                AgentCall { crew_name, crew, policy: Effective::default(), tasks: Vec::new() }
            }
            Work::Survey | Work::Worktree => return Ok(None),
        };
        self.account = Some(crew::account(&call.crew));
        Ok(Some(call))
    }

    /// Always the folder before the crew, so that two launches cannot wait for each other.
    fn take_turns(&mut self, folder: &Path, agent: Option<&AgentCall>) -> Result<(), Failure> {
        let Shared { runtime, loop_folders, .. } = self.shared;
        let take_folder = |mode| turns::folder(&runtime.home, folder, mode, self.stop);
        match &self.launch.work {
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
                    loop_folders.yield_to(&self.launch.path);
                    self.locks.push(take_folder(mode)?);
                }
            }
            Work::Survey | Work::Worktree => {}
        }
        if let Some((call, limit)) = agent.and_then(|call| Some((call, call.crew.max_concurrent?))) {
            self.locks.push(turns::crew_seat(&runtime.home, &call.crew_name, limit, self.stop)?);
        }
        // Last, because the wait for a seat is when another step runs into the limit.
        self.deferred_until =
            self.account.as_ref().map(|account| runtime.store.paused_until(account, now())).transpose()?.flatten();
        self.deferred_until.map_or(Ok(()), |_| Err(Failure::new(Code::Failed, "the account is out of quota")))
    }

    /// The launch is in the audit trail before the agent exists.
    fn announce(&self, call: &AgentCall) -> Result<(), Failure> {
        let facts = Facts {
            crew: Some(call.crew_name.clone()),
            provider: Some(call.crew.provider.name().into()),
            model: call.crew.model.clone(),
            effort: call.crew.effort.map(|effort| effort.name().into()),
            tools: call.policy.tools.clone(),
            notes: call.policy.notes.clone(),
            ..Facts::default()
        };
        let tasks: Vec<_> = call.tasks.iter().map(|task| &task["id"]).collect();
        self.audit(
            "agent.launched",
            json!({
                "attempt": self.launch.attempt, "crew": facts.crew, "provider": facts.provider, "model": facts.model,
                "effort": facts.effort, "tools": facts.tools, "required_tools": call.policy.required_tools,
                "notes": facts.notes, "tasks": tasks,
            }),
        )?;
        let event =
            Event::Dispatched { path: self.launch.path.clone(), launch: self.launch.id, facts: Box::new(facts) };
        self.shared.events.send(event).map_err(|_| Failure::cancelled())
    }

    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure> {
        self.shared.host(self.launch).audit(event, detail)
    }
}

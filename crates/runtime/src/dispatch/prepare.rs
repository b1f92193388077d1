//! Turns a launch into a request: its folder, its crew and policy, and its turn at what it shares with others.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};

use rondo_exec::{AgentCall, Host, Request, Stop};
use rondo_machine::{Code, Event, Facts, Failure, Launch, Millis, Work};
use rondo_spec::activity::{Access, Kind};
use rondo_spec::config::Config;
use rondo_spec::policy::Effective;
use rondo_spec::task::Task;
use serde_json::{Value, json};

use super::turns::Waiter;
use super::{Report, Shared, crew};
use crate::lock::{Mode, POLL};
use crate::{now, tasks, tools};

pub(super) struct Preparation<'a> {
    shared: &'a Shared,
    launch: &'a Launch,
    stop: &'a Stop,
    /// Held until the launch is over.
    pub locks: Vec<File>,
    /// The provider account that the launch spends from.
    pub account: Option<String>,
    /// Set instead of launching when that account is out of quota, or the budget has been used up meanwhile.
    pub deferred_until: Cell<Option<Millis>>,
}

impl<'a> Preparation<'a> {
    pub fn new(shared: &'a Shared, launch: &'a Launch, stop: &'a Stop) -> Self {
        Self { shared, launch, stop, locks: Vec::new(), account: None, deferred_until: Cell::default() }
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
        self.locks = self.take_turns(&folder, agent.as_ref())?;
        // Last, because the wait for a turn is when another step runs into a limit.
        if let Some(account) = &self.account {
            self.shared.catch_up();
            self.keep_to_budget()?;
            runtime.store.paused_until(account, now())?.map_or(Ok(()), |until| self.defer(until))?;
        }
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
    fn take_turns(&self, folder: &Path, agent: Option<&AgentCall>) -> Result<Vec<File>, Failure> {
        let Shared { runtime, run, loop_folders, .. } = self.shared;
        // A loop activity that waits for more budget keeps its folder, so nothing may go on waiting for it.
        let pause = || self.stop.sleep(POLL).and_then(|()| self.keep_to_budget());
        let launch_dir = runtime.home.launch_dir(&run.id, self.launch.id);
        let waiter = Waiter { home: &runtime.home, launch_dir: &launch_dir, pause: &pause };
        let take_folder = |mode| {
            while loop_folders.go_before(&self.launch.path) {
                pause()?;
            }
            waiter.folder(folder, mode)
        };
        let mut locks = Vec::new();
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
                    locks.push(take_folder(mode)?);
                }
            }
            Work::Survey | Work::Worktree => {}
        }
        if let Some((call, limit)) = agent.and_then(|call| Some((call, call.crew.max_concurrent?))) {
            locks.push(waiter.crew_seat(&call.crew_name, limit)?);
        }
        Ok(locks)
    }

    /// Hands the launch back to the machine, which looks at the budget again at once and holds the step back.
    fn keep_to_budget(&self) -> Result<(), Failure> {
        if self.shared.is_overspent() { self.defer(now()) } else { Ok(()) }
    }

    /// The error only ends the preparation; it is never reported.
    fn defer(&self, until: Millis) -> Result<(), Failure> {
        self.deferred_until.set(Some(until));
        Err(Failure::new(Code::Failed, "the launch was put off"))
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
        self.shared.reports.send(Report::Event(event)).map_err(|_| Failure::cancelled())
    }

    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure> {
        self.shared.host(self.launch).audit(event, detail)
    }
}

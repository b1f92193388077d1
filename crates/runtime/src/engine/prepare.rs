//! Turns a launch into a request: its folder, its crew and policy, and the locks on what it shares with others.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use rondo_agents::{AgentCall, Conversation, DIRECTIONS};
use rondo_exec::actions::{PR_HANDOFF, WORKTREE_SETUP};
use rondo_exec::{Host, Request};
use rondo_machine::{
    AuditEvent, BlobRef, Chore, Code, Event, Failure, Launch, LoopWork, Payload, Share, StepKind, Work, Worktree,
};
use rondo_sandbox::{Secret, Secrets};
use rondo_spec::activity::{Access, Kind};
use rondo_spec::config::{Config, Provider};
use rondo_spec::frozen::{FrozenJob, Player};
use rondo_spec::policy::{ASK, Effective};
use rondo_spec::task::Task;
use rondo_spec::withheld::Masks;
use rondo_store::StepFilter;
use serde_json::{Value, json};

use super::launch_locks::{LockWaiter, LoopFolders};
use super::{leftovers, settings};
use crate::definitions::{self, crews};
use crate::lock::{Mode, locked};
use crate::{Run, Runtime, Workspace, access, tasks};

/// Prepares the launches of one run, under either engine.
pub struct Preparer {
    pub runtime: Runtime,
    pub run: Run,
    pub workspace: Workspace,
    pub loop_folders: LoopFolders,
    /// The fork that the run is, or is below.
    pub(super) fork: Option<Run>,
    /// The configuration as it was first read. It serves actions that start no program, to which a later edit makes no difference.
    first_config: OnceLock<Config>,
    mask_key: String,
    /// What [`settings::step_secrets`] gave, once a launch has needed it.
    step_secrets: OnceLock<Vec<String>>,
    readers: OnceLock<rondo_exec::Readers>,
    /// The large input that a launch last had. Each item of a fan-out may be given the same.
    last_input: Mutex<Option<(BlobRef, Arc<Value>)>>,
}

/// Whether a job commits, merges or otherwise needs a repository.
pub fn uses_git(job: &FrozenJob) -> bool {
    job.job.has_isolated_steps()
        || job.all_activities().any(|activity| match &activity.kind {
            Kind::Action(action) => takes_folder_alone(&action.action),
            Kind::Loop(_) => true,
            _ => false,
        })
}

/// Whether a job needs its steps' writes in the checkout told from the user's: to commit them, or to hand them to
/// another run.
pub(crate) fn watches_checkout(job: &FrozenJob) -> bool {
    uses_git(job) || job.starts_runs()
}

/// Whether a job pays an agent for work that must pass the workspace's check to land, and has no `preflight` to find
/// out first whether any could.
fn needs_base_check(job: &FrozenJob) -> bool {
    let uses = |name: &str| job.all_activities().any(|activity| activity.runs(name));
    let has_agent = job.all_activities().any(|activity| matches!(activity.kind, Kind::Agent(_)));
    has_agent && uses("land") && !uses("preflight")
}

fn takes_folder_alone(action: &str) -> bool {
    rondo_exec::actions::find(action).is_some_and(|found| found.takes_folder_alone)
}

/// The agent whose turn a part of a loop activity is.
pub(super) fn player(work: &LoopWork) -> Option<&Player> {
    work.cast.roles.iter().find(|player| Some(&*player.id) == work.part.agent())
}

impl Preparer {
    pub fn new(runtime: &Runtime, run: &Run) -> crate::Result<Self> {
        let workspace = runtime.workspace_of(run)?;
        let mut run = run.clone();
        if let Some(step) = &mut run.setup.called_from {
            step.folder = access::after_moves(runtime, &workspace.id, &step.folder)?;
        }
        // Read now, so that there is a sound one to fall back on when a run that has queued comes to its first step.
        let first_config =
            settings::config(runtime, &workspace, &run.id).map_or_else(|_| OnceLock::new(), OnceLock::from);
        Ok(Self {
            fork: super::fork::enclosing(runtime, &run)?,
            runtime: runtime.clone(),
            run,
            workspace,
            loop_folders: LoopFolders::default(),
            first_config,
            mask_key: runtime.store.identity()?,
            step_secrets: OnceLock::new(),
            readers: OnceLock::new(),
            last_input: Mutex::default(),
        })
    }

    /// The store as `launch` reaches it.
    pub fn host(&self, launch: &Launch) -> Arc<dyn Host> {
        (self.runtime.registry.host)(&self.runtime, &self.workspace, &self.run.id, launch)
    }

    /// Settles all that `exec` needs to carry out a launch.
    pub fn request(&self, launch: &Launch) -> Result<Request, Failure> {
        let Self { runtime, run, workspace, .. } = self;
        if !rondo_exec::is_instant(launch) {
            access::require_in_place(runtime, workspace)?;
            leftovers::refuse_launch(runtime, run, launch)?;
        }
        let config = self.config(launch)?;
        let (told, input) = super::rejections::with_rejection(runtime, run, launch, self.input(launch)?)?;
        let mut workspace_path = input["workspace_path"].clone();
        if Masks::of(&self.mask_key).are_in(&workspace_path) {
            workspace_path = settings::secrets(runtime, run, &config)?.restore(workspace_path);
        }
        let (folder, worktree) = self.folder(launch, &workspace_path)?;
        let agent = self.agent(launch, &config, &input).inspect_err(|refusal| {
            if refusal.code == Code::Policy {
                let _ = self.host(launch).audit(AuditEvent::AgentRefused { reason: refusal.message.clone() });
            }
        })?;
        let needs_base = agent.is_some() || matches!(&launch.work, Work::Chore(chore) if chore.lane().is_some());
        let base_commit = if needs_base { self.base_commit(worktree.as_ref()) } else { None };
        let mut launch = told;
        if rondo_exec::delivers(&launch) {
            self.add_related_checks(&mut launch, &folder)?;
        }
        self.for_fork(Request {
            format: Request::FORMAT,
            run_id: run.id.clone(),
            workspace: workspace.root.clone(),
            folder,
            subfolder: run.setup.subfolder.clone(),
            worktree,
            starts_from: run.setup.called_from.as_ref().and_then(|step| step.files.clone()),
            earlier_worktree: None,
            hold: None,
            follow_up: None,
            borrows_tasks: false,
            checkout: run.setup.checkout.clone(),
            start_commit: run.setup.start_commit.clone(),
            base_commit,
            dirty_at_start: run.setup.dirty_at_start.clone(),
            worktrees_root: runtime.home.worktrees(),
            hidden: vec![runtime.home.store(), runtime.home.config_file()],
            checks_base: launch.work == Work::Worktree && needs_base_check(&*runtime.store.frozen_job(run.key)?),
            failure_codes: self.failure_codes(&launch)?,
            may_commit: !run.setup.forbid_commits,
            workflow: config.workflow.clone(),
            execution: config.execution.clone(),
            agent,
            share: Share::default(),
            mask_key: self.mask_key.clone(),
            crew_secrets: self.crew_secrets_in(&input, &config),
            step_secrets: self.step_secrets(&launch)?,
            readers: self.readers()?,
            parsed_input: Some(input),
            hosted: None,
            launch,
        })
    }

    /// What the run's steps have failed with, if `launch` decides by that whether to publish their work.
    fn failure_codes(&self, launch: &Launch) -> Result<Vec<Code>, Failure> {
        if launch.action_name() != Some(PR_HANDOFF.info.name) {
            return Ok(Vec::new());
        }
        let steps = self.runtime.store.steps(self.run.key, &StepFilter::default())?;
        // A turn's failure counts once it has failed its loop activity.
        let faults = steps.iter().filter(|step| step.kind != StepKind::Turn).filter_map(|step| step.error.as_ref());
        Ok(faults.map(|fault| fault.failure.code).collect())
    }

    /// The commit that work in `worktree`, or else in the checkout, began from. A child's own worktree may start from
    /// what its parent's agents have committed, so the parent's counts there.
    fn base_commit(&self, worktree: Option<&Worktree>) -> Option<String> {
        let (mut run, mut worktree) = (self.run.clone(), worktree.cloned());
        while let (Some(step), Some(parent)) = (&run.setup.called_from, &run.parent) {
            let is_derived = worktree.is_none() || worktree == run.setup.worktree || worktree == step.worktree;
            if !is_derived {
                break;
            }
            worktree = step.worktree.clone();
            run = self.runtime.stored_run(parent).ok()?;
        }
        worktree.map(|worktree| worktree.base_sha).or(run.setup.start_commit)
    }

    /// The launch's input, as `exec` takes it.
    fn input(&self, launch: &Launch) -> Result<Arc<Value>, Failure> {
        let load = || -> Result<_, Failure> {
            Ok(Arc::new(rondo_exec::with_run_id(launch.input.load(&self.runtime.store.blobs)?, &self.run.id)))
        };
        let Payload::Blob(blob) = &launch.input else { return load() };
        let mut last = locked(&self.last_input);
        match &*last {
            Some((known, input)) if known == blob => Ok(input.clone()),
            _ => Ok(last.insert((blob.clone(), load()?)).1.clone()),
        }
    }

    /// The names of the steps' secrets. Those of `launch` may have come with a reload since the others were read.
    fn step_secrets(&self, launch: &Launch) -> Result<Vec<String>, Failure> {
        if self.step_secrets.get().is_none() {
            let _ = self.step_secrets.set(settings::step_secrets(&self.runtime, &self.run)?);
        }
        // A check that is repeated may be another run's.
        let of_checks = launch.checks.iter().flat_map(|check| &check.secrets);
        Ok(self.step_secrets.get().into_iter().flatten().chain(&launch.secrets).chain(of_checks).cloned().collect())
    }

    fn readers(&self) -> Result<rondo_exec::Readers, Failure> {
        if let Some(readers) = self.readers.get() {
            return Ok(*readers);
        }
        let readers = settings::readers(&self.runtime, &self.run)?;
        Ok(*self.readers.get_or_init(|| readers))
    }

    /// The secrets from the crews' `env` whose masks are in `input`.
    fn crew_secrets_in(&self, input: &Value, config: &Config) -> Vec<Secret> {
        let mut secrets: Vec<_> = settings::crew_secrets(config).collect();
        if secrets.is_empty() || !Masks::of(&self.mask_key).are_in(input) {
            return Vec::new();
        }
        secrets.retain(|value| {
            Secrets::sealing_with(&self.mask_key, [value.clone()]).is_ok_and(|one| one.restore(input.clone()) != *input)
        });
        secrets
    }

    fn config(&self, launch: &Launch) -> Result<Cow<'_, Config>, Failure> {
        let starts_no_program = launch.work != Work::RecordFiles && rondo_exec::runs_in_process(launch);
        if let Some(config) = self.first_config.get()
            && starts_no_program
        {
            return Ok(Cow::Borrowed(config));
        }
        let config = settings::config(&self.runtime, &self.workspace, &self.run.id)?;
        self.first_config.get_or_init(|| config.clone());
        Ok(Cow::Owned(config))
    }

    /// Where the step works, and the worktree that its launch is told of.
    fn folder(&self, launch: &Launch, workspace_path: &Value) -> Result<(PathBuf, Option<Worktree>), Failure> {
        let (setup, checkout) = (&self.run.setup, &self.workspace.root);
        if launch.work == Work::Worktree {
            return Ok((checkout.clone(), setup.worktree.clone()));
        }
        let nearest = launch.worktree.as_deref().or(setup.worktree.as_ref());
        let (start, inherited) = match (nearest, &setup.called_from) {
            (Some(worktree), _) => (worktree.path.join(&setup.subfolder), Some(worktree)),
            (None, Some(step)) => (step.folder.clone(), step.worktree.as_ref()),
            (None, None) => (checkout.clone(), None),
        };
        let folder: PathBuf = match workspace_path {
            Value::Null => start.components().collect(),
            Value::String(path) => start.join(path).components().collect(),
            other => {
                return Err(Failure::new(Code::InvalidInput, format!("`workspace_path` must be text, not {other}")));
            }
        };
        // A new worktree starts from its base, whichever one the step that makes it is in.
        let makes_one = launch.action_name() == Some(WORKTREE_SETUP.info.name);
        let inherited = inherited.filter(|worktree| !makes_one && folder.starts_with(&worktree.path));
        Ok((folder, inherited.or(setup.worktree.as_ref()).cloned()))
    }

    /// The crew, tools and tasks of a launch that runs an agent's CLI.
    fn agent(&self, launch: &Launch, config: &Config, input: &Value) -> Result<Option<AgentCall>, Failure> {
        let Self { runtime, run, workspace, .. } = self;
        let call = match &launch.work {
            Work::Activity(activity) => {
                let Kind::Agent(agent) = &activity.kind else { return Ok(None) };
                let tasks = tasks::of_step(runtime, workspace, input, &run.setup.tasks)?;
                let mut policy = crews::policy(agent, &tasks, &definitions::tool_registry(runtime)?)?;
                if launch.attachment().is_some() {
                    // The person is right there.
                    policy.callable.retain(|tool| tool != ASK);
                }
                let found =
                    crews::named(config, self.crew_of_step(launch, input), run.setup.crew.as_deref(), &tasks, agent)?;
                let (crew_name, crew) = found.ok_or_else(crews::none_found)?;
                let crew = self.with_forks_model(launch, input, crew);
                let tasks = self.with_directions(&tasks, launch)?;
                let call = AgentCall { crew_name, crew, fallback_for: None, policy, tasks };
                self.with_fallback(config, call, self.bound_provider(launch))?
            }
            Work::Loop(work) => {
                let found = player(work).and_then(|player| crews::for_harness(config, work.cast.harness, player));
                let Some(found) = found else { return Ok(None) };
                let (crew_name, crew) = self.forks_crew_for(config, work)?.unwrap_or(found);
                AgentCall { crew_name, crew, fallback_for: None, policy: Effective::default(), tasks: Vec::new() }
            }
            Work::RecordFiles | Work::Worktree | Work::Chore(_) => return Ok(None),
        };
        Ok(Some(call))
    }

    /// `tasks` as the envelope shows them, each with what people have told the other agents that worked on it.
    fn with_directions(&self, tasks: &[Task], launch: &Launch) -> Result<Vec<Value>, Failure> {
        let Self { runtime, run, workspace, .. } = self;
        let mut shown: Vec<_> = tasks.iter().map(|task| self.task_for_agent(task)).collect();
        for heard in &launch.heard {
            let input: Value = heard.input.load(&runtime.store.blobs)?;
            let theirs = tasks::of_step(runtime, workspace, &input, &run.setup.tasks)?;
            let mut direction = json!(heard.message);
            direction["step"] = json!(heard.step);
            for (task, shown) in tasks.iter().zip(&mut shown) {
                if theirs.iter().any(|other| other.id == task.id) {
                    match &mut shown[DIRECTIONS] {
                        Value::Array(earlier) => earlier.push(direction.clone()),
                        none => *none = json!([direction]),
                    }
                }
            }
        }
        Ok(shown)
    }

    /// The provider of the conversation that a launch cannot do without: another step's, or one that a person opens.
    fn bound_provider(&self, launch: &Launch) -> Option<Provider> {
        let is_bound = launch.continues.is_some() || launch.attachment().is_some();
        let saved = launch.continuation.as_ref().filter(|_| is_bound)?.conversation.as_ref()?;
        let saved: Conversation = saved.load(&self.runtime.store.blobs).ok()?;
        (!saved.is_foreign_to(&self.run.id)).then(|| saved.provider())
    }

    /// Waits for the locks that a launch needs: always the folder before the crew's seat, so that two launches cannot
    /// wait for each other. `pause` lets a moment pass; its error ends the wait.
    pub fn take_locks(
        &self,
        request: &Request,
        folder: &Path,
        pause: &dyn Fn() -> Result<(), Failure>,
    ) -> Result<Vec<File>, Failure> {
        let (launch, agent) = (&request.launch, request.agent.as_ref());
        let Self { runtime, run, loop_folders, .. } = self;
        // Most launches take no lock.
        let launch_dir = LazyCell::new(|| runtime.home.launch_dir(&run.id, launch.id));
        let waiter = || LockWaiter { home: &runtime.home, launch_dir: &launch_dir, pause };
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
                    Kind::Agent(agent) if agent.access == Access::ReadOnly => Some(Mode::Shared),
                    Kind::Action(action) if takes_folder_alone(&action.action) => Some(Mode::Alone),
                    _ => None,
                };
                if let Some(mode) = mode {
                    loop_folders.yield_to(&launch.path);
                    locks.push(take_folder(mode)?);
                }
            }
            Work::Chore(chore) if chore.lane().is_none() => {
                loop_folders.yield_to(&launch.path);
                locks.push(take_folder(if **chore == Chore::Start { Mode::Shared } else { Mode::Alone })?);
            }
            Work::RecordFiles | Work::Worktree | Work::Chore(_) => {}
        }
        if let Some(call) = agent
            && let Some(limit) = call.crew.max_concurrent
        {
            locks.push(waiter().crew_seat(&call.crew_name, limit)?);
        }
        Ok(locks)
    }

    /// Puts an agent's launch in the audit trail before the agent exists, and gives the event for the journal.
    pub fn announce(&self, request: &Request) -> Result<Option<Event>, Failure> {
        let (launch, Some(call)) = (&request.launch, &request.agent) else { return Ok(None) };
        let facts = call.facts();
        self.host(launch).audit(AuditEvent::AgentLaunched {
            attempt: launch.attempt,
            crew: facts.crew.clone(),
            provider: facts.provider.clone(),
            model: facts.model.clone(),
            effort: facts.effort.clone(),
            tools: facts.tools.clone(),
            required_tools: call.policy.required_tools.clone(),
            notes: facts.notes.clone(),
            tasks: call.tasks.iter().filter_map(|task| task["id"].as_str()).map(String::from).collect(),
        })?;
        Ok(Some(Event::Dispatched { path: launch.path.clone(), launch: launch.id, facts: Box::new(facts) }))
    }
}

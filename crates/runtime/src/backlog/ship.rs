//! Starting the run that ships one task.

use rondo_git::Repo;
use rondo_git::forge::Forge;
use rondo_machine::Failure;
use rondo_spec::activity::Kind;
use rondo_spec::catalog::{DefinitionKind, Layer};
use rondo_spec::config::{Config, Provider, ShipMode};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Budget;
use rondo_spec::task::{Status, Task};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::following::{Until, refuse_exposed_token, refuse_unless_job_follows};
use crate::access::Role;
use crate::definitions::{self, crews};
use crate::engine::{self, Attendance};
use crate::runs::{self, Created, NewRun, Owner};
use crate::tasks::board::{Board, Obstacle};
use crate::tasks::holding;
use crate::{Caller, Error, Result, Run, Workspace, require_version, version_of};

/// How shipped work reaches the base branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// Merge into the base branch.
    Local,
    /// Push, and open a pull request.
    Pr,
}

impl Delivery {
    /// That of a ship which names none.
    pub fn by_default(config: &Config, repo: &Repo) -> Result<Self> {
        Ok(match config.workflow.ship_mode {
            Some(ShipMode::Local) => Self::Local,
            Some(ShipMode::Pr) => Self::Pr,
            None if repo.remote()?.is_some() => Self::Pr,
            None => Self::Local,
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ShipOptions {
    /// Unset: `[workflow] ship_mode`, or else `pr` if the repository has a remote.
    pub mode: Option<Delivery>,
    pub base: Option<String>,
    pub crew: Option<String>,
    /// Limits for each run by itself.
    pub budget: Budget,
    /// What [`super::begin_drain`] gave, for runs that share a budget.
    pub drain: Option<String>,
    pub until: Until,
    /// Take up each task's open pull request, in place of new work. That goes at least until it is green.
    pub continues: bool,
    /// The label that vouches for an issue's text, and that the issue must keep for the work to go on.
    pub label: Option<String>,
    /// Drive the runs on this machine, whatever `[engine]` says.
    #[serde(default)]
    pub embedded: bool,
}

/// Starts ship runs in a workspace that is known to be fit for them.
pub struct Shipper {
    pub(super) caller: Caller,
    pub(super) workspace: Workspace,
    pub(super) mode: Delivery,
    until: Until,
    pub(super) continues: bool,
    /// Whose runs they are: the caller's, or a routine's.
    pub(super) owner: String,
    destination: Option<String>,
    /// `[workflow] check`, as it was when the person asked.
    pub(super) check: Option<String>,
    /// Every run's request, but for its task.
    pub(super) request: NewRun,
}

/// What shipping one task would do.
#[derive(Debug, Clone, Serialize)]
pub struct ShipPlan {
    pub mode: Delivery,
    pub until: Until,
    /// Whether it takes up the task's open pull request.
    pub continues: bool,
    pub base: String,
    /// Where a new pull request goes, as a sentence.
    pub destination: Option<String>,
    /// Whether anything goes to the remote. Workers push also what they merge.
    pub pushes: bool,
    /// The file of a job that replaces the built-in one, and may do other things.
    pub own_job: Option<String>,
    /// `[workflow] check`. Without one, no tests run before delivery.
    pub check: Option<String>,
    /// Why the task cannot start now.
    pub obstacle: Option<String>,
    /// For [`Shipper::detach_as_seen`]. It changes with the task, and with all of the above.
    pub version: String,
}

/// What came of trying to start a task.
pub(super) enum Start {
    Created(Box<Created>),
    Held(Hold),
}

/// Why a task has to wait.
pub(super) struct Hold {
    pub reason: String,
    /// Whether a live run may end the wait.
    pub passing: bool,
}

impl Shipper {
    /// Settles how tasks will be delivered, and refuses now what would only fail after an agent has been paid.
    pub fn new(caller: &Caller, workspace: &Workspace, options: ShipOptions) -> Result<Self> {
        caller.check(Role::Operator, &workspace.id)?;
        let repo = Repo::open(&workspace.root)?;
        repo.first_commit_made()?;
        let ShipOptions { until, continues, .. } = options;
        let until = if continues && until == Until::Opened { Until::Green } else { until };
        let follows = until != Until::Opened;
        let mode = match options.mode {
            Some(mode) => mode,
            None if follows => Delivery::Pr,
            None => Delivery::by_default(&definitions::config(caller, workspace)?, &repo)?,
        };
        if follows && mode == Delivery::Local {
            return Err(Error::invalid("a local ship has no pull request to follow")
                .with_hint("leave out `--mode local`, or `--until` and `--continue`"));
        }
        if mode == Delivery::Pr {
            repo.require_remote()?;
        }
        let mut config = definitions::config(caller, workspace)?;
        engine::settle(&mut config, options.embedded, None);
        // A worker has an identity and a login of its own, which each run looks at before it spends anything.
        let is_local = engine::configured(&config).runs_agents_here();
        if is_local {
            repo.require_commits()?;
        }
        let forge = match mode {
            // It is this machine that polls, whichever runs the steps.
            Delivery::Pr if is_local || follows => {
                Some(repo.require_forge(&config.workflow.pull_requests).map_err(Failure::from)?)
            }
            Delivery::Pr => Forge::of(&repo, &config.workflow.pull_requests).ok(),
            Delivery::Local => None,
        };
        let base = match options.base.or(config.workflow.base_branch.clone()) {
            Some(base) => Some(base),
            None => repo.default_branch()?,
        };
        let base = base.ok_or_else(|| Error::invalid("there is no base branch").with_hint("name one with `--base`"))?;
        repo.check_branch_name(&base)?;
        let ShipOptions { crew, budget, drain, label, embedded, .. } = options;
        let mut request =
            NewRun { source: holding::SHIP_JOB.into(), crew, budget, drain, embedded, ..NewRun::default() };
        request.input.values.extend([("mode".into(), json!(mode)), ("base_branch".into(), base.into())]);
        request.input.values.extend(label.map(|label| ("label".to_owned(), Value::from(label))));
        if follows {
            request.input.values.insert("until".into(), json!(until));
        }

        let mut trial = request.clone();
        trial.input.values.extend([("task_id".into(), json!("TASK")), ("task_ids".into(), json!(["TASK"]))]);
        let job = runs::draft(caller, workspace, &trial)?.job;
        refuse_without_agents(&job, &config)?;
        if follows {
            refuse_unless_job_follows(&job, if continues { &["until", "pull_request"] } else { &["until"] })?;
            refuse_exposed_token(&config, &repo)?;
        }
        Ok(Self {
            caller: caller.clone(),
            workspace: workspace.clone(),
            mode,
            until,
            continues,
            owner: caller.name(),
            destination: forge.filter(|_| !continues).map(|forge| forge.destination()).transpose()?,
            check: config.workflow.check.clone(),
            request,
        })
    }

    /// Where its pull requests go, as a sentence. Unset if it opens none.
    pub fn destination(&self) -> Option<&str> {
        self.destination.as_deref()
    }

    /// The task with this id, if it may be shipped once nothing stands in its way.
    pub(super) fn shippable(&self, id: &str) -> Result<Task> {
        Ok(self.shippable_with_pull_request(id)?.0)
    }

    /// What shipping `task` would do now.
    pub fn plan(&self, task: &Task) -> Result<ShipPlan> {
        let obstacle = match self.shippable(&task.id) {
            Ok(_) => self.hold(&Board::of(&self.caller.runtime, &self.workspace)?, task)?.map(|hold| hold.reason),
            Err(refusal) => Some(refusal.message),
        };
        let base = self.request.input.values["base_branch"].as_str().unwrap_or_default().to_owned();
        let (caller, workspace) = (&self.caller, &self.workspace);
        let pushes = self.mode == Delivery::Pr
            || !engine::configured(&definitions::config(caller, workspace)?).runs_agents_here();
        let catalog = definitions::catalog(caller, workspace, &[])?;
        let job = catalog.find(DefinitionKind::Job, holding::SHIP_JOB)?;
        let own_job = (job.origin.layer != Layer::Builtin).then(|| job.origin.path.clone());
        let version = version_of(&(
            task,
            &self.request.input.values,
            self.continues,
            &self.destination,
            pushes,
            job.text(),
            &self.check,
            &obstacle,
        ));
        Ok(ShipPlan {
            mode: self.mode,
            until: self.until,
            continues: self.continues,
            base,
            destination: self.destination.clone(),
            pushes,
            own_job,
            check: self.check.clone(),
            obstacle,
            version,
        })
    }

    /// Ships one task in the background, unless its plan is no longer the one that was `seen`. Gives the run's warnings too.
    pub fn detach_as_seen(&self, id: &str, seen: &str) -> Result<(Run, Vec<String>)> {
        let is_as_seen =
            |task: &Task| require_version(&format!("{id}, or how it is shipped,"), seen, &self.plan(task)?.version);
        match self.try_start_if(id, is_as_seen)? {
            Start::Created(created) => Ok((created.handle.detach()?, created.warnings)),
            Start::Held(hold) => Err(Error::refused(hold.reason)),
        }
    }

    /// Creates the task's run and gives it the task, unless the task has to wait.
    pub(super) fn try_start(&self, id: &str) -> Result<Start> {
        self.try_start_if(id, |_| Ok(()))
    }

    fn try_start_if(&self, id: &str, check: impl FnOnce(&Task) -> Result<()>) -> Result<Start> {
        let (runtime, workspace) = (&self.caller.runtime, &self.workspace);
        let _lock = holding::lock_shipping(runtime, &workspace.id)?;
        let (task, open) = self.shippable_with_pull_request(id)?;
        check(&task)?;
        if let Some(hold) = self.hold(&Board::of(runtime, workspace)?, &task)? {
            return Ok(Start::Held(hold));
        }
        let mut new = NewRun { tasks: vec![task.id.clone()], ..self.request.clone() };
        if let Some(pull) = open {
            let number = pull.number.to_string();
            new.input.values.extend([("pull_request".into(), number.into()), ("base_branch".into(), pull.base.into())]);
            if let Some(comment) = task.sent_back() {
                new.input.values.insert("changes".into(), comment.text.as_str().into());
            }
        }
        let created = runs::create_as(runtime, Owner { name: &self.owner, parent: None }, workspace, &new)?;
        super::taking::begin_ship(runtime, &created.handle.run, &task.id)?;
        Ok(Start::Created(Box::new(created)))
    }

    /// The first thing that keeps the task from starting now.
    pub(super) fn hold(&self, board: &Board, task: &Task) -> Result<Option<Hold>> {
        // Its work is done, so what others do no longer stands in its way.
        if self.continues {
            return Ok(None);
        }
        for obstacle in board.obstacles(task) {
            if let Obstacle::Dependency(other) = obstacle
                && self.builds_on(other)?
            {
                continue;
            }
            let passing = obstacle.run().is_some_and(|id| self.is_live(id).unwrap_or(false));
            return Ok(Some(Hold { reason: format!("{} {obstacle}", task.id), passing }));
        }
        Ok(None)
    }

    /// Whether a run will move on by itself.
    fn is_live(&self, id: &str) -> Result<bool> {
        let runtime = &self.caller.runtime;
        let run = runtime.stored_run(id)?;
        Ok(matches!(engine::of(&run).attendance(runtime, &run)?, Attendance::Held | Attendance::Scheduled))
    }

    /// Whether a dependency's work is in the base already: it is in review, and was merged locally into the same one.
    fn builds_on(&self, dependency: &Task) -> Result<bool> {
        let (Delivery::Local, Status::Review, Some(run)) = (self.mode, dependency.status, &dependency.job_run_id)
        else {
            return Ok(false);
        };
        let runtime = &self.caller.runtime;
        let input: Value = runtime.load(runtime.stored_run(run)?.setup.input.as_ref())?;
        Ok(["mode", "base_branch"].iter().all(|key| input.get(key) == self.request.input.values.get(*key)))
    }
}

/// Refuses a job that needs an agent when there is none to choose. A task or a step may yet choose which.
fn refuse_without_agents(job: &FrozenJob, config: &Config) -> Result<()> {
    let needs_one = job.all_activities().any(|activity| matches!(activity.kind, Kind::Agent(_)));
    let is_installed = |vendor: &Provider| which::which(vendor.name()).is_ok();
    if needs_one
        && engine::configured(config).runs_agents_here()
        && config.crews.is_empty()
        && !Provider::VENDORS.iter().any(is_installed)
    {
        return Err(crews::none_found().into());
    }
    Ok(())
}

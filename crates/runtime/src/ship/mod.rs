//! Shipping: one run of the job `ship` for each task, and never two at once.

pub(crate) mod board;
mod drain;
mod setbacks;

use std::fs::File;

use jiff::Timestamp;
use rondo_exec::git::Repo;
use rondo_spec::activity::Kind;
use rondo_spec::config::{Config, Provider};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::task::{Actor, Status, Task, TaskPatch};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::board::{Board, Obstacle};
pub use self::drain::{Selection, Shipped};
use crate::dispatch::crew;
use crate::{Created, Error, NewRun, Result, Run, RunFilter, RunStatus, Runtime, Workspace};

const JOB: &str = "ship";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// Merge into the base branch.
    Local,
    /// Push, and open a pull request.
    Pr,
}

#[derive(Debug, Clone, Default)]
pub struct ShipOptions {
    /// Unset: `pr` if the repository has a remote.
    pub mode: Option<Delivery>,
    pub base: Option<String>,
    pub crew: Option<String>,
    pub created_by: String,
}

/// Starts ship runs in a workspace that is known to be fit for them.
pub struct Shipper {
    runtime: Runtime,
    workspace: Workspace,
    mode: Delivery,
    /// Every run's request, but for its task.
    request: NewRun,
}

/// Why a task has to wait.
struct Hold {
    reason: String,
    /// Whether a live run may end the wait.
    passing: bool,
}

impl Runtime {
    /// Refuses now what would only fail after an agent has been paid.
    pub fn shipper(&self, workspace: &Workspace, options: ShipOptions) -> Result<Shipper> {
        let repo = Repo::open(&workspace.root)?;
        repo.first_commit_made()?;
        let mode = options.mode.unwrap_or(if repo.remote()?.is_some() { Delivery::Pr } else { Delivery::Local });
        if mode == Delivery::Pr {
            repo.require_remote()?;
            which::which("gh").map_err(|_| {
                Error::refused("a pull request needs `gh`, which is not on PATH")
                    .with_hint("install the GitHub CLI, or ship with `--mode local`")
            })?;
        }
        let config = self.config(workspace)?;
        let base = options.base.or(config.workflow.base_branch.clone());
        let base = base.map_or_else(|| repo.default_branch(), |base| Ok(Some(base)))?;
        let base = base.ok_or_else(|| Error::invalid("there is no base branch").with_hint("name one with `--base`"))?;
        repo.check_branch_name(&base)?;
        let mut request =
            NewRun { source: JOB.into(), crew: options.crew, created_by: options.created_by, ..NewRun::default() };
        request.input.values.extend([("mode".into(), json!(mode)), ("base_branch".into(), base.into())]);

        let mut trial = request.clone();
        trial.input.values.extend([("task_id".into(), json!("TASK")), ("task_ids".into(), json!(["TASK"]))]);
        refuse_without_agents(&self.draft(workspace, &trial)?.job, &config)?;
        Ok(Shipper { runtime: self.clone(), workspace: workspace.clone(), mode, request })
    }

    /// Held from looking at a task until its run has it.
    fn shipping_turn(&self, workspace: &str) -> Result<File> {
        self.home.wait_for_turn(&format!("ship {workspace}"))
    }

    fn refuse_if_shipping(&self, workspace: &str, task: &Task) -> Result<()> {
        let statuses = vec![RunStatus::Queued, RunStatus::InProgress, RunStatus::Waiting];
        let open = RunFilter { workspace: Some(workspace.into()), statuses, ..RunFilter::default() };
        // A run that was cut off just after its creation has not marked its task yet.
        let has_it = |run: &Run| {
            (run.job == JOB && run.setup.tasks.contains(&task.id))
                || (task.status == Status::InProgress && task.job_run_id.as_ref() == Some(&run.id))
        };
        let Some(Run { id, .. }) = self.store.runs(&open)?.into_iter().find(has_it) else { return Ok(()) };
        Err(Error::refused(format!("{} is already being shipped by run {id}", task.id))
            .with_hint(format!("follow it with `rondo resume {id}`, or end it with `rondo cancel {id}`")))
    }

    /// Puts the task in progress for `run`, by way of the backlog if it was blocked.
    fn take_task(&self, workspace: &str, task: &Task, run: &str) -> Result<()> {
        self.store.write_tasks(workspace, |table| {
            let mut task = table.get(&task.id)?.ok_or_else(|| Error::not_found("task", &task.id))?;
            let second_try = task.status == Status::Blocked && task.job_run_id.as_deref() != Some(run);
            for status in second_try.then_some(Status::Backlog).into_iter().chain([Status::InProgress]) {
                task = table.patch(&task, TaskPatch::status(status), &Actor::Engine(run.into()), Timestamp::now())?;
            }
            Ok(())
        })
    }
}

/// A task or a step may yet choose the crew, so this refuses only when there is none to choose.
fn refuse_without_agents(job: &FrozenJob, config: &Config) -> Result<()> {
    let needs_one = job.all_activities().any(|activity| matches!(activity.kind, Kind::Agent(_)));
    let is_installed = |vendor: &Provider| which::which(vendor.name()).is_ok();
    if needs_one && config.temporal.is_none() && config.crews.is_empty() && !Provider::VENDORS.iter().any(is_installed)
    {
        return Err(crew::none_found().into());
    }
    Ok(())
}

impl Shipper {
    /// The task, if it may be shipped once nothing stands in its way.
    fn shippable(&self, id: &str) -> Result<Task> {
        let task = self.runtime.task(&self.workspace, id)?;
        self.runtime.refuse_if_shipping(&self.workspace.id, &task)?;
        let (id, status) = (&task.id, task.status);
        let why = match status {
            Status::Backlog | Status::Blocked if task.approved => return Ok(task),
            Status::Proposed | Status::Backlog | Status::Blocked => format!("is `{status}` and not approved"),
            _ => format!("is `{status}`, and only a task in the backlog is shipped"),
        };
        let force = if status.is_terminal() { " --force" } else { "" };
        Err(Error::refused(format!("{id} {why}"))
            .with_hint(format!("a person can release it with `rondo task update {id} --status backlog{force}`")))
    }

    fn try_start(&self, id: &str) -> Result<Result<Created, Hold>> {
        let Self { runtime, workspace, .. } = self;
        let _turn = runtime.shipping_turn(&workspace.id)?;
        let task = self.shippable(id)?;
        if let Some(hold) = self.hold(&Board::of(runtime, workspace)?, &task)? {
            return Ok(Err(hold));
        }
        let created =
            runtime.create_run(workspace, &NewRun { tasks: vec![task.id.clone()], ..self.request.clone() })?;
        runtime.take_task(&workspace.id, &task, &created.handle.run.id)?;
        Ok(Ok(created))
    }

    fn hold(&self, board: &Board, task: &Task) -> Result<Option<Hold>> {
        for obstacle in board.obstacles(task) {
            if !matches!(obstacle, Obstacle::Dependency(other) if self.builds_on(other)?) {
                let passing = obstacle.run().and_then(|id| self.runtime.run(id).ok());
                let passing = passing.is_some_and(|run| self.runtime.is_driven(&run));
                return Ok(Some(Hold { reason: format!("{} {obstacle}", task.id), passing }));
            }
        }
        Ok(None)
    }

    /// A task in review that was merged locally is already in the base that a local ship starts from.
    fn builds_on(&self, dependency: &Task) -> Result<bool> {
        let (Delivery::Local, Status::Review, Some(run)) = (self.mode, dependency.status, &dependency.job_run_id)
        else {
            return Ok(false);
        };
        let input = self.runtime.view_without_steps(&self.runtime.stored_run(run)?)?.input;
        Ok(["mode", "base_branch"].iter().all(|key| input.get(key) == self.request.input.values.get(*key)))
    }
}

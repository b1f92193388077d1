//! Moving a run along: driving it here or in the background, resuming and cancelling.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rondo_exec::Stop;
use rondo_machine::{Code, Event, Failure, Fault, ReloadPlan, StepPath, StepStatus, Wait};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Budget;
use rondo_store::{Batch, StepFilter, Summary};

use crate::driver::{Driver, Update};
use crate::follower::Follower;
use crate::turner;
use crate::{Error, ErrorKind, Result, Run, RunFilter, RunStatus, Runtime, now};

/// The hidden command that calls [`Runtime::drive_detached`]: `__drive RUN [locked]`.
pub const DRIVE_COMMAND: &str = "__drive";

/// A run that has something to do. Dropping it undriven leaves the run interrupted.
#[derive(Debug)]
#[must_use = "drive or detach it"]
pub struct Handle {
    pub run: Run,
    runtime: Runtime,
    /// Unset while another process drives the run.
    lock: Option<File>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Resume {
    /// Take today's definitions for the steps that have not finished.
    pub reload: bool,
    /// New limits, counted from the start of the run.
    pub budget: Budget,
}

impl Handle {
    pub(crate) fn new(runtime: &Runtime, run: Run, lock: Option<File>) -> Self {
        Self { run, runtime: runtime.clone(), lock }
    }

    /// Drives the run until it ends or waits, or follows the process that does. `cancel` cancels the run.
    pub fn drive(mut self, cancel: &Stop, observe: &mut dyn FnMut(Update)) -> Result<Run> {
        let (runtime, id) = (&self.runtime, &self.run.id);
        let mut follower = Follower::new(runtime, &self.run)?;
        runtime.nudge(&self.run)?;
        loop {
            let lock = self.lock.take().map_or_else(|| runtime.try_drive(&self.run), |lock| Ok(Some(lock)))?;
            let run = runtime.stored_run(id)?;
            follower.catch_up(&run, observe)?;
            let goes_on = run.status.needs_engine()
                || (run.status == RunStatus::Waiting && (lock.is_some() || runtime.workers_wait_for_quota(&run)?));
            if !goes_on {
                return Ok(run);
            }
            if let Some(_held) = lock {
                Driver::load(runtime, &run, observe).inspect_err(|error| runtime.give_up(&run, error))?.run(cancel)?;
                return runtime.stored_run(id);
            }
            follower.wait(&run, cancel, observe)?;
        }
    }

    /// [`Self::drive`] with nobody watching.
    pub fn wait(self) -> Result<Run> {
        self.drive(&Stop::default(), &mut |_| {})
    }

    /// Hands the run to a background process, with its lock still held, so that it never reads as interrupted.
    pub fn detach(self) -> Result<Run> {
        if self.run.setup.on_workers.is_some() {
            self.runtime.nudge(&self.run)?;
            return self.runtime.run(&self.run.id);
        }
        let mut command = Command::new(rondo_exec::step_process::installed_program()?);
        command.arg(DRIVE_COMMAND).arg(&self.run.id).args(self.lock.is_some().then_some("locked"));
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.runtime.home.run_dir(&self.run.id).join("engine.log"))?;
        command.stdin(self.lock.map_or_else(Stdio::null, Stdio::from)).stdout(Stdio::null()).stderr(log);
        let mut child = command.spawn()?;
        // A caller that lives long must not collect zombies.
        std::thread::spawn(move || child.wait());
        self.runtime.run(&self.run.id)
    }
}

impl Runtime {
    /// The other side of [`Handle::detach`]. With `locked`, standard input is the run's lock.
    pub fn drive_detached(&self, run_id: &str, locked: bool) -> Result<Run> {
        // Leaves the terminal's session, so that neither its closing nor its Ctrl-C reaches the run.
        let _ = rustix::process::setsid();
        let lock = locked.then(|| std::io::stdin().as_fd().try_clone_to_owned().map(File::from)).transpose()?;
        Handle::new(self, self.stored_run(run_id)?, lock).wait()
    }

    /// Starts a prepared run, takes up an interrupted or waiting one, or retries what a failed or cancelled one left.
    pub fn resume(&self, run: &Run, options: Resume) -> Result<Handle> {
        check_budget(options.budget)?;
        let lock = self.try_drive(run)?;
        let run = self.stored_run(&run.id)?;
        if run.status == RunStatus::Completed {
            return Ok(Handle::new(self, run, None));
        }
        let mut events = Vec::new();
        if options.reload {
            if lock.is_none() && run.status.needs_engine() {
                return Err(Error::refused(format!("run {} is still running, so it cannot be reloaded", run.id))
                    .with_hint(format!("wait for it, or `rondo cancel {}` first", run.id)));
            }
            events.push(Event::Reloaded { job: self.reloaded(&run)?.0 });
        }
        if options.budget != Budget::default() {
            events.push(Event::BudgetSet { budget: options.budget });
        }
        if events.is_empty() && lock.is_none() && run.status == RunStatus::Waiting {
            // Its own process is waiting for quota, and would never take it off the queue.
            return Ok(Handle::new(self, run, None));
        }
        let _turn = run.status.has_ended().then(|| self.retake_tasks(&run)).transpose()?;
        if run.status.has_ended() {
            events.push(Event::Resumed);
        }
        self.signal(&run, lock, &events)?.ok_or_else(|| Error::refused("the run could not be resumed"))
    }

    /// What a resume would keep and what it would run.
    pub fn plan_resume(&self, run: &Run, reload: bool) -> Result<ReloadPlan> {
        if reload {
            return Ok(self.reloaded(run)?.1);
        }
        let (machine, _) = turner::replay(self, run)?;
        Ok(machine.plan_reload(machine.job()).unwrap_or_default())
    }

    fn reloaded(&self, run: &Run) -> Result<(Arc<FrozenJob>, ReloadPlan)> {
        let workspace = self.workspace_of(run)?;
        let mut config = self.config(&workspace)?;
        config.temporal.take_if(|_| run.setup.on_workers.is_none());
        config.user = self.store.user_defaults(&run.setup.created_by)?.or(&config.user);
        let mut job = self.freeze(&workspace, &run.setup.source, &run.setup.scope, &config)?.0;
        job.job.budget = run.setup.budget.or(job.job.budget);
        let job = Arc::new(job);
        self.preview(&job, &config, run.setup.crew.as_deref(), &[], false, &mut Vec::new())?;
        let plan = turner::replay(self, run)?.0.plan_reload(&job).map_err(|conflicts| {
            let list: Vec<_> = conflicts.iter().map(ToString::to_string).collect();
            Error::refused(format!("run {} cannot be reloaded: {}", run.id, list.join("; ")))
                .with_hint("undo those changes, resume without `--reload`, or start a new run")
        })?;
        Ok((job, plan))
    }

    /// Asks for the run to end. Drive the handle to wait until its processes are gone.
    pub fn cancel(&self, run: &Run) -> Result<Handle> {
        let lock = self.try_drive(run)?;
        let run = self.stored_run(&run.id)?;
        match run.status {
            RunStatus::Cancelled => Ok(Handle::new(self, run, None)),
            status if status.has_ended() => {
                Err(Error::refused(format!("run {} has already {}", run.id, status.name())))
            }
            _ => self
                .signal(&run, lock, &[Event::CancelRequested])?
                .ok_or_else(|| Error::refused("the run could not be cancelled")),
        }
    }

    /// The runs, in any workspace, that have something to do and no process to do it. Oldest first.
    pub fn abandoned_runs(&self, at: rondo_machine::Millis) -> Result<Vec<Run>> {
        let statuses = vec![RunStatus::Queued, RunStatus::InProgress];
        let mut runs = self.store.runs(&RunFilter { statuses, ..RunFilter::default() })?;
        runs.extend(self.store.runs_due(at)?);
        runs.retain(|run| run.setup.on_workers.is_none() && !self.is_driven(run));
        runs.sort_by_key(|run| run.key);
        Ok(runs)
    }

    /// Takes up a prepared run or one of [`Self::abandoned_runs`], unless another process has got there first.
    pub fn take_up(&self, run: &Run) -> Result<Option<Handle>> {
        let lock = self.try_drive(run)?;
        let run = self.stored_run(&run.id)?;
        let is_free = lock.is_some() || (run.setup.on_workers.is_some() && run.status == RunStatus::Prepared);
        if !is_free || run.status.has_ended() { Ok(None) } else { self.signal(&run, lock, &[]) }
    }

    /// A run whose record is damaged is marked as failed, or every tick would take it up again.
    pub(crate) fn give_up(&self, run: &Run, error: &Error) {
        if error.kind == ErrorKind::Damaged {
            let failure = Failure { hint: error.hint.clone(), ..Failure::new(Code::Io, &error.message) };
            let result = Some(Arc::new(Fault { path: StepPath::default(), failure }).into());
            let summary = Summary { usage: run.usage, result, ..Summary::of(RunStatus::Failed) };
            let taken = &self.store.signals(run.key).unwrap_or_default();
            let batch = Batch {
                run: run.key,
                length: 0,
                entries: &[],
                records: &[],
                taken,
                summary: Some(&summary),
                now: now(),
            };
            // The caller reports the damage either way.
            let _ = self.store.append(&batch);
        }
    }

    /// Has `rondo serve` tell the run's workflow, if it has one, that there is something to do.
    pub(crate) fn nudge(&self, run: &Run) -> Result<()> {
        if run.setup.on_workers.is_some() && run.status != RunStatus::Prepared && !run.status.has_ended() {
            self.store.nudge(&run.id)?;
        }
        Ok(())
    }

    fn workers_wait_for_quota(&self, run: &Run) -> Result<bool> {
        let waiting = StepFilter::with_status(StepStatus::Waiting);
        Ok(run.setup.on_workers.is_some()
            && self.store.steps(run.key, &waiting)?.iter().any(|step| matches!(step.wait, Some(Wait::Quota { .. }))))
    }

    /// Cancels the runs that this one started, and waits until they have ended.
    pub(crate) fn cancel_children(&self, run: &Run) -> Result<()> {
        let children = self.store.runs(&RunFilter { parent: Some(run.id.clone()), ..RunFilter::default() })?;
        // All are told before any is waited for. One that has just ended by itself refuses.
        let open = children.iter().filter(|child| !child.status.has_ended());
        let handles: Vec<_> = open.filter_map(|child| self.cancel(child).ok()).collect();
        handles.iter().try_for_each(|handle| self.nudge(&handle.run))?;
        for handle in handles {
            handle.wait()?;
        }
        Ok(())
    }

    /// `None` if one of the events answers a question that already has its answer.
    pub(crate) fn signal(&self, run: &Run, lock: Option<File>, events: &[Event]) -> Result<Option<Handle>> {
        if run.setup.input.is_none() {
            return Err(rondo_store::Error::Damaged(format!("run {} cannot be read", run.id)).into());
        }
        let posted = self.store.post(run.key, events, lock.is_none(), now())?;
        posted.then(|| Ok(Handle::new(self, self.stored_run(&run.id)?, lock))).transpose()
    }
}

pub(crate) fn check_budget(budget: Budget) -> Result<()> {
    budget.fault().map_or(Ok(()), |(key, reason)| Err(Error::field(&format!("budget.{key}"), reason)))
}

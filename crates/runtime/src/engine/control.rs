//! Getting an engine to a run: posting events for it, and then driving it, following it or leaving it to itself.

use std::fs::File;

use rondo_machine::{Event, StepStatus, Wait};
use rondo_sandbox::Stop;
use rondo_sandbox::process::inside_step;
use rondo_store::StepFilter;

use super::embedded::Driver;
use super::replay::Replayed;
use super::{Attendance, Follower, Update, mark_if_damaged};
use crate::{Error, Result, Run, RunFilter, RunStatus, Runtime};

/// A run that has something to do. Dropping it undriven leaves the run interrupted.
#[derive(Debug)]
#[must_use = "drive or detach it"]
pub struct Handle {
    pub run: Run,
    /// What whoever asked for this should be told.
    pub warnings: Vec<String>,
    runtime: Runtime,
    /// The right to drive the run here. Unset while something else drives it.
    claim: Option<File>,
    /// The run as its journal leaves it, if that has been read under the claim.
    replayed: Option<Box<Replayed>>,
    /// Whether to stay with the run through waits that need no person.
    stays: bool,
}

impl Handle {
    pub(crate) fn new(runtime: &Runtime, run: Run, claim: Option<File>) -> Self {
        Self { run, warnings: Vec::new(), runtime: runtime.clone(), claim, replayed: None, stays: false }
    }

    /// Has [`Self::drive`] stay with the run through waits that need no person, as a command in the foreground does.
    pub fn staying(self) -> Self {
        Self { stays: true, ..self }
    }

    /// Drives the run until it ends or waits, or follows whatever does. `cancel` cancels the run.
    pub fn drive(mut self, cancel: &Stop, observe: &mut dyn FnMut(Update)) -> Result<Run> {
        let (runtime, id) = (&self.runtime, &self.run.id);
        let engine = super::of(&self.run);
        let mut follower = Follower::of(runtime, &self.run)?;
        engine.notify(runtime, &self.run)?;
        let _watch = cancel.watch(record_cancellation(runtime, &self.run));
        loop {
            let claim = match self.claim.take() {
                Some(claim) => Some(claim),
                None => engine.claim(runtime, id)?,
            };
            let run = runtime.stored_run(id)?;
            follower.catch_up(&run, observe)?;
            // A waiting run may have a timer that is due, or a quota to wait out.
            let goes_on = match run.status {
                RunStatus::Waiting => {
                    claim.is_some()
                        || engine.attendance(runtime, &run)? == Attendance::Scheduled
                        || (self.stays && is_worth_following(runtime, &run)?)
                }
                status => status.needs_engine(),
            };
            if !goes_on {
                return Ok(run);
            }
            if let Some(_held) = claim {
                let replayed = self.replayed.take().map(|replayed| *replayed);
                let driver = Driver::load(runtime, &run, replayed, observe)
                    .inspect_err(|error| mark_if_damaged(runtime, &run, error))?;
                driver.run(cancel, self.stays)?;
                let run = runtime.stored_run(id)?;
                if run.status.has_ended() || !cancel.is_requested() {
                    return Ok(run);
                }
                continue;
            }
            follower.wait(&run, cancel, observe)?;
        }
    }

    /// [`Self::drive`] with nobody watching.
    pub fn wait(self) -> Result<Run> {
        self.drive(&Stop::default(), &mut |_| {})
    }

    /// Lets the run go on in the background, and gives it as it then reads.
    pub fn detach(self) -> Result<Run> {
        super::of(&self.run).detach(&self.runtime, &self.run, self.claim)?;
        current(&self.runtime, &self.run.id)
    }
}

/// What to do the moment that a run's cancellation is asked for: put it in the store and tell its step processes, from
/// the thread that asks. This process may be gone before its engine comes to it, and the run must not go on.
fn record_cancellation(runtime: &Runtime, run: &Run) -> impl FnOnce() + Send + use<> {
    let (runtime, run) = (runtime.clone(), run.clone());
    move || {
        // If this fails, so does the engine's own attempt, which reports it.
        if runtime.store.post_cancellation(run.key, runtime.now()).is_ok() {
            let _ = super::of(&run).notify(&runtime, &run);
            let working = runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::InProgress));
            for launch in working.iter().flatten().filter_map(|step| step.launches.last()) {
                rondo_exec::step_process::ask_to_stop(&runtime.home.launch_dir(&run.id, launch.id));
            }
        }
    }
}

/// Whether one of the run's waits is for a person's decision or for more budget.
pub(crate) fn needs_person(runtime: &Runtime, run: &Run) -> Result<bool> {
    Ok(runtime.waits(run)?.iter().any(Wait::needs_person))
}

/// Whether to stay with a waiting run that is not this process's to drive. A wait for quota has its own process.
fn is_worth_following(runtime: &Runtime, run: &Run) -> Result<bool> {
    Ok(!runtime.waits(run)?.iter().any(|wait| wait.needs_person() || matches!(wait, Wait::Quota { .. })))
}

/// Gets an engine to a run for which a signal may have been left, if it has none because it is waiting. One
/// that this process is unfit to drive stays due, for the tick or whoever else is fit.
pub(crate) fn wake(runtime: &Runtime, run: &Run) -> Result<()> {
    if runtime.store.signals(run.key)?.is_empty() {
        return Ok(());
    }
    let engine = super::of(run);
    if runtime.stored_run(&run.id)?.status == RunStatus::Waiting && is_fit_to_wake(run) {
        let claim = engine.claim(runtime, &run.id)?;
        if runtime.store.queue_if_signalled(run.key, runtime.now())? {
            return engine.detach(runtime, run, claim);
        }
    }
    engine.notify(runtime, run)
}

/// Whether a driver that this process starts would serve the run. One started inside a step would end with that step.
fn is_fit_to_wake(run: &Run) -> bool {
    run.setup.on_workers.is_some() || (lacking_variables(run).is_empty() && !inside_step())
}

/// The variables that the run was created with and this process lacks, so that its steps would fail here or use another
/// account. Workers have their own.
pub(crate) fn lacking_variables(run: &Run) -> Vec<&str> {
    let names = run.setup.variables.iter().map(String::as_str).filter(|_| run.setup.on_workers.is_none());
    names.filter(|name| std::env::var_os(name).is_none_or(|value| value.is_empty())).collect()
}

/// Wakes the waiting runs that have been signalled and left, as a step's own commands must leave them.
pub(super) fn wake_signalled(runtime: &Runtime) -> Result<()> {
    for run in runtime.store.runs_due(runtime.now())? {
        if super::of(&run).attendance(runtime, &run)? == Attendance::Nobody {
            wake(runtime, &run)?;
        }
    }
    Ok(())
}

/// What a person must know of a waiting run that has been signalled, and that nothing has taken up.
pub(crate) fn why_left(runtime: &Runtime, id: &str) -> Result<Option<String>> {
    let run = runtime.stored_run(id)?;
    if run.status != RunStatus::Waiting
        || runtime.store.signals(run.key)?.is_empty()
        || super::of(&run).attendance(runtime, &run)? != Attendance::Nobody
    {
        return Ok(None);
    }
    let when = match lacking_variables(&run)[..] {
        [] if inside_step() => "when this step has ended".to_owned(),
        [] => format!("at the next tick, or with `rondo resume {id}`"),
        ref names => {
            format!("at a tick or a `rondo resume {id}` that has {}, which this process lacks", names.join(", "))
        }
    };
    Ok(Some(format!("Run {id} goes on {when}.")))
}

/// A run as it stands now.
pub(crate) fn current(runtime: &Runtime, id: &str) -> Result<Run> {
    as_it_reads(runtime, runtime.stored_run(id)?)
}

/// A stored run as people are told of it: one that needs an engine and has none is `interrupted`.
pub(crate) fn as_it_reads(runtime: &Runtime, run: Run) -> Result<Run> {
    if !run.status.needs_engine() || super::of(&run).attendance(runtime, &run)? != Attendance::Nobody {
        return Ok(run);
    }
    // It may have come to rest, and its engine left, since the row was read.
    let mut run = runtime.stored_run(&run.id)?;
    if run.status.needs_engine() {
        run.status = RunStatus::Interrupted;
    }
    Ok(run)
}

/// Leaves `events` for the run's engine, and queues the run. `claim` is what [`super::Engine::claim`] gave.
/// Gives `None`, and changes nothing, if one of the events answers a question that already has its answer.
pub(crate) fn post(runtime: &Runtime, run: &Run, claim: Option<File>, events: &[Event]) -> Result<Option<Handle>> {
    Postable::check(runtime, run, claim, events.contains(&Event::CancelRequested))?.post(events)
}

/// A run that has been found fit to go on. One that is not keeps its status and its tasks.
pub(crate) struct Postable(Handle);

impl Postable {
    /// Refuses a run that this release cannot replay or, unless it `is_to_end`, whose secrets this process lacks.
    pub fn check(runtime: &Runtime, run: &Run, claim: Option<File>, is_to_end: bool) -> Result<Self> {
        if run.setup.input.is_none() {
            return Err(rondo_store::Error::Damaged(format!("run {} cannot be read", run.id)).into());
        }
        let is_driven_elsewhere = claim.is_none();
        let mut handle = Handle::new(runtime, run.clone(), claim);
        let is_replayed_elsewhere = is_driven_elsewhere
            && run.status == RunStatus::InProgress
            && super::of(run).attendance(runtime, run)? == Attendance::Held;
        if !is_replayed_elsewhere {
            handle.replayed = super::replay::check(runtime, run)?.filter(|_| !is_driven_elsewhere).map(Box::new);
        }
        let lacking = if is_driven_elsewhere || is_to_end { Vec::new() } else { lacking_variables(run) };
        super::settings::refuse_without_secrets(runtime, run, &lacking)?;
        if !lacking.is_empty() {
            handle.warnings.push(format!("the run was started with {}, and goes on here without", lacking.join(", ")));
        }
        Ok(Self(handle))
    }

    /// Does what [`post`] does.
    pub fn post(self, events: &[Event]) -> Result<Option<Handle>> {
        let Self(mut handle) = self;
        let runtime = &handle.runtime;
        if !runtime.store.post(handle.run.key, events, handle.claim.is_none(), runtime.now())? {
            return Ok(None);
        }
        handle.run = runtime.stored_run(&handle.run.id)?;
        Ok(Some(handle))
    }
}

/// Asks for a run to end. Drive the handle to wait until its processes are gone.
pub(crate) fn cancel(runtime: &Runtime, run: &Run) -> Result<Handle> {
    let claim = super::of(run).claim(runtime, &run.id)?;
    let run = runtime.stored_run(&run.id)?;
    if run.status == RunStatus::Cancelled {
        return Ok(Handle::new(runtime, run, None));
    }
    if run.status.has_ended() {
        return Err(Error::refused(format!("run {} has already {}", run.id, run.status.name())));
    }
    post(runtime, &run, claim, &[Event::CancelRequested])?
        .ok_or_else(|| Error::refused("the run could not be cancelled"))
}

/// Cancels the runs that this one started, and waits until they have ended.
pub(super) fn cancel_children(runtime: &Runtime, run: &Run) -> Result<()> {
    let children = runtime.store.runs(&RunFilter { parent: Some(run.id.clone()), ..RunFilter::default() })?;
    // All are told before any is waited for. One that has just ended by itself refuses.
    let open = children.iter().filter(|child| !child.status.has_ended());
    let handles: Vec<_> = open.filter_map(|child| cancel(runtime, child).ok()).collect();
    for handle in &handles {
        super::of(&handle.run).notify(runtime, &handle.run)?;
    }
    for handle in handles {
        handle.wait()?;
    }
    Ok(())
}

/// The runs, in any workspace, that have something to do and nobody to do it. Oldest first.
pub(crate) fn abandoned_runs(runtime: &Runtime) -> Result<Vec<Run>> {
    let statuses = vec![RunStatus::Queued, RunStatus::InProgress];
    let mut candidates = runtime.store.runs(&RunFilter { statuses, ..RunFilter::default() })?;
    candidates.extend(runtime.store.runs_due(runtime.now())?);
    candidates.sort_by_key(|run| run.key);
    let mut abandoned = Vec::new();
    for run in candidates {
        if super::of(&run).attendance(runtime, &run)? == Attendance::Nobody {
            abandoned.push(run);
        }
    }
    Ok(abandoned)
}

/// Takes up a prepared run or one of [`abandoned_runs`]. Gives `None` if something else has got there first.
pub(crate) fn take_up(runtime: &Runtime, run: &Run) -> Result<Option<Handle>> {
    let engine = super::of(run);
    let claim = engine.claim(runtime, &run.id)?;
    let run = runtime.stored_run(&run.id)?;
    let is_free =
        claim.is_some() || (run.status == RunStatus::Prepared && engine.attendance(runtime, &run)? == Attendance::Idle);
    if !is_free || run.status.has_ended() {
        return Ok(None);
    }
    post(runtime, &run, claim, &[])
}

//! What keeps a run from going on until a person acts, and resuming it as that person saw it.

use rondo_machine::{Entry, Event, Millis, StepPath, StepRecord, StepStatus, Wait, reached};
use rondo_spec::job::Budget;
use rondo_store::StepFilter;

use super::control::{Resume, check_budget, config_of, resume_if, todays_job};
use crate::access::Role;
use crate::engine::{self, Handle};
use crate::{Caller, Error, Result, Run, RunStatus, Runtime, require_version, version_of};

/// Something that a run needs a person for. Finding these reads no blob.
#[derive(Debug, Clone)]
pub enum Awaited {
    Question {
        step: StepPath,
        serial: u64,
        number: u64,
    },
    Budget(Box<SpentBudget>),
    /// It was interrupted, and only a process with these variables can take it up.
    Variables(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct SpentBudget {
    /// The run whose budget must be raised: the one that waits, or one above it.
    pub holder: Run,
    pub reason: String,
    /// For [`raise_budget`].
    pub version: String,
}

/// A run that a resume would move on.
#[derive(Debug, Clone)]
pub struct Resumable {
    /// For [`resume_as_seen`]. It changes with the run, and with the definitions.
    pub version: String,
    /// Whether today's definitions differ from those that it follows, or can no longer be read.
    pub is_edited: bool,
}

/// All that the run itself needs a person for.
pub fn awaited(caller: &Caller, run: &Run) -> Result<Vec<Awaited>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let mut all = Vec::new();
    if run.status.has_ended() {
        return Ok(all);
    }
    let mut spent = None;
    for StepRecord { path, serial, wait, .. } in waiting_steps(runtime, run)? {
        match wait {
            Some(Wait::Person { question, .. }) if runtime.store.answer_to(run.key, question)?.is_none() => {
                all.push(Awaited::Question { step: path, serial, number: question });
            }
            Some(Wait::Budget(reason)) => spent = Some(reason),
            _ => {}
        }
    }
    if let Some(reason) = spent {
        let (holder, reason) = budget_holder(runtime, run)?.unwrap_or((run.clone(), reason));
        all.push(Awaited::Budget(Box::new(SpentBudget { version: standing(runtime, &holder)?, holder, reason })));
    }
    let lacking = engine::lacking_variables(run);
    if run.status == RunStatus::Interrupted && !lacking.is_empty() {
        all.push(Awaited::Variables(lacking.into_iter().map(String::from).collect()));
    }
    Ok(all)
}

/// Gives new limits to a run as it was `seen`, and resumes it. Limits that would stop it again at once are refused.
pub fn raise_budget(caller: &Caller, run: &Run, seen: &str, budget: Budget) -> Result<Handle> {
    caller.check(Role::Operator, &run.workspace)?;
    check_budget(budget)?;
    let runtime = &caller.runtime;
    resume_if(caller, run, Resume { budget, ..Resume::default() }, |run| {
        require_version(&format!("run {}", run.id), seen, &standing(runtime, run)?)?;
        if budget == Budget::default() {
            return Err(Error::invalid("give at least one new limit"));
        }
        let Some(reason) = overspent(runtime, run, budget)? else { return Ok(()) };
        let key = ["max_cost_usd", "max_tokens", "max_duration_seconds"].into_iter().find(|key| reason.contains(key));
        Err(Error::field(
            &format!("budget.{}", key.unwrap_or_default()),
            format!("it would stop again at once: {reason}"),
        ))
    })
}

/// How the run could be resumed. `None` if a resume would do nothing for it.
pub fn resumable(caller: &Caller, run: &Run) -> Result<Option<Resumable>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let is_paused = |step: &StepRecord| matches!(step.wait, Some(Wait::Quota { .. } | Wait::Attached { .. }));
    let is_stopped = match run.status {
        RunStatus::Prepared | RunStatus::Interrupted | RunStatus::Failed | RunStatus::Cancelled => true,
        RunStatus::Waiting => waiting_steps(runtime, run)?.iter().any(is_paused),
        RunStatus::Queued | RunStatus::InProgress | RunStatus::Completed => false,
    };
    if is_stopped { describe(runtime, run).map(Some) } else { Ok(None) }
}

/// Resumes a run, unless it or its definitions have changed since its [`Resumable::version`] was `seen`.
pub fn resume_as_seen(caller: &Caller, run: &Run, seen: &str, reload: bool) -> Result<Handle> {
    resume_if(caller, run, Resume { reload, lifts_pauses: true, ..Resume::default() }, |run| {
        require_version(&format!("run {} or its job", run.id), seen, &describe(&caller.runtime, run)?.version)
    })
}

pub(super) fn describe(runtime: &Runtime, run: &Run) -> Result<Resumable> {
    let today = config_of(runtime, run).and_then(|config| todays_job(runtime, run, &config)).ok();
    let own = runtime.store.frozen_job(run.key)?;
    let is_edited = today.as_ref() != Some(&*own);
    Ok(Resumable { version: version_of(&(standing(runtime, run)?, &*own, today)), is_edited })
}

/// A version that changes with each cancellation, resume and new budget, and not as the run goes on by itself.
pub fn directions(caller: &Caller, run: &Run) -> Result<String> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(version_of(&(&run.id, caller.runtime.store.times_directed(run.key)?)))
}

/// A version that changes when the run starts or ends, and with each cancellation, resume and new budget.
fn standing(runtime: &Runtime, run: &Run) -> Result<String> {
    let is_prepared = run.status == RunStatus::Prepared;
    Ok(version_of(&(&run.id, is_prepared, run.finished_at, runtime.store.times_directed(run.key)?)))
}

fn waiting_steps(runtime: &Runtime, run: &Run) -> Result<Vec<StepRecord>> {
    Ok(runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))?)
}

/// For a child run: the nearest run, from itself upwards, whose own budget is used up, and how.
fn budget_holder(runtime: &Runtime, run: &Run) -> Result<Option<(Run, String)>> {
    if run.parent.is_none() {
        return Ok(None);
    }
    for run in runtime.lineage(run)?.into_iter().take_while(|run| !run.status.has_ended()) {
        if let Some(reason) = overspent(runtime, &run, Budget::default())? {
            return Ok(Some((run, reason)));
        }
    }
    Ok(None)
}

/// The limit of its own or of its drain that the run has reached, with `new` laid over those.
fn overspent(runtime: &Runtime, run: &Run, new: Budget) -> Result<Option<String>> {
    let now = runtime.now();
    let mut shared = runtime.store.shared_budget(run, now)?;
    (shared.above, shared.drain) = Default::default();
    let mut machine = engine::replay(runtime, run)?.machine;
    // A run without an engine has not worked since its last event.
    let at = runtime.store.last_event_at(run.key)?.unwrap_or(now);
    for event in [Event::Shared(shared), Event::BudgetSet { budget: new, accepts_by_limit: true }] {
        machine.replay(&Entry { at, event }).map_err(Error::refused)?;
    }
    match machine.overspent() {
        None => drain_overspent(runtime, run, new, now),
        reason => Ok(reason),
    }
}

fn drain_overspent(runtime: &Runtime, run: &Run, new: Budget, now: Millis) -> Result<Option<String>> {
    let Some(id) = &run.drain else { return Ok(None) };
    let Some(drain) = runtime.store.drain(id)? else { return Ok(None) };
    let seconds = (now - drain.created_at).max(0).unsigned_abs() / 1000;
    let limit = reached(drain.raised_to(new), runtime.store.spent_by_drain(id)?, seconds);
    Ok(limit.map(|limit| format!("with the tasks that were shipped together, {limit}")))
}

//! One beat of the clock: looks at pull requests, takes up runs that have no process, and starts the routines that are due.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rondo_machine::Code;
use rondo_spec::routine::{Firing, Routine, Schedule, Trigger};
use rondo_store::RoutineState;
use serde::Serialize;

use super::routines::{RoutineStatus, routines, run_of, status_of};
use crate::pull_requests::{self, Finding};
use crate::runs::{self, NewRun, Owner, Resume};
use crate::{Caller, Result, Run, RunStatus, Runtime, Workspace, engine, timestamp};

const MINUTE_MS: i64 = 60_000;

/// One thing that a tick did, or with `dry_run` would do.
#[derive(Debug, Clone, Serialize)]
pub struct Ticked {
    pub action: TickAction,
    pub workspace_id: String,
    pub routine: Option<String>,
    pub run_id: Option<String>,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TickAction {
    Started,
    Retried,
    TookUp,
    /// It found that a pull request has changed.
    Noticed,
    Skipped,
    /// Something is wrong with one routine or run. The others are not affected.
    Problem,
}

/// A tick's work on the routines of one workspace.
pub(super) struct Beat<'a> {
    pub caller: &'a Caller,
    pub runtime: &'a Runtime,
    pub workspace: Workspace,
    pub at: Timestamp,
    pub dry_run: bool,
    done: &'a mut Vec<Ticked>,
}

/// Does what is due. `at` is the time for routines and for polling. Started runs go on in the background.
pub fn tick(caller: &Caller, at: Timestamp, dry_run: bool) -> Result<Vec<Ticked>> {
    caller.check_unlimited("run the tick")?;
    let runtime = &caller.runtime;
    let mut done = Vec::new();
    if !dry_run {
        pull_requests::adopt_released(runtime)?;
        for Finding { workspace, run, detail, is_problem } in
            pull_requests::poll(runtime, at.as_millisecond(), &|_| true)?
        {
            let action = if is_problem { TickAction::Problem } else { TickAction::Noticed };
            done.push(Ticked { action, workspace_id: workspace, routine: None, run_id: run, detail });
        }
    }
    // One tick at a time, so that each sees what the last one started.
    let _lock = runtime.home.lock("tick")?;
    for run in engine::abandoned_runs(runtime)? {
        let lacking = engine::lacking_variables(&run);
        let taken = if dry_run || !lacking.is_empty() { Ok(true) } else { take_up(runtime, &run) };
        let (action, detail) = match taken {
            _ if !lacking.is_empty() => {
                (TickAction::Skipped, format!("left {} to a `rondo resume` that has {}", run.job, lacking.join(", ")))
            }
            Ok(false) => continue,
            Ok(true) => (TickAction::TookUp, run.job),
            Err(error) => (TickAction::Problem, error.message),
        };
        done.push(Ticked { action, workspace_id: run.workspace, routine: None, run_id: Some(run.id), detail });
    }
    for id in runtime.store.workspaces_with_routines()? {
        let Some(workspace) = runtime.store.workspace(&id)? else { continue };
        let mut beat = Beat { caller, runtime, workspace, at, dry_run, done: &mut done };
        if let Err(error) = beat.all_routines() {
            beat.report(TickAction::Problem, None, None, error.message);
        }
    }
    if !dry_run {
        engine::notifier::catch_up(runtime)?;
    }
    Ok(done)
}

/// Lets an abandoned run go on in the background. Gives false if something else has got there first.
fn take_up(runtime: &Runtime, run: &Run) -> Result<bool> {
    let Some(handle) = engine::take_up(runtime, run)? else { return Ok(false) };
    handle.detach()?;
    Ok(true)
}

impl Beat<'_> {
    fn all_routines(&mut self) -> Result<()> {
        let routines = routines(self.caller, &self.workspace)?;
        for mistake in routines.diagnostics.iter().filter(|found| found.is_error()) {
            self.report(TickAction::Problem, None, None, mistake.to_string());
        }
        for (_, routine) in &routines.sound {
            if status_of(self.runtime, &self.workspace, routine)? != RoutineStatus::Active {
                continue;
            }
            let before = self.runtime.store.routine_state(&self.workspace.id, &routine.name)?;
            let mut state = before.clone();
            if let Err(error) = self.routine(routine, &mut state) {
                self.report(TickAction::Problem, Some(routine), None, error.message.clone());
                (state.note, state.has_failed) = (Some(error.message), true);
            }
            if state != before && !self.dry_run {
                self.runtime.store.set_routine_state(&self.workspace.id, &routine.name, &state)?;
            }
        }
        Ok(())
    }

    fn routine(&mut self, routine: &Routine, state: &mut RoutineState) -> Result<()> {
        let at = self.at.as_millisecond();
        // A routine is new to the clock when it is first seen, or when the clock was set back.
        let seen = state.seen.filter(|seen| *seen <= at).unwrap_or(at - at.rem_euclid(MINUTE_MS) - 1);
        state.seen = Some(seen);
        match &routine.trigger {
            Trigger::Clock(schedule) => self.by_clock(routine, schedule, state, timestamp(seen)),
            Trigger::Label(label) => self.by_label(routine, label, state, timestamp(seen)),
        }
    }

    /// Fires, skips or retries one routine, as its slots after `seen` and its last run ask.
    fn by_clock(
        &mut self,
        routine: &Routine,
        schedule: &Schedule,
        state: &mut RoutineState,
        seen: Timestamp,
    ) -> Result<()> {
        let last = state.last_run.as_ref().map(|id| engine::current(self.runtime, id)).transpose()?;
        let Some(slot) = schedule.slot(seen, self.at, &TimeZone::system()) else {
            return match last {
                Some(last) => self.retry(routine, &mut state.retries, &last),
                None => Ok(()),
            };
        };
        state.seen = Some(self.at.as_millisecond());
        let is_recent =
            state.last_fired_at.is_some_and(|fired| self.at.duration_since(timestamp(fired)) < routine.timeout);
        let note = match (slot, last.filter(|last| !last.status.has_ended() && is_recent && !routine.may_overlap)) {
            (Firing::Missed(slot), _) => format!("missed the slot at {slot}"),
            (Firing::Due(slot), Some(last)) => format!("skipped the slot at {slot}: run {} had not ended", last.id),
            (Firing::Due(slot), None) => return self.fire(routine, state, slot),
        };
        self.report(TickAction::Skipped, Some(routine), None, note.clone());
        (state.note, state.has_failed) = (Some(note), false);
        Ok(())
    }

    /// Starts the run for a slot. The run is the claim on the slot: a tick that dies after creating it leaves a run for the next to take up.
    fn fire(&mut self, routine: &Routine, state: &mut RoutineState, slot: Timestamp) -> Result<()> {
        let new =
            NewRun { once: Some(format!("routine {} {} {slot}", self.workspace.id, routine.name)), ..run_of(routine) };
        let owner = Owner { name: &format!("routine:{}", routine.name), parent: None };
        let detail = format!("{} for the slot at {slot}", routine.job);
        if self.dry_run {
            runs::draft_as(self.runtime, owner, &self.workspace, &new)?;
            self.report(TickAction::Started, Some(routine), None, detail);
            return Ok(());
        }
        let created = runs::create_as(self.runtime, owner, &self.workspace, &new)?;
        let id = created.handle.run.id.clone();
        *state = RoutineState {
            seen: state.seen,
            last_run: Some(id.clone()),
            last_fired_at: state.seen,
            ..RoutineState::default()
        };
        if created.is_new {
            created.handle.detach()?;
            self.report(TickAction::Started, Some(routine), Some(id), detail);
        }
        Ok(())
    }

    /// Resumes a run if it failed and may have more `retries`, so that its finished steps are not paid for again.
    pub fn retry(&mut self, routine: &Routine, retries: &mut u32, last: &Run) -> Result<()> {
        let has_rested =
            last.finished_at.is_some_and(|ended| self.at.duration_since(timestamp(ended)) >= routine.backoff);
        let fault = last.result.as_ref().and_then(|result| result.fault());
        let is_final = fault.is_some_and(|fault| fault.failure.code == Code::Rejected);
        if last.status != RunStatus::Failed || is_final || *retries >= routine.max_retries || !has_rested {
            return Ok(());
        }
        *retries += 1;
        if !self.dry_run {
            runs::resume(self.caller, last, Resume::default())?.detach()?;
        }
        let detail = format!("{}, retry {} of {}", routine.job, retries, routine.max_retries);
        self.report(TickAction::Retried, Some(routine), Some(last.id.clone()), detail);
        Ok(())
    }

    pub fn report(&mut self, action: TickAction, routine: Option<&Routine>, run_id: Option<String>, detail: String) {
        let routine = routine.map(|routine| routine.name.clone());
        self.done.push(Ticked { action, workspace_id: self.workspace.id.clone(), routine, run_id, detail });
    }
}

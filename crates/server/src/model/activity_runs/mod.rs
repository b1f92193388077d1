//! Each execution of an activity, as a resource. It is a view of a step of some run.

mod decision;
mod view;

use rondo_machine::{StepKind, StepRecord, StepStatus, Usage};
use rondo_runtime::definitions::library::Library;
use rondo_runtime::runs::{self, StepFilter, activity_index, activity_run_id};
use rondo_runtime::{Caller, Error, ErrorCode, ErrorKind, Result, Run, Subject, Workspace};
use rondo_spec::catalog::DefinitionKind;

pub use self::decision::{Continue, decide};
pub use self::view::ActivityRun;
use self::view::Detail;
use super::request::{Page, Paging};
use super::runs::{RunRequest, asks_first, detach_and_wait, run_within, unavailable};

const SUBMIT_DECISION: &str = "submit_human_decision";

/// Starts an activity alone. A human one is waiting when this returns.
pub fn create(caller: &Caller, workspace: &Workspace, key: &str, request: RunRequest) -> Result<ActivityRun> {
    let create = || {
        let source = format!("activity:{}", activity_id(caller, workspace, key)?);
        runs::create(caller, workspace, &request.into_new_run(source)?)
    };
    let created = create().map_err(unavailable(ErrorCode::ActivityRunUnavailable)).map_err(coded)?;
    let asks = asks_first(caller, &created.handle.run)?;
    let run = detach_and_wait(caller, created.handle, |run| {
        let begun = runs::steps(caller, run, &StepFilter::default())?;
        Ok(!asks && begun.iter().any(|record| activity_run_id(run, record).is_some()))
    })?;
    get_in(caller, &run, &run.id)
}

/// A page of an activity's runs, newest first. `key` is a name or an id, also of an activity that is deleted or written
/// inside a job.
pub fn list(caller: &Caller, workspace: &Workspace, key: &str, paging: Paging) -> Result<Page<ActivityRun>> {
    let find = |id: &str| activity_index::steps(caller, workspace, id, paging.offset, paging.limit);
    let mut found = find(key)?;
    if found.total == 0 {
        found = find(&activity_id(caller, workspace, key)?)?;
    }
    let page = Page { items: found.steps, total: found.total };
    page.map(|(run, record)| ActivityRun::of(caller, &run, record, Detail::WithoutDiff))
}

/// Shows one run of the activity with the id or name `key`.
pub fn get(caller: &Caller, workspace: &Workspace, key: &str, id: &str) -> Result<ActivityRun> {
    let (run, record) = find(caller, workspace, key, id)?;
    ActivityRun::of(caller, &run, record, Detail::WithDiff)
}

/// Shows an activity run that is a step of `run`.
pub(super) fn get_in(caller: &Caller, run: &Run, id: &str) -> Result<ActivityRun> {
    ActivityRun::of(caller, run, step_record(caller, run, id)?, Detail::WithDiff)
}

fn activity_id(caller: &Caller, workspace: &Workspace, key: &str) -> Result<String> {
    Ok(Library::open(caller, workspace)?.find(DefinitionKind::Activity, key)?.id.clone())
}

/// The run and the step that an activity run is a view of.
fn find(caller: &Caller, workspace: &Workspace, key: &str, id: &str) -> Result<(Run, StepRecord)> {
    let run_id = id.split_once('-').map_or(id, |(run_id, _)| run_id);
    let run = run_within(caller, workspace, run_id)?.ok_or_else(|| unknown(id))?;
    let record = step_record(caller, &run, id)?;
    let owner = record.activity_id.as_deref().ok_or_else(|| unknown(id))?;
    if owner != key && owner != activity_id(caller, workspace, key)? {
        return Err(unknown(id));
    }
    Ok((run, record))
}

/// The step of `run` that an id names: `RUN-SERIAL`, or `RUN` for an activity that runs alone.
fn step_record(caller: &Caller, run: &Run, id: &str) -> Result<StepRecord> {
    let serial = match id.split_once('-') {
        Some((_, serial)) => Some(serial.parse().map_err(|_| unknown(id))?),
        None => None,
    };
    let records = runs::steps(caller, run, &StepFilter { serial, ..StepFilter::default() })?;
    let is_meant = |record: &StepRecord| activity_run_id(run, record).is_some_and(|own| serial.is_some() || own == id);
    let found = match records.into_iter().find(is_meant) {
        None if serial.is_none() => step_not_begun(caller, run)?,
        found => found,
    };
    found.ok_or_else(|| unknown(id))
}

/// Stands for the step of an activity that runs alone, while its worktree is made or if that failed.
fn step_not_begun(caller: &Caller, run: &Run) -> Result<Option<StepRecord>> {
    let job = runs::frozen_job(caller, run)?;
    let alone = job.activities.values().find(|activity| activity.id == run.job_id);
    let (Some(activity), Some(step)) = (alone, job.job.steps.first()) else { return Ok(None) };
    Ok(Some(StepRecord {
        idle_ms: 0,
        serial: 0,
        path: step.id.as_str().into(),
        kind: StepKind::of_activity(activity),
        part: None,
        activity_id: Some(activity.id.clone()),
        status: run.result.as_ref().map_or(StepStatus::InProgress, |result| result.status()),
        attempts: 1,
        input: run.setup.input.clone(),
        output: None,
        error: run.result.as_ref().and_then(|result| result.fault()).cloned(),
        usage: Usage::default(),
        started_at: run.created_at,
        finished_at: run.finished_at,
        launches: Vec::new(),
        messages: Vec::new(),
        wait: None,
        tally: None,
    }))
}

fn unknown(id: &str) -> Error {
    Error::not_found(Subject::ActivityRun, id)
}

/// Gives a mistake in a request its code.
fn coded(error: Error) -> Error {
    if error.kind == ErrorKind::Invalid { error.coded(ErrorCode::ActivityRunValidationError) } else { error }
}

//! Runs as the API creates, moves and finds them. Each goes on in a process of its own.

mod view;

use jiff::Timestamp;
use rondo_runtime::definitions::library::{Library, check_not_archived};
use rondo_runtime::runs::{self, Compared, NewFork, NewRun, Resume};
use rondo_runtime::{Caller, Error, ErrorCode, Result, Run, RunFilter, RunStatus, Subject, Workspace};
use rondo_spec::catalog::DefinitionKind;
use rondo_spec::job::Budget;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

pub use self::view::{PipelineRun, PipelineRunSummary};
use super::request::{Page, Paging};
use super::runs::{RunRequest, asks_first, detach_and_wait, run_within, unavailable};

const UNAVAILABLE: ErrorCode = ErrorCode::PipelineRunUnavailable;
const MAX_COMPARED: usize = 50;

#[derive(Debug, Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRequest {
    /// Take today's definitions for the steps that have not finished.
    pub reload: bool,
    /// New limits, counted from the start of the run.
    pub budget: Budget,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    #[param(inline)]
    pub status: Option<RunStatus>,
    pub created_from: Option<Timestamp>,
}

#[derive(Debug, Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ComparisonQuery {
    /// The ids of the other runs, with commas between them.
    pub with: String,
}

/// Freezes a run, and leaves it `prepared`.
pub fn prepare(caller: &Caller, workspace: &Workspace, pipeline: &str, request: RunRequest) -> Result<Run> {
    let prepare = || {
        let record = Library::open(caller, workspace)?.find(DefinitionKind::Job, pipeline)?.clone();
        check_not_archived(&record)?;
        let new = NewRun { prepared: true, ..request.into_new_run(record.id)? };
        Ok(runs::create(caller, workspace, &new)?.handle.run)
    };
    prepare().map_err(unavailable(UNAVAILABLE))
}

/// Starts a prepared run. If it begins by asking a person, this returns once it is waiting.
pub fn start(caller: &Caller, run: &Run) -> Result<Run> {
    // Unlike a resume, taking it up does not revive a run that was cancelled a moment ago.
    let handle = if run.status == RunStatus::Prepared { runs::take_up(caller, run)? } else { None };
    let Some(handle) = handle else {
        let status = runs::get(caller, &run.id)?.status.name();
        let message = format!("run {} is {status}, and only a prepared run can be started", run.id);
        return Err(Error::refused(message).coded(UNAVAILABLE));
    };
    let asks = asks_first(caller, run)?;
    detach_and_wait(caller, handle, |_| Ok(!asks))
}

/// Goes on with what a run has not finished.
pub fn resume(caller: &Caller, run: &Run, request: ResumeRequest) -> Result<Run> {
    if run.status == RunStatus::Completed {
        return Err(Error::refused(format!("run {} has already completed", run.id)).coded(UNAVAILABLE));
    }
    let options = Resume { reload: request.reload, budget: request.budget, lifts_pauses: true };
    let handle = runs::resume(caller, run, options).map_err(unavailable(UNAVAILABLE))?;
    detach_and_wait(caller, handle, |_| Ok(true))
}

/// Makes and starts forks of a run.
pub fn fork(caller: &Caller, run: &Run, request: &NewFork) -> Result<Page<PipelineRun>> {
    let created = runs::fork(caller, run, request).map_err(unavailable(UNAVAILABLE))?;
    let items = created.into_iter().map(|created| created.handle.detach()).collect::<Result<Vec<_>>>()?;
    Page { total: items.len() as u64, items }.map(|fork| PipelineRun::of(caller, &fork))
}

/// The run with this id, and after it those that the query names.
pub fn compare(caller: &Caller, workspace: &Workspace, id: &str, query: &ComparisonQuery) -> Result<Page<Compared>> {
    let ids: Vec<_> = std::iter::once(id).chain(query.with.split(',')).collect();
    if ids.len() > MAX_COMPARED {
        return Err(Error::field("with", format!("at most {MAX_COMPARED} runs are compared at once")));
    }
    let found = ids.into_iter().map(|id| find(caller, workspace, None, id)).collect::<Result<Vec<_>>>()?;
    Ok(Page { total: found.len() as u64, items: runs::compare(caller, &found)? })
}

/// Cancels a run, and returns once it has ended, unless its steps are slow to stop.
pub fn cancel(caller: &Caller, run: &Run) -> Result<Run> {
    let handle = runs::cancel(caller, run).map_err(unavailable(UNAVAILABLE))?;
    detach_and_wait(caller, handle, |_| Ok(false))
}

/// Finds a run in the workspace. If `pipeline` gives an id or a name, the run must be one of that pipeline.
pub fn find(caller: &Caller, workspace: &Workspace, pipeline: Option<&str>, id: &str) -> Result<Run> {
    let mut run = run_within(caller, workspace, id)?;
    if let Some(key) = pipeline
        && run.as_ref().is_none_or(|run| run.job_id != key && run.job != key)
    {
        let owner = pipeline_id(caller, workspace, key)?;
        run = run.filter(|run| run.job_id == owner);
    }
    run.ok_or_else(|| Error::not_found(Subject::PipelineRun, id))
}

/// A page of the runs of one pipeline, or of the whole workspace. Newest first.
pub fn list(
    caller: &Caller,
    workspace: &Workspace,
    pipeline: Option<&str>,
    query: RunQuery,
    paging: Paging,
) -> Result<Page<PipelineRunSummary>> {
    let filter = RunFilter {
        workspace: Some(workspace.id.clone()),
        job_id: pipeline.map(|key| pipeline_id(caller, workspace, key)).transpose()?,
        statuses: Vec::from_iter(query.status),
        created_from: query.created_from.map(Timestamp::as_millisecond),
        offset: paging.offset,
        limit: Some(paging.limit),
        ..RunFilter::default()
    };
    let page = Page { items: runs::list(caller, &filter)?, total: runs::count(caller, &filter)?.into() };
    page.map(|run| PipelineRunSummary::of(caller, &run))
}

/// The id of the pipeline with this id or name. An id still leads to its runs when the definition is gone.
fn pipeline_id(caller: &Caller, workspace: &Workspace, key: &str) -> Result<String> {
    let filter = RunFilter { workspace: Some(workspace.id.clone()), job_id: Some(key.into()), ..RunFilter::default() };
    // Loading the catalog takes longer than all the rest of a request.
    if runs::count(caller, &filter)? > 0 {
        return Ok(key.into());
    }
    Ok(Library::open(caller, workspace)?.find(DefinitionKind::Job, key)?.id.clone())
}

//! The runs of pipelines and of jobs from files.

use rondo_runtime::pipeline_runs::{PipelineRun, PipelineRunSummary, ResumeRequest, RunQuery, RunRequest};
use rondo_runtime::request::{Page, Paging};
use rondo_runtime::{Result, Run, Runtime};
use utoipa_axum::routes;

use super::Routes;
use crate::auth::{Caller, Operator, Viewer};
use crate::error::{Created, Reply};
use crate::extract::{Body, Path, Query};

pub const TAG: &str = "pipeline runs";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_pipeline_runs, create_pipeline_run))
        .routes(routes!(get_pipeline_run))
        .routes(routes!(start_pipeline_run))
        .routes(routes!(cancel_pipeline_run))
        .routes(routes!(resume_pipeline_run))
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
}

/// Does something with the run that a path names.
pub async fn with_run<T: Send + 'static>(
    caller: &Caller,
    (pipeline, run): (String, String),
    work: impl FnOnce(&Runtime, Run) -> Result<T> + Send + 'static,
) -> Reply<T> {
    caller
        .reply(move |runtime, within, by| work(runtime, runtime.pipeline_run(within, by, Some(&pipeline), &run)?))
        .await
}

/// List a pipeline's runs, newest first
#[utoipa::path(
    get, path = "/pipelines/{id}/runs", tag = TAG, params(Paging, RunQuery),
    responses((status = OK, body = Page<PipelineRunSummary>))
)]
async fn list_pipeline_runs(
    caller: Viewer,
    Path(id): Path<String>,
    paging: Query<Paging>,
    query: Query<RunQuery>,
) -> Reply<Page<PipelineRunSummary>> {
    caller.reply(move |runtime, within, by| runtime.pipeline_runs((within, by), Some(&id), query.0, paging.0)).await
}

/// Freeze a run, which is `prepared` until it is started
#[utoipa::path(
    post, path = "/pipelines/{id}/runs", tag = TAG, request_body = RunRequest,
    responses((status = CREATED, body = PipelineRun))
)]
async fn create_pipeline_run(
    caller: Operator,
    Path(id): Path<String>,
    request: Body<RunRequest>,
) -> Created<PipelineRun> {
    caller
        .create(move |runtime, within, by| runtime.pipeline_view(&runtime.prepare_run(within, by, &id, request.0)?))
        .await
}

/// Get a run with its steps
#[utoipa::path(get, path = "/pipelines/{id}/runs/{run}", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn get_pipeline_run(caller: Viewer, Path(path): Path<(String, String)>) -> Reply<PipelineRun> {
    with_run(&caller, path, |runtime, run| runtime.pipeline_view(&run)).await
}

/// Start a prepared run
#[utoipa::path(post, path = "/pipelines/{id}/runs/{run}/start", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn start_pipeline_run(caller: Operator, Path(path): Path<(String, String)>) -> Reply<PipelineRun> {
    with_run(&caller, path, |runtime, run| runtime.pipeline_view(&runtime.start_run(&run)?)).await
}

/// Cancel a run
#[utoipa::path(post, path = "/pipelines/{id}/runs/{run}/cancel", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn cancel_pipeline_run(caller: Operator, Path(path): Path<(String, String)>) -> Reply<PipelineRun> {
    with_run(&caller, path, |runtime, run| runtime.pipeline_view(&runtime.cancel_run(&run)?)).await
}

/// Go on with what a run has not finished
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/resume", tag = TAG, request_body = ResumeRequest,
    responses((status = OK, body = PipelineRun))
)]
async fn resume_pipeline_run(
    caller: Operator,
    Path(path): Path<(String, String)>,
    Body(request): Body<ResumeRequest>,
) -> Reply<PipelineRun> {
    with_run(&caller, path, move |runtime, run| runtime.pipeline_view(&runtime.resume_run(&run, request)?)).await
}

/// List all of the workspace's runs, newest first
#[utoipa::path(
    get, path = "/pipeline-runs", tag = TAG, params(Paging, RunQuery),
    responses((status = OK, body = Page<PipelineRunSummary>))
)]
async fn list_runs(caller: Viewer, paging: Query<Paging>, query: Query<RunQuery>) -> Reply<Page<PipelineRunSummary>> {
    caller.reply(move |runtime, within, by| runtime.pipeline_runs((within, by), None, query.0, paging.0)).await
}

/// Get a run by its id alone
#[utoipa::path(get, path = "/pipeline-runs/{run}", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn get_run(caller: Viewer, Path(run): Path<String>) -> Reply<PipelineRun> {
    caller.reply(move |runtime, within, by| runtime.pipeline_view(&runtime.pipeline_run(within, by, None, &run)?)).await
}

//! The runs of pipelines and of jobs from files.

use rondo_runtime::runs::{self, Delivery, MessageView, NewMessage, OutsideEvent, Receipt};
use rondo_runtime::{Caller, Result, Run};
use utoipa_axum::routes;

use super::Routes;
use crate::auth::{Client, Operator, Viewer};
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::pipeline_runs::{self, PipelineRun, PipelineRunSummary, ResumeRequest, RunQuery};
use crate::model::request::{Page, Paging};
use crate::model::runs::RunRequest;

pub const TAG: &str = "pipeline runs";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_pipeline_runs, create_pipeline_run))
        .routes(routes!(get_pipeline_run))
        .routes(routes!(get_pipeline_run_receipt))
        .routes(routes!(start_pipeline_run))
        .routes(routes!(cancel_pipeline_run))
        .routes(routes!(resume_pipeline_run))
        .routes(routes!(signal_pipeline_run))
        .routes(routes!(steer_pipeline_run))
        .routes(routes!(get_pipeline_run_message))
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
}

/// Does something with the run that a path names.
pub async fn with_run<T: Send + 'static>(
    client: &Client,
    (pipeline, run): (String, String),
    work: impl FnOnce(&Caller, Run) -> Result<T> + Send + 'static,
) -> JsonResult<T> {
    client
        .reply(move |caller, workspace| work(caller, pipeline_runs::find(caller, workspace, Some(&pipeline), &run)?))
        .await
}

/// List a pipeline's runs, newest first
#[utoipa::path(
    get, path = "/pipelines/{id}/runs", tag = TAG, params(Paging, RunQuery),
    responses((status = OK, body = Page<PipelineRunSummary>))
)]
async fn list_pipeline_runs(
    client: Viewer,
    Path(id): Path<String>,
    paging: Query<Paging>,
    query: Query<RunQuery>,
) -> JsonResult<Page<PipelineRunSummary>> {
    client.reply(move |caller, workspace| pipeline_runs::list(caller, workspace, Some(&id), query.0, paging.0)).await
}

/// Freeze a run, which is `prepared` until it is started
#[utoipa::path(
    post, path = "/pipelines/{id}/runs", tag = TAG, request_body = RunRequest,
    responses((status = CREATED, body = PipelineRun))
)]
async fn create_pipeline_run(
    client: Operator,
    Path(id): Path<String>,
    request: Body<RunRequest>,
) -> Created<PipelineRun> {
    client
        .create(move |caller, workspace| {
            PipelineRun::of(caller, &pipeline_runs::prepare(caller, workspace, &id, request.0)?)
        })
        .await
}

/// Get a run with its steps
#[utoipa::path(get, path = "/pipelines/{id}/runs/{run}", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn get_pipeline_run(client: Viewer, Path(path): Path<(String, String)>) -> JsonResult<PipelineRun> {
    with_run(&client, path, |caller, run| PipelineRun::of(caller, &run)).await
}

/// Get what a run delivered, and the checks, reviews and approvals that held for exactly those files
#[utoipa::path(get, path = "/pipelines/{id}/runs/{run}/receipt", tag = TAG, responses((status = OK, body = Receipt)))]
async fn get_pipeline_run_receipt(client: Viewer, Path(path): Path<(String, String)>) -> JsonResult<Receipt> {
    with_run(&client, path, |caller, run| runs::receipt(caller, &run)).await
}

/// Start a prepared run
#[utoipa::path(post, path = "/pipelines/{id}/runs/{run}/start", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn start_pipeline_run(client: Operator, Path(path): Path<(String, String)>) -> JsonResult<PipelineRun> {
    with_run(&client, path, |caller, run| PipelineRun::of(caller, &pipeline_runs::start(caller, &run)?)).await
}

/// Cancel a run
#[utoipa::path(post, path = "/pipelines/{id}/runs/{run}/cancel", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn cancel_pipeline_run(client: Operator, Path(path): Path<(String, String)>) -> JsonResult<PipelineRun> {
    with_run(&client, path, |caller, run| PipelineRun::of(caller, &pipeline_runs::cancel(caller, &run)?)).await
}

/// Go on with what a run has not finished
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/resume", tag = TAG, request_body = ResumeRequest,
    responses((status = OK, body = PipelineRun))
)]
async fn resume_pipeline_run(
    client: Operator,
    Path(path): Path<(String, String)>,
    Body(request): Body<ResumeRequest>,
) -> JsonResult<PipelineRun> {
    with_run(&client, path, move |caller, run| PipelineRun::of(caller, &pipeline_runs::resume(caller, &run, request)?))
        .await
}

/// Bring a run the event that its `wait_for_event` step waits for, now or later
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/signals", tag = TAG, request_body = OutsideEvent,
    responses((status = OK, body = Delivery))
)]
async fn signal_pipeline_run(
    client: Operator,
    Path(path): Path<(String, String)>,
    Body(event): Body<OutsideEvent>,
) -> JsonResult<Delivery> {
    with_run(&client, path, move |caller, run| runs::signal(caller, &run, event)).await
}

/// Queue a message for an agent that is under way
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/messages", tag = TAG, request_body = NewMessage,
    responses((status = OK, body = MessageView))
)]
async fn steer_pipeline_run(
    client: Operator,
    Path(path): Path<(String, String)>,
    Body(message): Body<NewMessage>,
) -> JsonResult<MessageView> {
    with_run(&client, path, move |caller, run| runs::steer(caller, &run, message)).await
}

/// Get a message, with whether it has reached its agent
#[utoipa::path(
    get, path = "/pipelines/{id}/runs/{run}/messages/{message}", tag = TAG,
    responses((status = OK, body = MessageView))
)]
async fn get_pipeline_run_message(
    client: Viewer,
    Path((id, run, message)): Path<(String, String, String)>,
) -> JsonResult<MessageView> {
    with_run(&client, (id, run), move |caller, run| runs::message(caller, &run, &message)).await
}

/// List all of the workspace's runs, newest first
#[utoipa::path(
    get, path = "/pipeline-runs", tag = TAG, params(Paging, RunQuery),
    responses((status = OK, body = Page<PipelineRunSummary>))
)]
async fn list_runs(
    client: Viewer,
    paging: Query<Paging>,
    query: Query<RunQuery>,
) -> JsonResult<Page<PipelineRunSummary>> {
    client.reply(move |caller, workspace| pipeline_runs::list(caller, workspace, None, query.0, paging.0)).await
}

/// Get a run by its id alone
#[utoipa::path(get, path = "/pipeline-runs/{run}", tag = TAG, responses((status = OK, body = PipelineRun)))]
async fn get_run(client: Viewer, Path(run): Path<String>) -> JsonResult<PipelineRun> {
    client
        .reply(move |caller, workspace| PipelineRun::of(caller, &pipeline_runs::find(caller, workspace, None, &run)?))
        .await
}

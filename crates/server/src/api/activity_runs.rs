//! The runs of activities, and people's decisions on them.

use rondo_runtime::activity_runs::{ActivityRun, Continue};
use rondo_runtime::pipeline_runs::RunRequest;
use rondo_runtime::request::{Page, Paging};
use serde_json::Value;
use utoipa_axum::routes;

use super::Routes;
use crate::auth::{Approver, Operator, Viewer};
use crate::error::{Created, Reply};
use crate::extract::{Body, Path, Query};

const TAG: &str = "activity runs";

pub fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(list_activity_runs, create_activity_run));
    routes.routes(routes!(get_activity_run)).routes(routes!(continue_activity_run))
}

/// List the times that an activity ran, in any job, newest first
#[utoipa::path(
    get, path = "/activities/{id}/runs", tag = TAG, params(Paging), responses((status = OK, body = Page<ActivityRun>))
)]
async fn list_activity_runs(caller: Viewer, Path(id): Path<String>, paging: Query<Paging>) -> Reply<Page<ActivityRun>> {
    caller.reply(move |runtime, within, by| runtime.activity_runs(within, by, &id, paging.0)).await
}

/// Run an activity alone, at once
#[utoipa::path(
    post, path = "/activities/{id}/runs", tag = TAG, request_body = RunRequest,
    responses((status = CREATED, body = ActivityRun))
)]
async fn create_activity_run(
    caller: Operator,
    Path(id): Path<String>,
    request: Body<RunRequest>,
) -> Created<ActivityRun> {
    caller.create(move |runtime, within, by| runtime.run_activity(within, by, &id, request.0)).await
}

/// Get one run of an activity
#[utoipa::path(get, path = "/activities/{id}/runs/{run}", tag = TAG, responses((status = OK, body = ActivityRun)))]
async fn get_activity_run(caller: Viewer, Path((id, run)): Path<(String, String)>) -> Reply<ActivityRun> {
    caller.reply(move |runtime, within, by| runtime.activity_run(within, by, &id, &run)).await
}

/// Decide an approval or answer a quiz
#[utoipa::path(
    post, path = "/activities/{id}/runs/{run}/continue", tag = TAG, request_body = Continue,
    security(("token" = ["approver"])), responses((status = OK, body = ActivityRun))
)]
async fn continue_activity_run(
    caller: Approver,
    Path((id, run)): Path<(String, String)>,
    Body(request): Body<Continue>,
) -> Reply<Value> {
    caller.reply(move |runtime, within, by| runtime.continue_activity_run((within, by), &id, &run, request)).await
}

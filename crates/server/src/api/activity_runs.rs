//! The runs of activities, and people's decisions on them.

use serde_json::Value;
use utoipa_axum::routes;

use super::Routes;
use crate::auth::{Approver, Operator, Viewer};
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::activity_runs::{self, ActivityRun, Continue};
use crate::model::request::{Page, Paging};
use crate::model::runs::RunRequest;

const TAG: &str = "activity runs";

pub fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(list_activity_runs, create_activity_run));
    routes.routes(routes!(get_activity_run)).routes(routes!(continue_activity_run))
}

/// List the times that an activity ran, in any job, newest first
#[utoipa::path(
    get, path = "/activities/{id}/runs", tag = TAG, params(Paging), responses((status = OK, body = Page<ActivityRun>))
)]
async fn list_activity_runs(
    client: Viewer,
    Path(id): Path<String>,
    paging: Query<Paging>,
) -> JsonResult<Page<ActivityRun>> {
    client.reply(move |caller, workspace| activity_runs::list(caller, workspace, &id, paging.0)).await
}

/// Run an activity alone, at once
#[utoipa::path(
    post, path = "/activities/{id}/runs", tag = TAG, request_body = RunRequest,
    responses((status = CREATED, body = ActivityRun))
)]
async fn create_activity_run(
    client: Operator,
    Path(id): Path<String>,
    request: Body<RunRequest>,
) -> Created<ActivityRun> {
    client.create(move |caller, workspace| activity_runs::create(caller, workspace, &id, request.0)).await
}

/// Get one run of an activity
#[utoipa::path(get, path = "/activities/{id}/runs/{run}", tag = TAG, responses((status = OK, body = ActivityRun)))]
async fn get_activity_run(client: Viewer, Path((id, run)): Path<(String, String)>) -> JsonResult<ActivityRun> {
    client.reply(move |caller, workspace| activity_runs::get(caller, workspace, &id, &run)).await
}

/// Decide an approval or answer a quiz
#[utoipa::path(
    post, path = "/activities/{id}/runs/{run}/continue", tag = TAG, request_body = Continue,
    security(("token" = ["approver"])), responses((status = OK, body = ActivityRun))
)]
async fn continue_activity_run(
    client: Approver,
    Path((id, run)): Path<(String, String)>,
    Body(request): Body<Continue>,
) -> JsonResult<Value> {
    client.reply(move |caller, workspace| activity_runs::decide(caller, workspace, &id, &run, request)).await
}

//! Forking runs, and comparing them.

use rondo_runtime::runs::{Compared, NewFork};
use utoipa_axum::routes;

use super::Routes;
use super::runs::TAG;
use crate::auth::{Operator, Viewer};
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::pipeline_runs::{self, ComparisonQuery, PipelineRun};
use crate::model::request::Page;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(fork_pipeline_run)).routes(routes!(compare_runs))
}

/// Make and start new runs that keep all before some step of this one, one for each crew
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/forks", tag = TAG, request_body = NewFork,
    responses((status = CREATED, body = Page<PipelineRun>))
)]
async fn fork_pipeline_run(
    client: Operator,
    Path((pipeline, run)): Path<(String, String)>,
    Body(request): Body<NewFork>,
) -> Created<Page<PipelineRun>> {
    client
        .create(move |caller, workspace| {
            pipeline_runs::fork(caller, &pipeline_runs::find(caller, workspace, Some(&pipeline), &run)?, &request)
        })
        .await
}

/// Put a run beside others: outcome, check, reviews, cost, time and the size of the change
#[utoipa::path(
    get, path = "/pipeline-runs/{run}/comparison", tag = TAG, params(ComparisonQuery),
    responses((status = OK, body = Page<Compared>))
)]
async fn compare_runs(
    client: Viewer,
    Path(run): Path<String>,
    query: Query<ComparisonQuery>,
) -> JsonResult<Page<Compared>> {
    client.reply(move |caller, workspace| pipeline_runs::compare(caller, workspace, &run, &query.0)).await
}

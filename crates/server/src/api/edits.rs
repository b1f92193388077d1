//! Mending the files of an approval on a copy, and approving the result.

use rondo_machine::Edit;
use rondo_runtime::Error;
use rondo_runtime::runs::{self, Decided, Decision, EditedFiles, FilesToEdit, Verdict};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use super::runs::{TAG, with_run};
use crate::auth::Operator;
use crate::error::JsonResult;
use crate::extract::{Body, Path, Query};
use crate::model::pipeline_runs::PipelineRun;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FilesQuery {
    /// Whether to give the files that the run has not changed too.
    all: Option<bool>,
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_question_files)).routes(routes!(approve_with_edit))
}

fn approval(question: u64, comment: Option<String>) -> Decision {
    Decision { question: Some(question), comment, ..Decision::of(Verdict::Approve) }
}

/// Get a copy of the files that an open approval is about
#[utoipa::path(
    get, path = "/pipelines/{id}/runs/{run}/questions/{question}/files", tag = TAG, params(FilesQuery),
    security(("token" = ["operator"])), responses((status = OK, body = FilesToEdit))
)]
async fn get_question_files(
    client: Operator,
    Path((pipeline, run, question)): Path<(String, String, u64)>,
    Query(query): Query<FilesQuery>,
) -> JsonResult<FilesToEdit> {
    with_run(&client, (pipeline, run), move |caller, run| {
        runs::files_to_edit(caller, &run, &approval(question, None), query.all.unwrap_or(false))
    })
    .await
}

/// Write an edit of those files into the run's own, and approve the result
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/questions/{question}/edit", tag = TAG, request_body = EditedFiles,
    responses((status = OK, body = PipelineRun))
)]
async fn approve_with_edit(
    client: Operator,
    Path((pipeline, run, question)): Path<(String, String, u64)>,
    Body(EditedFiles { tree, files, comment }): Body<EditedFiles>,
) -> JsonResult<PipelineRun> {
    with_run(&client, (pipeline, run), move |caller, run| {
        match runs::decide_with_edit(caller, &run, &approval(question, comment), Edit { tree, files })? {
            Decided::Accepted(handle) => PipelineRun::of(caller, &handle.detach()?),
            Decided::Outdated(handle) => {
                handle.detach()?;
                Err(Error::refused("the files changed after the question was asked, so it is being asked again")
                    .with_hint("get the run for the new question, and edit its files")
                    .detail("reason", "files_changed"))
            }
        }
    })
    .await
}

//! The workspace's tasks.

use rondo_runtime::tasks::{self, TaskFilter};
use rondo_spec::task::{NewTask, Priority, Status, Task, TaskPatch};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Deleted, Routes};
use crate::auth::{Operator, Viewer};
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::request::{Page, Paging};

const TAG: &str = "tasks";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_tasks, create_task)).routes(routes!(get_task, update_task, delete_task))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TaskQuery {
    #[param(inline)]
    status: Option<Status>,
    #[param(inline)]
    priority: Option<Priority>,
    tag: Option<String>,
    /// Words that are all somewhere in its text.
    search: Option<String>,
}

/// List tasks, newest first
#[utoipa::path(get, path = "/tasks", tag = TAG, params(Paging, TaskQuery), responses((status = OK, body = Page<Task>)))]
async fn list_tasks(
    client: Viewer,
    Query(paging): Query<Paging>,
    Query(query): Query<TaskQuery>,
) -> JsonResult<Page<Task>> {
    let TaskQuery { status, priority, tag, search } = query;
    let filter = TaskFilter { status: Vec::from_iter(status), priority, tags: Vec::from_iter(tag), query: search };
    client.reply(move |caller, workspace| Ok(paging.of(tasks::list(caller, workspace, &filter)?))).await
}

/// Add a task to the backlog
#[utoipa::path(post, path = "/tasks", tag = TAG, request_body = NewTask, responses((status = CREATED, body = Task)))]
async fn create_task(client: Operator, Body(new): Body<NewTask>) -> Created<Task> {
    client.create(|caller, workspace| tasks::add(caller, workspace, new, None)).await
}

/// Get a task
#[utoipa::path(get, path = "/tasks/{id}", tag = TAG, responses((status = OK, body = Task)))]
async fn get_task(client: Viewer, Path(id): Path<String>) -> JsonResult<Task> {
    client.reply(move |caller, workspace| tasks::get(caller, workspace, &id)).await
}

/// Change a task
#[utoipa::path(patch, path = "/tasks/{id}", tag = TAG, request_body = TaskPatch, responses((status = OK, body = Task)))]
async fn update_task(client: Operator, Path(id): Path<String>, Body(patch): Body<TaskPatch>) -> JsonResult<Task> {
    client.reply(move |caller, workspace| tasks::update(caller, workspace, &id, patch)).await
}

/// Delete a task
#[utoipa::path(delete, path = "/tasks/{id}", tag = TAG, responses((status = OK, body = Deleted)))]
async fn delete_task(client: Operator, Path(id): Path<String>) -> JsonResult<Deleted> {
    client.reply(move |caller, workspace| tasks::delete(caller, workspace, &id).map(Deleted::of)).await
}

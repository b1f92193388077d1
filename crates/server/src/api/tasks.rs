//! The workspace's tasks.

use rondo_runtime::access::Token;
use rondo_runtime::request::{Page, Paging};
use rondo_runtime::tasks::TaskFilter;
use rondo_spec::task::{Actor, NewTask, Priority, Status, Task, TaskPatch};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Deleted, Routes};
use crate::auth::{Operator, Viewer};
use crate::error::{Created, Reply};
use crate::extract::{Body, Path, Query};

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

fn actor(token: &Token) -> Actor {
    Actor::Person(token.user.clone())
}

/// List tasks, newest first
#[utoipa::path(get, path = "/tasks", tag = TAG, params(Paging, TaskQuery), responses((status = OK, body = Page<Task>)))]
async fn list_tasks(caller: Viewer, Query(paging): Query<Paging>, Query(query): Query<TaskQuery>) -> Reply<Page<Task>> {
    let TaskQuery { status, priority, tag, search } = query;
    let filter = TaskFilter { status: Vec::from_iter(status), priority, tags: Vec::from_iter(tag), query: search };
    caller.reply(move |runtime, within, _| Ok(paging.of(runtime.tasks(within, &filter)?))).await
}

/// Add a task to the backlog
#[utoipa::path(post, path = "/tasks", tag = TAG, request_body = NewTask, responses((status = CREATED, body = Task)))]
async fn create_task(caller: Operator, Body(new): Body<NewTask>) -> Created<Task> {
    caller.create(|runtime, within, by| runtime.add_task(within, new, &actor(by), None)).await
}

/// Get a task
#[utoipa::path(get, path = "/tasks/{id}", tag = TAG, responses((status = OK, body = Task)))]
async fn get_task(caller: Viewer, Path(id): Path<String>) -> Reply<Task> {
    caller.reply(move |runtime, within, _| runtime.task(within, &id)).await
}

/// Change a task
#[utoipa::path(patch, path = "/tasks/{id}", tag = TAG, request_body = TaskPatch, responses((status = OK, body = Task)))]
async fn update_task(caller: Operator, Path(id): Path<String>, Body(patch): Body<TaskPatch>) -> Reply<Task> {
    caller.reply(move |runtime, within, by| runtime.update_task(within, &id, patch, &actor(by))).await
}

/// Delete a task
#[utoipa::path(delete, path = "/tasks/{id}", tag = TAG, responses((status = OK, body = Deleted)))]
async fn delete_task(caller: Operator, Path(id): Path<String>) -> Reply<Deleted> {
    caller.reply(move |runtime, within, _| runtime.delete_task(within, &id).map(Deleted::of)).await
}

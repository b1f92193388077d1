//! The caller, and the workspaces that the caller reaches.

use axum::Json;
use rondo_runtime::access::{self, Role, Token};
use rondo_runtime::{Error, Workspace};
use rondo_spec::loops::Scope;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::document::ACCOUNT;
use crate::auth::{Operator, Viewer};
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::request::{HarnessChoice, Page, Paging, given};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_user, update_user))
        .routes(routes!(list_workspaces, add_workspace))
        .routes(routes!(get_workspace))
}

#[derive(Serialize, ToSchema)]
struct User {
    id: String,
    role: Role,
    /// The only workspaces that the token reaches; null for all.
    workspaces: Option<Vec<String>>,
    settings: Settings,
}

/// These win over `[user]` in the config file, for the runs that this user creates.
#[derive(Serialize, ToSchema)]
struct Settings {
    default_harness: Option<HarnessChoice>,
    default_model_id: Option<String>,
}

/// Null clears a default.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UserPatch {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<HarnessChoice>)]
    default_harness: Option<Option<HarnessChoice>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    default_model_id: Option<Option<String>>,
    /// Looping Louie's clients send it. Rondo's models are in `config.toml`, so it must be empty.
    #[schema(value_type = Option<Vec<String>>, max_items = 0)]
    configured_models: Option<Vec<serde_json::Value>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Workspace)]
struct WorkspaceView {
    id: String,
    name: String,
    root: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewWorkspace {
    /// The absolute path of a folder on the server.
    root: String,
}

impl User {
    fn new(token: &Token, defaults: Scope) -> Self {
        let settings =
            Settings { default_harness: defaults.harness.map(HarnessChoice), default_model_id: defaults.model_id };
        Self { id: token.user.clone(), role: token.role, workspaces: token.workspaces.clone(), settings }
    }
}

impl From<Workspace> for WorkspaceView {
    fn from(workspace: Workspace) -> Self {
        Self { name: workspace.name(), root: workspace.root.display().to_string(), id: workspace.id }
    }
}

/// The user that the token stands for
#[utoipa::path(get, path = "/users/me", tag = ACCOUNT, responses((status = OK, body = User)))]
async fn get_user(client: Viewer) -> JsonResult<User> {
    let defaults = client.work(access::user_defaults).await?;
    Ok(Json(User::new(&client.token, defaults)))
}

/// Set the user's default harness and model
#[utoipa::path(patch, path = "/users/me", tag = ACCOUNT, request_body = UserPatch, responses((status = OK, body = User)))]
async fn update_user(client: Operator, Body(patch): Body<UserPatch>) -> JsonResult<User> {
    let UserPatch { default_harness, default_model_id, configured_models } = patch;
    if configured_models.is_some_and(|models| !models.is_empty()) {
        return Err(Error::field("configured_models", "models are set under `[models]` in config.toml").into());
    }
    let model_id = default_model_id.map(|id| id.map(|id| id.trim().to_owned()));
    if model_id.iter().flatten().any(String::is_empty) {
        return Err(Error::field("default_model_id", "it cannot be empty; null clears it").into());
    }
    let change = move |defaults: &mut Scope| {
        if let Some(choice) = default_harness {
            defaults.harness = choice.map(|choice| choice.0);
        }
        if let Some(model_id) = model_id {
            defaults.model_id = model_id;
        }
    };
    let defaults = client.work(|caller| access::change_user_defaults(caller, change)).await?;
    Ok(Json(User::new(&client.token, defaults)))
}

/// List the workspaces that the token reaches
#[utoipa::path(get, path = "/workspaces", tag = ACCOUNT, params(Paging), responses((status = OK, body = Page<WorkspaceView>)))]
async fn list_workspaces(client: Viewer, Query(paging): Query<Paging>) -> JsonResult<Page<WorkspaceView>> {
    client.reply_anywhere(move |caller| paging.of(access::workspaces(caller)?).map(|it| Ok(it.into()))).await
}

/// Register the workspace that holds a folder
#[utoipa::path(post, path = "/workspaces", tag = ACCOUNT, request_body = NewWorkspace, responses((status = CREATED, body = WorkspaceView)))]
async fn add_workspace(client: Operator, Body(new): Body<NewWorkspace>) -> Created<WorkspaceView> {
    let added = client.reply_anywhere(move |caller| Ok(access::add_workspace(caller, new.root.as_ref())?.into()));
    Ok((axum::http::StatusCode::CREATED, added.await?))
}

/// Get a workspace
#[utoipa::path(get, path = "/workspaces/{id}", tag = ACCOUNT, responses((status = OK, body = WorkspaceView)))]
async fn get_workspace(client: Viewer, Path(id): Path<String>) -> JsonResult<WorkspaceView> {
    client.reply_anywhere(move |caller| Ok(access::workspace(caller, &id)?.into())).await
}

//! The routes under `/api/v1`, each with its part of the OpenAPI document.

mod account;
mod activity_runs;
mod attachments;
pub mod commands;
mod definitions;
mod document;
mod edits;
mod events;
mod forks;
mod runs;
mod tasks;

use axum::routing::get;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;

use crate::state::Server;

type Routes = OpenApiRouter<Server>;

#[derive(serde::Serialize, utoipa::ToSchema)]
struct Deleted {
    deleted: bool,
}

impl Deleted {
    fn of<T>(_: T) -> Self {
        Self { deleted: true }
    }
}

pub fn router() -> Router<Server> {
    let routes = [
        definitions::routes,
        runs::routes,
        forks::routes,
        attachments::routes,
        edits::routes,
        events::routes,
        activity_runs::routes,
        tasks::routes,
        account::routes,
    ];
    let routes = routes.into_iter().fold(Routes::new(), |all, part| all.merge(part()));
    let (router, described) = Routes::new().nest("/api/v1", routes).split_for_parts();
    let document = std::sync::Arc::new(document::complete(described));
    router.route("/api/v1/openapi.json", get(async move || Json(document))).merge(commands::routes())
}

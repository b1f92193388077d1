//! The routes under `/api/v1`, each with its part of the OpenAPI document.

mod account;
mod document;

use axum::routing::get;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;

use crate::state::Server;

type Routes = OpenApiRouter<Server>;

pub fn router() -> Router<Server> {
    let routes = Routes::new().merge(account::routes());
    let (router, described) = Routes::new().nest("/api/v1", routes).split_for_parts();
    let document = std::sync::Arc::new(document::complete(described));
    router.route("/api/v1/openapi.json", get(async move || Json(document)))
}

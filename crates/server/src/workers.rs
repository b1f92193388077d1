//! Where the workers' routes go, and what a worker is told by a server that has none.

use axum::Router;
use axum::routing::post;
use rondo_runtime::Error;

use crate::auth::Worker;
use crate::error::ApiError;
use crate::state::Server;

/// What the paths of the workers' routes begin with.
pub const WORKER_PREFIX: &str = "/worker/v1";

/// The routes that only `rondo worker` calls. Each handler takes [`Worker`], which checks the token.
pub type WorkerRoutes = Router<Server>;

/// Stands in for the workers' routes when the embedded engine drives the runs.
pub fn refusal() -> WorkerRoutes {
    Router::new().route(&format!("{WORKER_PREFIX}/{{route}}"), post(refuse))
}

async fn refuse(_: Worker) -> ApiError {
    Error::refused("this server takes no workers; set `[engine] kind = \"temporal\"` and restart it").into()
}

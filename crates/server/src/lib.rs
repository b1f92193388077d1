//! The HTTP server. Handlers are thin: they call a use case of the runtime, and show its result as a resource of
//! `model`.
//!
//! The workers' routes come from outside, in [`Options::workers`]. Their handlers take [`auth::Worker`] as their first
//! argument, read queries with [`extract::Query`], and fail with [`error::ApiError`].

mod api;
pub mod auth;
mod background;
pub mod error;
pub mod extract;
mod guard;
mod metrics;
mod model;
pub mod state;
#[cfg(test)]
mod tests;
mod webhook;
mod workers;

use std::io::{self, IsTerminal};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use rondo_dashboard::Dashboard;
use rondo_runtime::{Caller, Error, Result, Runtime, Workspace, definitions};
use tokio::signal::unix::{SignalKind, signal};

pub use crate::api::commands;
use crate::error::{ApiError, HttpCode, JsonResult};
use crate::guard::Hosts;
use crate::metrics::Metrics;
pub use crate::state::Server;
pub use crate::workers::{WORKER_PREFIX, WorkerRoutes};

/// How long requests under way get to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);
/// Each can hold a connection to the store.
const MAX_BLOCKING_THREADS: usize = 64;

/// How to serve.
pub struct Options {
    /// `HOST:PORT`. Port 0 takes a free one.
    pub listen: String,
    /// Names by which clients reach the server, beside its address and `localhost`.
    pub hosts: Vec<String>,
    /// Where it was started.
    pub workspace: Workspace,
    /// Whom the one-time link signs in.
    pub user: String,
    /// The routes that workers call, with their whole paths, which begin with [`WORKER_PREFIX`]. With none, workers
    /// are told that this server takes none.
    pub workers: Option<WorkerRoutes>,
}

/// Sends the process's logs to stderr, one JSON object to a line, or as plain lines on a terminal.
pub fn start_logs() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr).log_internal_errors(false);
    let lines = if io::stderr().is_terminal() { lines.boxed() } else { lines.json().flatten_event(true).boxed() };
    // Temporal's SDK warns of what Rondo expects and deals with, such as an activity that outlives its workflow.
    let levels = Targets::new().with_target("rondo", LevelFilter::INFO).with_default(LevelFilter::ERROR);
    // It fails only if the process has a subscriber already, which then gets the logs.
    let _ = tracing_subscriber::registry().with(lines).with(levels).try_init();
}

/// Serves until SIGTERM or SIGINT. Runs have processes of their own, so stopping it stops none of them.
/// `listening` is given the address, and the path of the one-time link.
pub fn serve(runtime: Runtime, options: Options, listening: impl FnOnce(SocketAddr, &str)) -> Result<()> {
    let caller = Caller::local(&runtime, &options.user);
    let config = definitions::config(&caller, &options.workspace)?;
    let listener = TcpListener::bind(&options.listen).map_err(|error| {
        let message = format!("cannot listen on {}: {error}", options.listen);
        let error = match error.kind() {
            io::ErrorKind::InvalidInput => Error::invalid(message),
            _ => Error::refused(message),
        };
        error.with_hint("give a free address with `--listen HOST:PORT`")
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let webhook = webhook::Webhook::new(&caller, config.webhook, own_url(address, &options.hosts))?;
    start_logs();

    let dashboard = Dashboard::new(runtime.reopen()?, options.workspace)?;
    let sign_in = dashboard.sign_in_path(&options.user)?;
    let server = Server::new(runtime);
    let router = router(&server, dashboard, Hosts::new(address.ip(), options.hosts), options.workers);
    let tasks =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()?;
    let served = tasks.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = axum::serve::ListenerExt::tap_io(tokio::net::TcpListener::from_std(listener)?, |stream| {
            let _ = stream.set_nodelay(true);
        });
        let serving = axum::serve(listener, router).with_graceful_shutdown(server.stopping());
        let serving = tokio::spawn(serving.into_future());
        tokio::spawn(background::tick(server.clone()));
        tokio::spawn(background::keep_books(server.clone()));
        if let Some(webhook) = webhook {
            tokio::spawn(webhook.run(server.clone()));
        }
        tracing::info!(%address, "listening");
        listening(address, &sign_in);
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        server.stop();
        let _ = tokio::time::timeout(GRACE, serving).await;
        io::Result::Ok(())
    });
    tasks.shutdown_timeout(GRACE);
    tracing::info!("stopped");
    Ok(served?)
}

/// The server's address for a link. One that listens on every address is known by its first name.
fn own_url(address: SocketAddr, hosts: &[String]) -> String {
    if !address.ip().is_unspecified() {
        return format!("http://{address}");
    }
    match hosts.first().map_or("localhost", String::as_str) {
        with_port if with_port.contains(':') => format!("http://{with_port}"),
        name => format!("http://{name}:{}", address.port()),
    }
}

/// Every route, behind the check of `Host` and `Origin`.
fn router(server: &Server, dashboard: Dashboard, hosts: Hosts, workers: Option<WorkerRoutes>) -> Router {
    let metrics = Arc::new(Metrics::default());
    Router::new()
        .merge(api::router())
        .merge(dashboard.router())
        .merge(workers.unwrap_or_else(workers::refusal))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::show).with_state((server.clone(), metrics.clone())))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(Arc::new(hosts), guard::refuse_foreign))
        .layer(middleware::from_fn_with_state(metrics, metrics::observe))
        .with_state(server.clone())
}

/// Says that the server is up and can read its store.
async fn health(State(server): State<Server>) -> JsonResult<serde_json::Value> {
    server.work(Runtime::check_health).await?;
    Ok(Json(serde_json::json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") })))
}

/// Answers a path that no route has: a browser with a page, and any other client with the error body.
async fn no_route(headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|kinds| kinds.to_str().ok());
    if accepted.is_some_and(|kinds| kinds.contains("text/html")) {
        return rondo_dashboard::no_such_page().await;
    }
    ApiError::new(HttpCode::RouteNotFound, "there is no such route; /api/v1/openapi.json lists them").into_response()
}

async fn wrong_method() -> ApiError {
    ApiError::new(HttpCode::MethodNotAllowed, "this route does not take that method")
}

//! The HTTP server. Handlers are thin: they name the role that they need, and call a use case of the runtime.

mod api;
pub mod auth;
mod clock;
pub mod error;
pub mod extract;
mod guard;
mod metrics;
pub mod state;
mod webhook;
mod workers;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router, middleware};
use rondo_dashboard::Dashboard;
use rondo_runtime::coordinator::Coordinator;
use rondo_runtime::{Error, Home, Result, Runtime, Workspace};
use tokio::signal::unix::{SignalKind, signal};

pub use crate::api::commands;
use crate::error::ApiError;
use crate::state::Server;

/// How long requests under way get to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);
/// Each can hold a connection to the store.
const MAX_BLOCKING_THREADS: usize = 64;

pub struct Options {
    /// `HOST:PORT`. Port 0 takes a free one.
    pub listen: String,
    /// Names by which clients reach the server, beside its address and `localhost`.
    pub hosts: Vec<String>,
    /// Where it was started.
    pub workspace: Workspace,
    /// Whom the one-time link signs in.
    pub user: String,
    /// Set when Temporal drives the runs.
    pub coordinator: Option<Arc<Coordinator>>,
}

/// Sends the process's logs to stderr, one JSON object to a line.
pub fn start_logs() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(io::stderr);
    // Temporal's SDK warns of what Rondo expects and deals with, such as an activity that outlives its workflow.
    let levels = Targets::new().with_target("rondo", LevelFilter::INFO).with_default(LevelFilter::ERROR);
    // It fails only if the process has a subscriber already, which then gets the logs.
    let _ = tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(levels).try_init();
}

/// Serves until SIGTERM or SIGINT. Runs have processes of their own, so stopping it stops none of them.
/// `listening` is given the address, and the path of the one-time link.
pub fn serve(runtime: Runtime, options: Options, listening: impl FnOnce(SocketAddr, &str)) -> Result<()> {
    let config = runtime.config(&options.workspace)?;
    let listener = TcpListener::bind(&options.listen).map_err(|error| {
        let message = format!("cannot listen on {}: {error}", options.listen);
        let error = match error.kind() {
            io::ErrorKind::InvalidInput => Error::invalid(message),
            _ => Error::refused(message),
        };
        error.with_hint("give a free address with `--listen HOST:PORT`")
    })?;
    let webhook = webhook::Webhook::new(&runtime, config.webhook)?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    start_logs();

    let dashboard = Dashboard::new(Runtime::open(Home::clone(&runtime.home))?, options.workspace)?;
    let sign_in = dashboard.sign_in_path(&options.user)?;
    let server = Server::new(runtime, guard::Hosts::new(address.ip(), options.hosts), options.coordinator);
    let tasks =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()?;
    let served = tasks.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = axum::serve::ListenerExt::tap_io(tokio::net::TcpListener::from_std(listener)?, |stream| {
            let _ = stream.set_nodelay(true);
        });
        let serving = axum::serve(listener, router(&server, dashboard)).with_graceful_shutdown(server.stopping());
        let serving = tokio::spawn(serving.into_future());
        tokio::spawn(clock::run(server.clone()));
        tokio::spawn(clock::keep_books(server.clone()));
        webhook.map(|webhook| tokio::spawn(webhook.run(server.clone())));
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

fn router(server: &Server, dashboard: Dashboard) -> Router {
    Router::new()
        .merge(api::router())
        .merge(dashboard.router())
        .merge(workers::router())
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::report))
        .fallback(error::no_route)
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(middleware::from_fn_with_state(server.clone(), guard::refuse_foreign))
        .layer(middleware::from_fn_with_state(server.clone(), metrics::observe))
        .with_state(server.clone())
}

async fn health(server: axum::extract::State<Server>) -> Result<Json<serde_json::Value>, ApiError> {
    server.work(|runtime| Ok(runtime.store.workspace("")?)).await?;
    Ok(Json(serde_json::json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") })))
}

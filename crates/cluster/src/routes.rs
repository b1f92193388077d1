//! The routes that only `rondo worker` calls. They are no part of the public API.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json, Router};
use rondo_machine::{BlobRef, Failure};
use rondo_runtime::{Error, ErrorKind, Result};
use rondo_server::auth::Worker;
use rondo_server::error::{ApiError, JsonResult};
use rondo_server::extract::Query;
use rondo_server::{Server, WORKER_PREFIX, WorkerRoutes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::coordinator::Coordinator;
use crate::wire::{Claim, HostCall, LaunchResult, LogPlace, MAX_BODY_BYTES, Needs, ToPerson};

type Shared = Extension<Arc<Coordinator>>;

/// The routes by which workers reach `coordinator`. Each handler takes [`Worker`] first, which checks the token.
pub fn routes(coordinator: Arc<Coordinator>) -> WorkerRoutes {
    let routes = Router::new()
        .route("/hello", answer(|it, ()| Ok(it.hello.clone())))
        .route("/alive", answer(|it, offer| it.note_alive(offer)))
        .route("/begin", answer(|it, (claim, has): (Claim, Vec<Needs>)| it.begin(&claim, &has)))
        .route("/wanted", answer(|it, claim: Claim| it.wanted(&claim)))
        .route("/report", answer(|it, (claim, result): (Claim, LaunchResult)| it.report(&claim, result)))
        .route("/mail", answer(|it, (claim, delivered): (Claim, Vec<String>)| it.exchange_mail(&claim, delivered)))
        .route("/terminal", answer(|it, (claim, sent): (Claim, ToPerson)| it.relay_terminal(&claim, &sent)))
        .route("/spent", answer(|it, runs| Ok(it.removable(runs))))
        .route("/call", post(call))
        .route("/log", post(log))
        .route("/put-blob", post(put_blob))
        .route("/get-blob", post(get_blob));
    Router::new().nest(WORKER_PREFIX, routes).layer(Extension(coordinator)).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// A route that takes JSON and gives JSON.
fn answer<Q: DeserializeOwned + 'static, A: Serialize + Send + 'static>(
    work: fn(&Coordinator, Q) -> Result<A>,
) -> MethodRouter<Server> {
    post(async move |_: Worker, coordinator: Shared, body: Bytes| -> JsonResult<A> {
        Ok(Json(coordinator.on_thread(move |it| work(it, read(&body)?)).await?))
    })
}

async fn call(_: Worker, coordinator: Shared, body: Bytes) -> JsonResult<Result<Value, Failure>> {
    let answered = coordinator.on_thread(move |it| {
        let (claim, call): (Claim, HostCall) = read(&body)?;
        it.call(&claim, call)
    });
    match answered.await {
        Ok(answer) => Ok(Json(answer)),
        // A refusal would fail the step. This has it wait for a server that can replay its run.
        Err(error) if error.kind == ErrorKind::JournalMismatch => {
            Err(ApiError { status: StatusCode::SERVICE_UNAVAILABLE, ..error.into() })
        }
        Err(error) => Err(error.into()),
    }
}

async fn log(
    _: Worker,
    coordinator: Shared,
    Query(claim): Query<Claim>,
    Query(place): Query<LogPlace>,
    bytes: Bytes,
) -> JsonResult<Option<u64>> {
    Ok(Json(coordinator.on_thread(move |it| it.add_log(&claim, &place, &bytes)).await?))
}

async fn put_blob(_: Worker, coordinator: Shared, bytes: Bytes) -> JsonResult<BlobRef> {
    Ok(Json(coordinator.on_thread(move |it| it.put_blob(&bytes)).await?))
}

async fn get_blob(_: Worker, coordinator: Shared, name: Bytes) -> Result<Vec<u8>, ApiError> {
    Ok(coordinator.on_thread(move |it| it.get_blob(&read(&name)?)).await?)
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| Error::field("body", format!("{error}; is the worker of the same release as the server?")))
}

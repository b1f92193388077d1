//! The routes that only `rondo worker` calls. They are no part of the public API.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::post;
use axum::{Json, Router};
use rondo_runtime::access::Role;
use rondo_runtime::coordinator::Coordinator;
use rondo_runtime::wire::{Call, Claim, LogPlace, MAX_BODY_BYTES, Needs, ROUTES, Report};
use rondo_runtime::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::auth::AtLeast;
use crate::error::{ApiError, Reply};
use crate::extract::Query;
use crate::state::Server;

/// A caller with a token of the role `worker`, and no other.
struct Worker(Arc<Coordinator>);

pub fn router() -> Router<Server> {
    let routes = Router::new()
        .route("/hello", answer(|it, ()| Ok(it.hello.clone())))
        .route("/begin", answer(|it, (claim, has): (Claim, Vec<Needs>)| it.begin(&claim, &has)))
        .route("/wanted", answer(|it, claim: Claim| it.wanted(&claim)))
        .route("/report", answer(|it, (claim, report): (Claim, Report)| it.report(&claim, report)))
        .route("/call", answer(|it, (claim, call): (Claim, Call)| it.call(&claim, call)))
        .route("/spent", answer(|it, runs| Ok(it.spent(runs))))
        .route("/log", post(log))
        .route(
            "/put-blob",
            post(async |worker: Worker, bytes: Bytes| worker.work(move |it| it.put_blob(&bytes)).await.map(Json)),
        )
        .route(
            "/get-blob",
            post(async |worker: Worker, name: Bytes| worker.work(move |it| it.get_blob(read(&name)?)).await),
        );
    Router::new().nest(ROUTES, routes).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

fn answer<Q: DeserializeOwned + 'static, A: Serialize + Send + 'static>(
    work: fn(&Coordinator, Q) -> Result<A>,
) -> axum::routing::MethodRouter<Server> {
    post(async move |worker: Worker, body: Bytes| worker.work(move |it| work(it, read(&body)?)).await.map(Json))
}

async fn log(worker: Worker, claim: Query<Claim>, place: Query<LogPlace>, bytes: Bytes) -> Reply<Option<u64>> {
    worker.work(move |it| it.add_log(&claim.0, &place.0, &bytes)).await.map(Json)
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| Error::field("body", format!("{error}; is the worker of the same release as the server?")))
}

impl Worker {
    async fn work<T: Send + 'static>(
        self,
        work: impl FnOnce(&Coordinator) -> Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        let done = tokio::task::spawn_blocking(move || work(&self.0)).await;
        Ok(done.map_err(|error| Error::new(ErrorKind::Internal, error))??)
    }
}

impl FromRequestParts<Server> for Worker {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, ApiError> {
        let role = AtLeast::<{ Role::Worker as u8 }>::from_request_parts(parts, server).await?.token.role;
        if role != Role::Worker {
            let message = format!("this needs the role `worker`, and the token has `{}`", role.name());
            return Err(ApiError::new(StatusCode::FORBIDDEN, "insufficient_role", message));
        }
        let refusal =
            || Error::refused("this server takes no workers; set `[engine] kind = \"temporal\"` and restart it");
        Ok(Self(server.coordinator.clone().ok_or_else(refusal)?))
    }
}

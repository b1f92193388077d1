//! The log line and the counts of each request, and `/metrics`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rondo_runtime::lock::locked;
use rondo_runtime::{RunFilter, RunStatus, runs};

use crate::error::ApiError;
use crate::state::Server;
use crate::workers::WORKER_PREFIX;

/// What the server has counted since it started.
#[derive(Default)]
pub struct Metrics {
    /// How many, and their seconds, by labels.
    requests: Mutex<BTreeMap<String, (u64, f64)>>,
}

/// Logs and counts a request.
pub async fn observe(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let (began, method) = (Instant::now(), request.method().clone());
    // Without the query, which can hold a secret.
    let path = request.uri().path().to_owned();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (status, time) = (response.status(), began.elapsed());
    // Workers ask several times a second.
    if !(status.is_success() && path.starts_with(WORKER_PREFIX)) {
        tracing::info!(%method, path, status = status.as_u16(), micros = time.as_micros() as u64, "request");
    }

    // Labels come only from the routes, so that no client can make more of them.
    let is_standard = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(&method.as_str());
    let (method, route) = match &route {
        Some(route) if is_standard && status != StatusCode::METHOD_NOT_ALLOWED => (method.as_str(), route.as_str()),
        _ => ("", ""),
    };
    let labels = format!(r#"method="{method}",route="{route}",status="{}""#, status.as_u16());
    let mut requests = locked(&metrics.requests);
    let (count, seconds) = requests.entry(labels).or_default();
    (*count, *seconds) = (*count + 1, *seconds + time.as_secs_f64());
    response
}

/// Answers `/metrics`, in Prometheus's text format.
pub async fn show(State((server, metrics)): State<(Server, Arc<Metrics>)>) -> Result<impl IntoResponse, ApiError> {
    let mut text = server
        .work_as_local(|caller| {
            let mut text = heading("rondo_runs", "gauge", "Stored runs.");
            for status in RunStatus::ALL {
                let count = runs::count(caller, &RunFilter { statuses: vec![status], ..RunFilter::default() })?;
                text += &format!("rondo_runs{{status=\"{}\"}} {count}\n", status.name());
            }
            Ok(text)
        })
        .await?;
    let name = "rondo_http_request_duration_seconds";
    text += &heading(name, "summary", "Time until the head of the reply.");
    for (labels, (count, seconds)) in locked(&metrics.requests).iter() {
        text += &format!("{name}_count{{{labels}}} {count}\n{name}_sum{{{labels}}} {seconds}\n");
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}

fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

//! What holds for every request: the login, faults, the rate limit, paging and ETags.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::TOKEN;
use super::hub::Hub;
use crate::sha256;

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    pub body: Value,
}

pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    /// Text is sent as it is.
    body: Value,
}

impl Reply {
    pub fn of(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::of(status, json!({"message": message, "status": status.to_string()}))
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    /// The page of `all` that `request` asks for: by itself, or under `key` in an object.
    pub fn page(request: &Request, key: Option<&str>, all: Vec<Value>) -> Self {
        let number = |name: &str, default| request.query.get(name).and_then(|it| it.parse().ok()).unwrap_or(default);
        let (size, page, total) = (number("per_page", 30_usize).min(100), number("page", 1), all.len());
        let items = Value::from_iter(all.into_iter().skip((page - 1) * size).take(size));
        let reply = Self::of(200, key.map_or_else(|| items.clone(), |key| json!({"total_count": total, key: items})));
        if page * size >= total {
            return reply;
        }
        reply.with("link", format!("<http://api.{}{}?page={}>; rel=\"next\"", super::HOST, request.path, page + 1))
    }
}

pub fn router(hub: Arc<Mutex<Hub>>) -> Router {
    Router::new().fallback(handle).with_state(hub)
}

async fn handle(
    State(hub): State<Arc<Mutex<Hub>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Request {
        method: method.to_string(),
        path: uri.path().into(),
        query: serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap_or_default(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    let answer = hub.lock().expect("the hub").answer(&request, &headers);
    let Some(Reply { status, headers, body }) = answer else { return std::future::pending().await };
    let response = headers.into_iter().fold(Response::builder().status(status), |all, (name, it)| all.header(name, it));
    let response = match body {
        Value::Null => response.body(Body::empty()),
        Value::String(text) => response.header("content-type", "text/plain").body(text.into()),
        json => response.header("content-type", "application/json; charset=utf-8").body(json.to_string().into()),
    };
    response.expect("a response")
}

impl Hub {
    /// `None` if no reply is ever to come.
    fn answer(&mut self, request: &Request, headers: &HeaderMap) -> Option<Reply> {
        if let Some(verb) = request.path.strip_prefix("/control/") {
            return Some(
                self.control(verb, &request.body).map_or_else(|why| Reply::error(400, &why), |it| Reply::of(200, it)),
            );
        }
        if let Some(job) = request.path.strip_prefix("/logs/") {
            let found = self.runs.iter().flat_map(|run| &run.jobs).find(|it| it.id.to_string() == job);
            return Some(
                found.map_or_else(|| Reply::error(404, "Not Found"), |job| Reply::of(200, job.log.as_str().into())),
            );
        }
        if !headers.get("authorization").is_some_and(|given| given.as_bytes().ends_with(TOKEN.as_bytes())) {
            return Some(Reply::error(401, "Bad credentials"));
        }
        let fits = |fault: &Value| {
            let (method, end) = fault["on"].as_str().and_then(|on| on.split_once(' ')).unwrap_or(("*", ""));
            (method == "*" || method == request.method) && request.path.ends_with(end)
        };
        let fault = self.faults.iter().position(fits).map(|index| self.faults.remove(index)).unwrap_or_default();
        let (allowance, seconds) = (self.settings["allowance"].as_u64().unwrap_or(0), fault["seconds"].as_i64());
        let is_used_up = fault["kind"] == "rate_limit" || self.used >= allowance;
        let reply = match fault["kind"].as_str() {
            _ if is_used_up => Some(Reply::error(403, "API rate limit exceeded for user ID 1.")),
            Some("secondary_limit") => Some(
                Reply::error(403, "You have exceeded a secondary rate limit.")
                    .with("retry-after", seconds.unwrap_or(60)),
            ),
            Some("forbidden") => Some(Reply::error(403, "Resource not accessible by personal access token")),
            Some("outage") => Some(Reply::of(502, "<html>Bad Gateway</html>".into())),
            kind => {
                let reply = self.carry_out(request, headers);
                match kind {
                    Some("lost_reply") => Some(Reply::error(502, "Server Error")),
                    Some("no_reply") => None,
                    _ => Some(reply),
                }
            }
        };
        let status = reply.as_ref().map_or_else(|| "unanswered".into(), |reply| reply.status.to_string());
        self.used += u64::from(status != "304" && !is_used_up);
        self.requests.push(format!("{} {} {status}", request.method, request.path));
        let left = if is_used_up { 0 } else { allowance - self.used };
        let reply = reply?.with("x-ratelimit-limit", allowance).with("x-ratelimit-remaining", left);
        Some(reply.with("x-ratelimit-reset", Timestamp::now().as_second() + seconds.unwrap_or(3600)))
    }

    fn carry_out(&mut self, request: &Request, headers: &HeaderMap) -> Reply {
        self.follow_pushes();
        if request.path == "/graphql" {
            return Reply::of(200, self.graphql(&request.body));
        }
        let reply = self.rest(request).unwrap_or_else(|| Reply::error(404, "Not Found"));
        if request.method != "GET" || reply.status != 200 {
            return reply;
        }
        let etag = format!("W/\"{}\"", sha256(reply.body.to_string().as_bytes()));
        let is_known = headers.get("if-none-match").is_some_and(|known| *known == etag);
        if is_known { Reply::of(304, Value::Null) } else { reply }.with("etag", etag)
    }
}

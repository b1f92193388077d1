//! One HTTP exchange with a model's API, read as it arrives.

use std::error::Error as _;
use std::iter;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::{RequestBuilder, Response};
use rondo_machine::{Code, Failure};
use rondo_sandbox::Supervision;
use rondo_sandbox::process::{LINE_LIMIT, Lines};
use rondo_spec::config::Api;
use serde_json::Value;

use super::ModelError;
use super::dialect::Arrival;
use crate::provider::list;
use crate::transcript::{self, Event};

/// How often a waiting call looks for a stop.
const POLL: Duration = Duration::from_millis(50);
/// How often the transcript tells how much of a reply has arrived.
const PROGRESS: Duration = Duration::from_secs(1);
/// How many characters of an API's error are shown.
const DETAIL_LENGTH: usize = 800;

/// What ends a wait.
pub(super) struct Limits<'a> {
    pub supervision: &'a Supervision,
    /// How long the server may stay silent.
    pub idle: Duration,
    /// When the launch's share of the budget's time is used up.
    pub out_of_time: Option<Instant>,
}

/// A call that brought no reply.
#[derive(Debug, Default)]
pub(super) struct ApiError {
    /// The HTTP status, or the one that an error inside a reply stands for.
    pub status: Option<u16>,
    pub said: String,
    /// The error as the API gave it, with its codes.
    pub body: Value,
    pub retry_after: Option<Duration>,
    /// Whether the connection failed, or the reply broke off.
    pub is_broken: bool,
}

impl Limits<'_> {
    /// Awaits `work`, and drops it at any of the limits.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> Result<T, ModelError> {
        let (started, mut work) = (Instant::now(), Box::pin(work));
        loop {
            if self.supervision.stop.is_requested() {
                return Err(Failure::cancelled().into());
            }
            if self.supervision.is_overdue() {
                return Err(Failure::new(Code::Timeout, "timed out while waiting for the model").into());
            }
            if self.out_of_time.is_some_and(|at| at <= Instant::now()) {
                return Err(ModelError::OutOfBudget);
            }
            if started.elapsed() >= self.idle {
                let failure =
                    Failure::new(Code::IdleTimeout, format!("the model was silent for {} s", self.idle.as_secs()));
                return Err(failure.with_hint("for a slow model, raise `[execution] idle_timeout_seconds`").into());
            }
            if let Ok(done) = tokio::time::timeout(POLL, &mut work).await {
                return Ok(done);
            }
        }
    }

    /// Sends the request and reads the reply into `arrival`, which keeps what came however this ends.
    pub async fn exchange(
        &self,
        request: RequestBuilder,
        api: Api,
        arrival: &mut Arrival,
    ) -> Result<Result<(), ApiError>, ModelError> {
        let mut response = match self.watch(request.send()).await? {
            Ok(response) => response,
            Err(error) => return Ok(Err(ApiError::broken(error))),
        };
        let is_stream = response.status().is_success()
            && header(&response, "content-type").is_some_and(|kind| kind.contains("event-stream"));
        let (mut lines, mut whole, mut is_done) = (Lines::default(), Vec::new(), false);
        let mut told_at: Option<Instant> = None;
        loop {
            let chunk = match self.watch(response.chunk()).await? {
                Ok(chunk) => chunk,
                Err(error) => return Ok(Err(ApiError::broken(error))),
            };
            let bytes = chunk.as_deref().unwrap_or(b"\n");
            if is_stream {
                lines.push(bytes, |line| match line.strip_prefix("data:").map(str::trim) {
                    Some("[DONE]") => is_done = true,
                    Some(data) => arrival.read(api, &serde_json::from_str(data).unwrap_or_default()),
                    None => {}
                });
            } else {
                whole.extend_from_slice(bytes);
            }
            if whole.len() + arrival.length() > LINE_LIMIT {
                return Err(
                    Failure::new(Code::InvalidOutput, format!("the reply is over {} MiB", LINE_LIMIT >> 20)).into()
                );
            }
            if arrival.length() > 0 && told_at.is_none_or(|at| at.elapsed() >= PROGRESS) {
                told_at = Some(Instant::now());
                transcript::record(self.supervision, Event::Progress { characters: arrival.length() as u64 });
            }
            if chunk.is_none() || is_done {
                break;
            }
        }
        let body: Value = serde_json::from_slice(&whole).unwrap_or_default();
        // Gemini puts its errors in a list.
        let body = body.get(0).unwrap_or(&body);
        if !response.status().is_success() {
            let mut error = ApiError::of(body.get("error").unwrap_or(body));
            if body.is_null() {
                error.said = format!("{:.DETAIL_LENGTH$}", String::from_utf8_lossy(&whole).trim());
            }
            let retry_after = header(&response, "retry-after").and_then(wait).or(error.retry_after);
            return Ok(Err(ApiError { status: Some(response.status().as_u16()), retry_after, ..error }));
        }
        if !is_stream {
            arrival.read(api, body);
        }
        Ok(match &arrival.error {
            Some(error) => Err(ApiError::of(error)),
            None if arrival.stop_reason.is_some() || is_done || (!is_stream && arrival.length() > 0) => Ok(()),
            None if is_stream => {
                Err(ApiError { said: "the reply broke off".into(), is_broken: true, ..ApiError::default() })
            }
            None => {
                let said = format!("its answer is no model's reply: {:.200}", String::from_utf8_lossy(&whole).trim());
                Err(ApiError { said, ..ApiError::default() })
            }
        })
    }
}

impl ApiError {
    /// Reads the error object of an API. Inside an HTTP 200, only its code or type tells what it is.
    fn of(error: &Value) -> Self {
        let said = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        let of_kind = |kind: &Value| match kind.as_str()? {
            "authentication_error" | "invalid_api_key" => Some(401),
            "rate_limit_error" | "rate_limit_exceeded" => Some(429),
            "api_error" | "server_error" => Some(500),
            "overloaded_error" | "server_is_overloaded" => Some(529),
            _ => None,
        };
        let number = error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let status = number.or(of_kind(&error["type"])).or(of_kind(&error["code"]));
        // Gemini names the wait here, and in no header.
        let delay = list(&error["details"]).iter().find_map(|detail| detail["retryDelay"].as_str());
        let retry_after = delay.and_then(|delay| wait(delay.strip_suffix('s')?));
        let said = format!("{:.DETAIL_LENGTH$}", said.trim());
        Self { status, said, body: error.clone(), retry_after, is_broken: false }
    }

    fn broken(error: reqwest::Error) -> Self {
        // The address may hold a key in its query.
        let error = error.without_url();
        let root = iter::successors(error.source(), |cause| (*cause).source()).last();
        let said = root.map_or_else(|| error.to_string(), ToString::to_string);
        Self { said, is_broken: !error.is_builder(), ..Self::default() }
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The pause that a `Retry-After` header asks for, in seconds or as a date.
fn wait(header: &str) -> Option<Duration> {
    let seconds = header.trim().parse().ok().or_else(|| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        Some(then.duration_since(Timestamp::now()).as_secs_f64().max(0.0))
    })?;
    Duration::try_from_secs_f64(seconds).ok()
}

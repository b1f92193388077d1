//! Calls a model's API, and sorts its errors into wait, retry and give up.

use std::env;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::{Client, RequestBuilder, Url};
use rondo_machine::{Code, Failure, PauseScope, Usage};
use rondo_sandbox::Supervision;
use rondo_spec::config::{Api, ModelConfig};

use super::dialect::{Arrival, Manner};
use super::http::{ApiError, Limits};
use super::{ModelError, ModelReply, ModelRequest};
use crate::DEFAULT_IDLE_SECONDS;
use crate::refusal::{Refusal, Reset};
use crate::report::Tokens;
use crate::transcript::{self, Event};

/// How often a call that may yet succeed is made again.
const RETRIES: u32 = 4;
/// The pause before the first retry. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The longest pause that is waited out. A longer one parks the step instead of keeping its process alive.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// What Anthropic charges on top for input that it puts into its cache.
const CACHE_SURCHARGE: f64 = 0.25;
/// Words of the servers for a prompt that is longer than the model's context.
const TOO_LONG: [&str; 7] = [
    "context size",
    "context length",
    "context_length",
    "context window",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "too many tokens in",
];
/// A server that counts at least this many tokens, and yet fewer than one for each so many bytes, has cut the prompt.
const SILENT_CUT: (u64, u64) = (2000, 7);

/// Calls the API, again after an error that may pass. Adds what each try used to `spent`.
pub(super) fn reply(
    supervision: &Supervision,
    request: &ModelRequest,
    spent: &mut Usage,
) -> Result<ModelReply, ModelError> {
    let (endpoint, key) = (request.endpoint, key(request.endpoint)?);
    let base = base_url(endpoint)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = Client::builder().connect_timeout(CONNECT_TIMEOUT).build();
    let client = client.map_err(|error| Failure::new(Code::Setup, error.to_string()))?;
    let limits = Limits {
        supervision,
        idle: Duration::from_secs(request.idle_timeout_seconds.unwrap_or(DEFAULT_IDLE_SECONDS)),
        out_of_time: request.time_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms))),
    };

    let (mut manner, mut retries) = (Manner::of(request), 0);
    loop {
        let post = post(&client, &base, &manner, key.as_deref()).json(&manner.body(request));
        let mut arrival = Arrival::default();
        let ended = runtime.block_on(limits.exchange(post, manner.api, &mut arrival));
        if matches!(ended, Ok(Ok(()))) || arrival.length() > 0 || arrival.tokens.is_some() {
            *spent += usage(request, &arrival);
        } else if matches!(ended, Err(ModelError::OutOfBudget)) {
            // The server may have read the prompt, and may charge for it.
            *spent += Usage { uncounted_calls: 1, ..Usage::call(0, 0, None) };
        }
        transcript::record(supervision, Event::Reasoning { text: std::mem::take(&mut arrival.reasoning) });
        let Err(error) = ended? else { return read(request, arrival) };

        let words = format!("{} {}", error.said, error.body).to_lowercase();
        let is_complaint = matches!(error.status, None | Some(400 | 404 | 413 | 422)) && !error.is_broken;
        if error.status != Some(429) && TOO_LONG.iter().any(|phrase| words.contains(phrase)) {
            return Err(ModelError::TooLong { context_tokens: error.body["n_ctx"].as_u64(), said: error.said });
        }
        let status = if words.contains("insufficient_quota") { Some(402) } else { error.status };
        // Gemini names a delay of seconds also for a quota whose id says that it is for the day.
        let reset = if words.contains("perday") { Some(Reset::Later) } else { error.retry_after.map(Reset::In) };
        let refusal = Refusal::read(status, &error.said, reset);
        let backoff = FIRST_PAUSE * 2u32.pow(retries);
        let pause = match refusal {
            Some(Refusal::Final(failure)) => return Err(failure.into()),
            Some(Refusal::Authentication(_)) => return Err(bad_key(endpoint, &base, &error).into()),
            Some(Refusal::Pause { said, reset, scope }) => {
                let pause = if let Some(Reset::In(wait)) = reset { wait } else { backoff };
                let is_long = pause > LONGEST_PAUSE || reset == Some(Reset::Later);
                if is_long || retries == RETRIES {
                    let reset = reset.filter(|_| is_long);
                    let scope = if scope == PauseScope::Account { PauseScope::Model } else { scope };
                    let now = Timestamp::now().as_millisecond();
                    return Err(ModelError::Quota(crate::turn::pause(said, reset, scope, request.put_off + 1, now)?));
                }
                pause
            }
            None if error.status == Some(403) => return Err(bad_key(endpoint, &base, &error).into()),
            None if is_complaint && error.status.is_some() && manner.adapt(&error.said) => continue,
            None if may_pass(&error) && retries < RETRIES => error.retry_after.unwrap_or(backoff).min(LONGEST_PAUSE),
            None => return Err(failure(endpoint, &base, &error).into()),
        };
        let reason = format!("{} (in {:.1} s)", error.said, pause.as_secs_f64());
        transcript::record(supervision, Event::Retry { reason });
        runtime.block_on(limits.watch(async { tokio::time::sleep(pause).await }))?;
        retries += 1;
    }
}

/// The model's key. Only the variable that this model names is read, so that no other vendor's key can go to its
/// address.
fn key(endpoint: &ModelConfig) -> Result<Option<String>, Failure> {
    let Some(name) = &endpoint.api_key_env else { return Ok(None) };
    match env::var(name) {
        Ok(key) if !key.trim().is_empty() => Ok(Some(key.trim().to_owned())),
        _ => Err(Failure::new(Code::Authentication, format!("the model {} needs a key in {name}", endpoint.name))
            .with_hint(format!("export {name}, then resume the run"))),
    }
}

/// The address under which the API's routes are, with its query.
fn base_url(endpoint: &ModelConfig) -> Result<Url, Failure> {
    let (vendor, variable) = match endpoint.api {
        Api::Anthropic => ("https://api.anthropic.com", "ANTHROPIC_BASE_URL"),
        _ => ("https://api.openai.com/v1", "OPENAI_BASE_URL"),
    };
    let name = &endpoint.name;
    if endpoint.base_url.is_none() && env::var(variable).is_ok_and(|url| !url.is_empty() && !url.starts_with(vendor)) {
        let message = format!("{variable} is exported, but the calls to {name} would go to {vendor}");
        let hint = format!(
            "set `api`, `base_url` and `api_key_env` under `[models.\"{name}\"]` in config.toml, or unset {variable}"
        );
        return Err(Failure::new(Code::Setup, message).with_hint(hint));
    }
    let mut url = Url::parse(endpoint.base_url.as_deref().unwrap_or(vendor))
        .map_err(|error| Failure::new(Code::Setup, format!("the `base_url` of {name} is no address: {error}")))?;
    let path = url.path().trim_end_matches('/').to_owned();
    // Anthropic's own clients take the address without its version; both forms work here.
    let version = if endpoint.api == Api::Anthropic && !path.ends_with("/v1") { "/v1" } else { "" };
    url.set_path(&format!("{path}{version}/"));
    Ok(url)
}

/// A request to the route of `manner`, with the key where its server looks for it.
fn post(client: &Client, base: &Url, manner: &Manner, key: Option<&str>) -> RequestBuilder {
    let mut url = base.clone();
    url.set_path(&format!("{}{}", base.path(), manner.route()));
    let is_azure = base.query_pairs().any(|(name, _)| name == "api-version");
    let mut post = client.post(url);
    if manner.api == Api::Anthropic {
        post = post.header("anthropic-version", "2023-06-01");
    }
    match key {
        None => post,
        Some(key) if manner.api == Api::Anthropic => post.header("x-api-key", key),
        Some(key) if is_azure => post.header("api-key", key).bearer_auth(key),
        Some(key) => post.bearer_auth(key),
    }
}

/// The tokens that the API counted, if it counted any.
fn counted(arrival: &Arrival) -> Option<Tokens> {
    arrival.tokens.filter(|tokens| *tokens != Tokens::default())
}

/// What one try used.
fn usage(request: &ModelRequest, arrival: &Arrival) -> Usage {
    let written = arrival.length() as u64 / 4;
    // Counting nothing would switch `max_tokens` off.
    let Some(mut tokens) = counted(arrival) else { return Usage::call(request.bytes() / 4, written, None) };
    if arrival.stop_reason.is_none() {
        // The count of the output comes last.
        tokens.output = tokens.output.max(written);
    }
    let price = request.endpoint.price;
    let mut usage = tokens.priced(None, price);
    usage.known_cost_usd += price.map_or(0.0, |price| price.cost_usd(arrival.cache_written, 0, 0) * CACHE_SURCHARGE);
    usage
}

/// The reply that has arrived, unless it cannot be one to the whole prompt.
fn read(request: &ModelRequest, arrival: Arrival) -> Result<ModelReply, ModelError> {
    let (tokens, reason) = (counted(&arrival), arrival.stop_reason.unwrap_or_default());
    if let Some(Tokens { input, .. }) = tokens
        && input >= SILENT_CUT.0
        && input.saturating_mul(SILENT_CUT.1) < request.bytes()
    {
        let said = format!("the server read only {input} tokens of {} bytes", request.bytes());
        return Err(ModelError::TooLong { context_tokens: Some(input), said });
    }
    if !arrival.refusal.is_empty() || reason == "refusal" || reason.starts_with("content_filter") {
        let words = [arrival.refusal.trim(), &reason].into_iter().find(|words| !words.is_empty()).unwrap_or_default();
        let failure =
            Failure::new(Code::Policy, format!("{} refused the request: {words:.500}", request.endpoint.name));
        return Err(failure.with_hint("reword the request, or choose another model").into());
    }
    let is_cut = matches!(
        reason.as_str(),
        "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" | "incomplete" | "error"
    );
    let note = "the API reported no usage, so tokens are estimated at four bytes each";
    Ok(ModelReply {
        text: arrival.text,
        cut_off: if is_cut { Some(reason) } else { None },
        note: if tokens.is_none() { Some(note.into()) } else { None },
    })
}

/// Whether the same call may succeed later.
fn may_pass(error: &ApiError) -> bool {
    error.is_broken || matches!(error.status, Some(408 | 500..))
}

/// The call and its error in words. The address is given without its query, which may hold a key.
fn describe(endpoint: &ModelConfig, base: &Url, error: &ApiError) -> String {
    let status = error.status.map(|status| format!("HTTP {status}: ")).unwrap_or_default();
    let address = base.origin().ascii_serialization() + base.path();
    format!("the call to {} at {address} failed: {status}{}", endpoint.name, error.said)
}

fn bad_key(endpoint: &ModelConfig, base: &Url, error: &ApiError) -> Failure {
    let hint = match &endpoint.api_key_env {
        Some(name) => format!("put a valid key in {name}, then resume the run"),
        None => "set `api_key_env` for this model in config.toml to the variable that holds its key".into(),
    };
    Failure::new(Code::Authentication, describe(endpoint, base, error)).with_hint(hint)
}

/// The failure for an error of no known kind, with the likely remedy.
fn failure(endpoint: &ModelConfig, base: &Url, error: &ApiError) -> Failure {
    let (code, hint) = if may_pass(error) {
        (Code::Failed, "check that the server is up, then resume the run")
    } else if error.status.is_none() && !error.body.is_null() {
        (Code::Failed, "the server sent this error in place of a reply; resume the run to ask again")
    } else {
        (Code::Setup, "check the model's `api`, `base_url` and `name` in config.toml")
    };
    Failure::new(code, describe(endpoint, base, error)).with_hint(hint)
}

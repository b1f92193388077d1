//! Anthropic's API and those that follow OpenAI's, with their errors sorted into wait, retry and give up.

use std::error::Error as _;
use std::time::{Duration, Instant};
use std::{env, iter};

use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ChatResponse, ReasoningEffort, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget, WebConfig, webc};
use jiff::Timestamp;
use rondo_machine::{Code, Failure, Usage};
use rondo_sandbox::Supervision;
use rondo_spec::config::{Api, ModelConfig};
use serde_json::Value;

use super::{Message, ModelError, ModelReply, ModelRequest};
use crate::DEFAULT_IDLE_SECONDS;

/// How often a call that may yet succeed is made again.
const RETRIES: u32 = 4;
/// The pause before the first retry. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The longest pause that is waited out. A longer `Retry-After` parks the step instead of keeping its process alive.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a waiting call looks for a stop.
const POLL: Duration = Duration::from_millis(50);
/// The highest cap on output tokens that is sent. No model writes more in one reply.
const LONGEST_REPLY: u32 = 128_000;
/// The key for a model that has none. The client library always sends one, and a local server accepts any.
const NO_KEY: &str = "none";
/// How many characters of an API's error are shown.
const DETAIL_LENGTH: usize = 500;

/// Calls the API, again after an error that may pass.
pub(super) fn reply(supervision: &Supervision, request: &ModelRequest) -> Result<ModelReply, ModelError> {
    let target = target(request.endpoint, key(request.endpoint)?.as_deref().unwrap_or(NO_KEY));
    let messages = request.messages.iter().map(|message| match message {
        Message::User(text) => ChatMessage::user(text),
        Message::Assistant(text) => ChatMessage::assistant(text),
    });
    let chat_request = ChatRequest::new(messages.collect()).with_system(request.system);
    let mut options = ChatOptions {
        max_tokens: request.max_output_tokens.and_then(|cap| cap.try_into().ok()).filter(|cap| *cap < LONGEST_REPLY),
        ..ChatOptions::default()
    };
    if request.endpoint.api == Api::Openai {
        // Never sent. It stops the library from taking the end of a name like `qwen-max` for an effort.
        options.reasoning_effort = Some(ReasoningEffort::Budget(0));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = Client::builder().with_web_config(WebConfig::default().with_connect_timeout(CONNECT_TIMEOUT)).build();
    let client = client.map_err(|error| Failure::new(Code::Setup, error.to_string()))?;

    let idle = Duration::from_secs(request.idle_timeout_seconds.unwrap_or(DEFAULT_IDLE_SECONDS));
    let mut retries = 0;
    loop {
        let chat = client.exec_chat(target.clone(), chat_request.clone(), Some(&options));
        let error = match runtime.block_on(watched(supervision, idle, chat))? {
            Ok(response) => return Ok(read(request, response)),
            Err(error) => ApiError::of(&error),
        };
        // The model's own limit is below the cap, so the cap holds without being sent.
        if error.status == Some(400) && error.detail.contains("token") && options.max_tokens.take().is_some() {
            continue;
        }
        let pause = error.retry_after.unwrap_or(FIRST_PAUSE * 2u32.pow(retries));
        let spent = retries == RETRIES;
        if error.passing && (pause > LONGEST_PAUSE || spent && error.status == Some(429)) {
            let until = Timestamp::now().saturating_add(pause.max(LONGEST_PAUSE)).unwrap_or(Timestamp::MAX);
            return Err(ModelError::Quota { until: until.as_millisecond() });
        }
        if !error.passing || spent {
            return Err(error.failure(request.endpoint, target.endpoint.base_url()).into());
        }
        supervision.activity(&format!("asking again in {:.1} s: {}", pause.as_secs_f64(), error.detail));
        runtime.block_on(watched(supervision, idle, async { tokio::time::sleep(pause).await }))?;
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

/// The address, dialect and key with which to call `endpoint`.
fn target(endpoint: &ModelConfig, key: &str) -> ServiceTarget {
    let given = endpoint.base_url.as_deref().map(|url| url.trim_end_matches('/'));
    let (kind, url) = if endpoint.api == Api::Anthropic {
        // Anthropic's own clients take the address without its version; both forms work here.
        let url = given.unwrap_or("https://api.anthropic.com");
        (AdapterKind::Anthropic, format!("{}/v1/", url.strip_suffix("/v1").unwrap_or(url)))
    } else {
        (AdapterKind::OpenAI, format!("{}/", given.unwrap_or("https://api.openai.com/v1")))
    };
    ServiceTarget {
        endpoint: Endpoint::from_owned(url),
        auth: AuthData::from_single(key),
        model: ModelIden::new(kind, endpoint.name.as_str()),
    }
}

/// Awaits `work`, and drops it on a stop, at the deadline, or after `idle`.
async fn watched<T>(supervision: &Supervision, idle: Duration, work: impl Future<Output = T>) -> Result<T, Failure> {
    let (started, mut work) = (Instant::now(), Box::pin(work));
    loop {
        if supervision.stop.is_requested() {
            return Err(Failure::cancelled());
        }
        if supervision.is_overdue() {
            return Err(Failure::new(Code::Timeout, "timed out while waiting for the model"));
        }
        if started.elapsed() >= idle {
            return Err(Failure::new(Code::IdleTimeout, format!("the model was silent for {} s", idle.as_secs()))
                .with_hint("for a slow model, raise `[execution] idle_timeout_seconds`"));
        }
        if let Ok(done) = tokio::time::timeout(POLL, &mut work).await {
            return Ok(done);
        }
    }
}

/// The text and usage in a response.
fn read(request: &ModelRequest, response: ChatResponse) -> ModelReply {
    let text = response.content.texts().concat();
    let count = |tokens: Option<i32>| tokens.and_then(|tokens| u64::try_from(tokens).ok());
    let (usage, note) = match (count(response.usage.prompt_tokens), count(response.usage.completion_tokens)) {
        (None, None) => {
            // Counting nothing would switch `max_tokens` off.
            let sent =
                request.system.len() + request.messages.iter().map(|message| message.text().len()).sum::<usize>();
            let note = "the API reported no usage, so tokens are estimated at four bytes each";
            (Usage::call(sent as u64 / 4, text.len() as u64 / 4, None), Some(note.to_owned()))
        }
        (input, output) => {
            let (input, output) = (input.unwrap_or(0), output.unwrap_or(0));
            (Usage::call(input, output, request.endpoint.price.map(|price| price.cost_usd(input, output))), None)
        }
    };
    let cut_off = match response.stop_reason {
        Some(StopReason::MaxTokens(why) | StopReason::ContentFilter(why)) => Some(why),
        _ => None,
    };
    ModelReply { text, cut_off, usage, note }
}

/// A call that brought no reply.
struct ApiError {
    status: Option<u16>,
    detail: String,
    retry_after: Option<Duration>,
    /// Whether the same call may succeed later.
    passing: bool,
}

impl ApiError {
    /// Reads the status, the reason and any `Retry-After` from the library's error.
    fn of(error: &genai::Error) -> Self {
        let status = error.status().map(|status| status.as_u16());
        let (detail, passing) = match error {
            genai::Error::WebModelCall { webc_error: webc::Error::ResponseFailedStatus { body, .. }, .. } => {
                let json: Value = serde_json::from_str(body).unwrap_or_default();
                // OpenAI reports an empty account as a 429, which no wait mends.
                let passing = matches!(status, Some(408 | 429 | 500..)) && !body.contains("insufficient_quota");
                (json["error"]["message"].as_str().unwrap_or(body).to_owned(), passing)
            }
            genai::Error::WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => {
                let root = iter::successors(error.source(), |cause| (*cause).source()).last();
                (root.map_or_else(|| error.to_string(), ToString::to_string), !error.is_builder())
            }
            genai::Error::WebModelCall { webc_error, .. } => (webc_error.to_string(), false),
            // Its own text would repeat the whole prompt.
            genai::Error::ChatResponseGeneration { cause, .. } => (cause.clone(), false),
            other => (other.to_string(), false),
        };
        let header = error.headers().and_then(|headers| headers.get("retry-after")?.to_str().ok());
        Self {
            status,
            detail: format!("{:.DETAIL_LENGTH$}", detail.trim()),
            retry_after: header.and_then(wait),
            passing,
        }
    }

    /// The failure to report, with the likely remedy.
    fn failure(&self, endpoint: &ModelConfig, url: &str) -> Failure {
        let status = self.status.map(|status| format!("HTTP {status}: ")).unwrap_or_default();
        let message = format!("the call to {} at {url} failed: {status}{}", endpoint.name, self.detail);
        let (code, hint) = match (self.status, &endpoint.api_key_env) {
            (Some(401 | 403), Some(name)) => {
                (Code::Authentication, format!("put a valid key in {name}, then resume the run"))
            }
            (Some(401 | 403), None) => (
                Code::Authentication,
                "set `api_key_env` for this model in config.toml to the variable that holds its key".into(),
            ),
            _ if self.passing => (Code::Failed, "check that the server is up, then resume the run".into()),
            (Some(402 | 429), _) => (Code::Setup, "check the account's balance, then resume the run".into()),
            _ => (Code::Setup, "check the model's `api`, `base_url` and `name` in config.toml".into()),
        };
        Failure::new(code, message).with_hint(hint)
    }
}

/// The pause that a `Retry-After` header asks for, in seconds or as a date.
fn wait(header: &str) -> Option<Duration> {
    let seconds = header.trim().parse().ok().or_else(|| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        Some(then.duration_since(Timestamp::now()).as_secs_f64().max(0.0))
    })?;
    Duration::try_from_secs_f64(seconds).ok()
}

//! One call to a model's API, for the `louie` harness.

mod api;
mod replay;
#[cfg(test)]
mod tests;

use rondo_machine::{Failure, Millis, Usage};
use rondo_sandbox::{Supervision, logs};
use rondo_spec::config::{Api, ModelConfig};
use serde::{Deserialize, Serialize};

/// What to ask a model, and within which limits.
pub struct ModelRequest<'a> {
    pub endpoint: &'a ModelConfig,
    pub system: &'a str,
    pub messages: &'a [Message],
    pub max_output_tokens: Option<u64>,
    /// How long the model may stay silent, in seconds. Unset for the default.
    pub idle_timeout_seconds: Option<u64>,
    /// The loop's round, from one. With `agent`, it picks a recorded reply.
    pub round: usize,
    /// The id of the loop's agent that asks.
    pub agent: &'a str,
}

/// One message of a conversation with a model.
#[derive(Debug, Clone, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    User(String),
    Assistant(String),
}

/// What a model answered, and what that consumed.
#[derive(Debug)]
pub struct ModelReply {
    pub text: String,
    /// The API's word for why the reply ended early, if it did.
    pub cut_off: Option<String>,
    pub usage: Usage,
    /// A remark for the attempt's facts.
    pub note: Option<String>,
}

/// Why there is no reply.
#[derive(Debug)]
pub enum ModelError {
    /// The quota is used up until this time.
    Quota { until: Millis },
    /// Anything else.
    Failure(Failure),
}

impl<T: Into<Failure>> From<T> for ModelError {
    fn from(failure: T) -> Self {
        Self::Failure(failure.into())
    }
}

impl Message {
    /// What the message says.
    fn text(&self) -> &str {
        let (Self::User(text) | Self::Assistant(text)) = self;
        text
    }
}

/// Asks the model. The prompt and the reply go to the supervision's logs.
pub fn call(supervision: &Supervision, request: &ModelRequest) -> Result<ModelReply, ModelError> {
    let mut log = supervision.log(logs::STDOUT);
    let mut note = |who: &str, text: &str| {
        log.append(format!("==== {who}\n{}\n\n", supervision.secrets.mask_text(text)).as_bytes())
    };
    note("system", request.system)?;
    for message in request.messages {
        note(message.into(), message.text())?;
    }
    supervision.activity(&format!("asking {}", request.endpoint.name));
    let reply = match request.endpoint.api {
        Api::Replay => replay::reply(request)?,
        Api::Anthropic | Api::Openai => api::reply(supervision, request)?,
    };
    // A reply that is paid for is not lost over its log.
    let _ = note("reply", &reply.text);
    supervision.activity(&reply.text);
    Ok(reply)
}

//! One call to a model's API, for the `louie` harness.

mod api;
mod dialect;
mod http;
mod replay;
#[cfg(test)]
mod tests;

use rondo_machine::{Failure, Pause, Usage};
use rondo_sandbox::Supervision;
use rondo_spec::config::{Api, ModelConfig};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::transcript::{self, Event};

/// What to ask a model, and within which limits.
pub struct ModelRequest<'a> {
    pub endpoint: &'a ModelConfig,
    pub system: &'a str,
    pub messages: &'a [Message],
    /// A schema of the reply that allows no other keys, for an API that can enforce JSON only with one.
    pub closed_schema: Option<&'a Value>,
    pub max_output_tokens: Option<u64>,
    /// How long the call may take before the budget's time is used up.
    pub time_ms: Option<u64>,
    /// How many launches in a row the provider has put off.
    pub put_off: u32,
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

/// What a model answered.
#[derive(Debug)]
pub struct ModelReply {
    pub text: String,
    /// The API's word for why the reply ended early, if it did.
    pub cut_off: Option<String>,
    /// A remark for the attempt's facts.
    pub note: Option<String>,
}

/// Why there is no reply.
#[derive(Debug)]
pub enum ModelError {
    /// The provider takes no calls for now.
    Quota(Pause),
    /// The budget's time ran out.
    OutOfBudget,
    /// The prompt is longer than the model's context, which the server may have named.
    TooLong { context_tokens: Option<u64>, said: String },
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
    pub fn text(&self) -> &str {
        let (Self::User(text) | Self::Assistant(text)) = self;
        text
    }
}

impl ModelRequest<'_> {
    /// The length of the prompt.
    pub fn bytes(&self) -> u64 {
        (self.system.len() + self.messages.iter().map(|message| message.text().len()).sum::<usize>()) as u64
    }
}

/// Asks the model for a JSON object, and writes the launch's transcript. Gives what was used, also without a reply.
pub fn call(supervision: &Supervision, request: &ModelRequest) -> (Result<ModelReply, ModelError>, Usage) {
    let record = |event| transcript::record(supervision, event);
    let turns =
        request.messages.iter().map(|message| format!("\n\n==== {}\n{}", <&str>::from(message), message.text()));
    record(Event::Prompt { text: format!("==== system\n{}{}", request.system, turns.collect::<String>()) });
    let mut usage = Usage::default();
    let reply = match request.endpoint.api {
        Api::Replay => replay::reply(request).map_err(ModelError::from),
        Api::Anthropic | Api::Openai | Api::Responses => api::reply(supervision, request, &mut usage),
    };
    match &reply {
        Ok(reply) => record(Event::Message { text: reply.text.clone() }),
        Err(ModelError::Quota(pause)) => record(Event::Error { message: pause.said.clone().unwrap_or_default() }),
        Err(ModelError::TooLong { said, .. }) => record(Event::Error { message: said.clone() }),
        Err(ModelError::Failure(failure)) => record(Event::Error { message: failure.message.clone() }),
        Err(ModelError::OutOfBudget) => {}
    }
    if !usage.is_zero() {
        record(Event::usage(usage));
    }
    (reply, usage)
}

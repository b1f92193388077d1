//! One call to a model's API, for the `louie` harness.

mod api;
mod replay;
#[cfg(test)]
mod tests;

use rondo_machine::{Failure, Millis, Usage};
use rondo_spec::config::{Api, ModelConfig};
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::logs::{self, Log};

pub(crate) struct Call<'a> {
    pub endpoint: &'a ModelConfig,
    pub system: &'a str,
    pub messages: &'a [Message],
    pub max_output_tokens: Option<u64>,
    /// These two pick a recorded reply.
    pub round: usize,
    pub agent: &'a str,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    User(String),
    Assistant(String),
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub text: String,
    /// The API's word for why the reply ended early, if it did.
    pub cut_off: Option<String>,
    pub usage: Usage,
    /// For the attempt's facts.
    pub note: Option<String>,
}

/// Why there is no reply.
#[derive(Debug)]
pub(crate) enum Halt {
    Quota { until: Millis },
    Failure(Failure),
}

impl<T: Into<Failure>> From<T> for Halt {
    fn from(failure: T) -> Self {
        Self::Failure(failure.into())
    }
}

impl Message {
    fn text(&self) -> &str {
        let (Self::User(text) | Self::Assistant(text)) = self;
        text
    }
}

/// The prompt and the reply go to the attempt's logs.
pub(crate) fn call(context: &Context, call: &Call) -> Result<Reply, Halt> {
    let mut log = Log::new(context.dir.join(logs::STDOUT));
    let mut note =
        |who: &str, text: &str| log.append(format!("==== {who}\n{}\n\n", context.secrets.mask_text(text)).as_bytes());
    note("system", call.system)?;
    for message in call.messages {
        note(if matches!(message, Message::User(_)) { "user" } else { "assistant" }, message.text())?;
    }
    context.activity(&format!("asking {}", call.endpoint.name));
    let reply = match call.endpoint.api {
        Api::Replay => replay::reply(call)?,
        Api::Anthropic | Api::Openai => api::reply(context, call)?,
    };
    // A reply that is paid for is not lost over its log.
    let _ = note("reply", &reply.text);
    context.activity(&reply.text);
    Ok(reply)
}

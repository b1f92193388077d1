//! What people and a running agent say to each other.

use serde::{Deserialize, Serialize};

use crate::{Millis, Payload, StepPath};

/// What a person tells a step's agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// Unique in the run.
    pub id: String,
    pub by: String,
    pub text: String,
    /// The agent's question, if this is the answer to one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
}

/// A message, and how far it has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageRecord {
    pub message: Message,
    pub queued_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivered_at: Option<Millis>,
}

/// A message that a step's agent has had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub step: StepPath,
    /// That step's input, which tells its tasks.
    pub input: Payload,
    pub message: Message,
}

/// All that people want of a launch's agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mail {
    /// The messages that it has yet to get, oldest first.
    pub queued: Vec<Message>,
    /// Those that its step or its conversation has had. Only a new conversation is told them again.
    pub delivered: Vec<Message>,
    /// Whether a person waits to take over its conversation.
    pub must_pause: bool,
}

/// A person's hold on an agent's conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// Unique in the run.
    pub id: String,
    pub by: String,
}

/// What an agent asks a person with `orbit.ask`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AgentQuestion {
    pub question: String,
    /// Answers that it suggests. The person may give any other.
    #[serde(default)]
    pub options: Vec<String>,
}

impl Message {
    /// The longest text, in characters. It is also that of a question.
    pub const MAX_CHARS: usize = 4000;
}

impl Mail {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

//! What a step waits for, as every surface shows it.

use jiff::Timestamp;
use rondo_machine::{AgentQuestion, Wait};
use serde::Serialize;

use crate::timestamp;

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum WaitView {
    /// A decision that names `question` is refused once another is asked.
    Person {
        until: Option<Timestamp>,
        question: u64,
        /// The hosts to allow or refuse, if that is the question.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        hosts: Vec<String>,
        /// What the step's agent asks, if the question is its own.
        #[serde(skip_serializing_if = "Option::is_none")]
        asked: Option<AgentQuestion>,
    },
    /// That this person leaves its agent's conversation.
    Attached {
        by: String,
    },
    Budget {
        reason: String,
    },
    Quota {
        until: Timestamp,
        /// The provider's own words.
        #[serde(skip_serializing_if = "Option::is_none")]
        said: Option<String>,
        /// Whether the provider is busy, and no limit of the account is reached.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_overload: bool,
    },
    Retry {
        until: Timestamp,
    },
    Worker {
        needs: String,
    },
    Time {
        until: Timestamp,
    },
    Event {
        key: String,
        until: Option<Timestamp>,
        /// What it is waiting for, in words, if it is Rondo that watches for it.
        #[serde(skip_serializing_if = "Option::is_none")]
        about: Option<String>,
    },
    Child {
        run_id: String,
    },
}

impl From<Wait> for WaitView {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Person { until, question, hosts, asked, .. } => Self::Person {
                until: until.map(timestamp),
                question,
                hosts: hosts.into_iter().map(String::from).collect(),
                asked,
            },
            Wait::Attached { by } => Self::Attached { by },
            Wait::Budget(reason) => Self::Budget { reason },
            Wait::Quota { until, said, is_overload } => Self::Quota { until: timestamp(until), said, is_overload },
            Wait::Retry { until } => Self::Retry { until: timestamp(until) },
            Wait::Worker(needs) => Self::Worker { needs },
            Wait::Time { until } => Self::Time { until: timestamp(until) },
            Wait::Event { key, until, about, .. } => Self::Event { key, until: until.map(timestamp), about },
            Wait::Child { run, .. } => Self::Child { run_id: run },
        }
    }
}

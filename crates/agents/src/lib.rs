//! Talks to agents: their programs, one provider each, and the APIs of models.
//!
//! An [`AgentProgram`] takes one turn on an [`Envelope`], inside a [`Runner`] that the caller supplies.

mod answer;
mod conversation;
mod envelope;
pub mod mcp_servers;
pub mod model;
mod provider;
mod refusal;
pub mod reply;
mod report;
mod response;
mod runner;
pub mod transcript;
mod turn;

pub use answer::Answer;
pub use conversation::Conversation;
pub use envelope::{AgentCall, DIRECTIONS, Envelope};
#[cfg(any(test, feature = "fuzz"))]
pub use provider::fuzz;
pub use provider::hosts::{Errands, hosts};
pub use provider::state::{StateFolder, StateLayout};
pub use provider::{
    ClosedInterface, PersonsTerminal, check_route, has_interface, knows_cost, locate, locate_from, pauses_at_cost,
    pauses_at_tokens, setting_variables,
};
pub use runner::Runner;
pub use turn::{AgentProgram, EndedTurn};

/// How long an agent or a model may stay silent, unless a setting says otherwise.
const DEFAULT_IDLE_SECONDS: u64 = 30 * 60;

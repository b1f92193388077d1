//! Carries out one launch: actions, agents, model calls, plans and git.

pub mod actions;
pub mod agent;
mod context;
mod enclosure;
mod execute;
pub mod gate;
pub mod git;
pub mod logs;
mod loops;
mod model;
mod plan;
pub mod process;
mod request;
pub mod sandbox;
mod secrets;
pub mod step_process;
mod stop;
#[cfg(test)]
mod testing;

pub use context::{Context, Host};
pub use enclosure::Enclosure;
pub use execute::{execute, is_instant, runs_in_process};
pub use loops::contract::check as check_contract;
pub use process::{HOST_VARIABLE, LAUNCH_VARIABLE, inside_step};
pub use request::{AgentCall, Hosted, Request};
pub use rondo_machine::Worktree;
pub use stop::Stop;

#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz {
    pub use crate::agent::provider::fuzz::stream;
    pub use crate::plan::fuzz::plan;
}

//! Carries out one launch: actions, agents, model calls, plans and git.

mod context;
pub mod git;
mod request;

pub use context::{Context, Host, Stop};
pub use request::{AgentCall, Request, Worktree};

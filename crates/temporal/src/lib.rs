//! The second driver. Temporal queues each launch for a worker that can serve it, notices a host that falls silent,
//! and keeps the timers. What a run does next is decided by the same machine, in the workflow's turns.

mod connect;
mod history;
mod launch;
mod server;
mod worker;
mod workflow;

pub use history::history;
pub use server::drive;
pub use worker::work;
pub use workflow::RunWorkflow;

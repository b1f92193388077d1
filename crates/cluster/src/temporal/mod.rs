//! Temporal queues each launch for a worker that can serve it, notices a host that falls silent, and keeps the timers.
//! What a run does next is decided by the same machine as in the embedded engine, in the workflow's cycles.

mod connect;
mod cycle;
mod history;
mod launch;
mod server;
mod worker;
mod workflow;

pub use history::history;
pub use server::drive;
pub use worker::work;
pub use workflow::RunWorkflow;

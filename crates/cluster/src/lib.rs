//! The engine for several machines. It is built only with the command line's `temporal` feature.
//!
//! A module may use those that stand before it in this table:
//!
//! | Module | What lives there |
//! |---|---|
//! | `wire` | What a worker and the server say to each other |
//! | `threads` | The launches that this process is carrying out |
//! | `coordinator` | The server's side: a run's cycles, where its launches go, and the answers to workers |
//! | `worker` | A worker's side: its clones, its launches, and its way to the server |
//! | `routes` | The coordinator's answers, as HTTP routes |
//! | `temporal` | The workflow, its activities, and the polling of both sides |

mod coordinator;
mod routes;
mod temporal;
mod threads;
pub mod wire;
mod worker;

pub use coordinator::{Coordinator, Cycle, Plan, Start};
pub use routes::routes;
pub use temporal::{RunWorkflow, drive, history, work};
pub use wire::Needs;
pub use worker::{Link, RemoteHost, Worker};

//! Lends an agent's own interface a terminal that a person has somewhere else.
//!
//! The interface runs in a launch like any other, on a pseudo-terminal of its step process. The person's keys and the
//! screen pass through a [`Channel`] of two files, which a worker keeps in step with the server's.

mod channel;
pub(crate) mod terminal;

pub use self::channel::{Channel, Input, LEASE};

//! What happens next in a run. No I/O, clock, randomness or async.
//!
//! A run is a tree of nodes, one for each step instance that is under way or may still matter. Events move single
//! nodes; a block then looks at its children and decides what to start next.

mod audit;
mod blocks;
mod budget;
mod call;
mod command;
mod decision;
mod evaluate;
mod event;
mod launch;
mod lifecycle;
mod machine;
mod nodes;
mod outcome;
mod part;
mod path;
mod payload;
mod program;
mod record;
mod reload;
mod replay;
pub mod simulation;
mod state;
#[cfg(test)]
mod tests;
mod usage;

pub use audit::AuditEvent;
pub use budget::Family;
pub use command::{Command, Standing};
pub use decision::{DecisionKind, HumanDecision};
pub use evaluate::Evaluator;
pub use event::{Entry, Evaluation, Event};
pub use launch::*;
pub use machine::{Machine, Unexpected};
pub use outcome::*;
pub use part::{Part, PartKind};
pub use path::{Segment, StepPath};
pub use payload::{BlobRef, Blobs, Payload};
pub use program::Unresolved;
pub use record::*;
pub use reload::{ReloadConflict, ReloadPlan};
pub use replay::{Mismatch, StepState};
pub use usage::Usage;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

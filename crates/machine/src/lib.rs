//! What happens next in a run. No I/O, clock, randomness or async.
//!
//! A run is a tree of nodes, one for each step instance that is under way or may still matter. Events move single
//! nodes; a block then looks at its children and decides what to start next.
//!
//! The folder `machine` holds those rules. The files beside it are the data that goes in and out, and know nothing
//! of them; `simulation` drives the machine without an engine.

mod audit;
mod bytes;
mod command;
mod decision;
mod edit;
mod event;
mod evidence;
mod files;
mod hosts;
mod isolation;
mod launch;
mod machine;
mod mail;
mod outcome;
mod part;
mod path;
mod payload;
mod record;
mod rejections;
mod shared_budget;
mod shares;
pub mod simulation;
mod step_checks;
mod surroundings;
#[cfg(test)]
mod tests;
mod usage;
mod verdict;

pub use audit::AuditEvent;
pub use bytes::Bytes;
pub use command::{Command, Standing};
pub use decision::{DecisionKind, HumanDecision, LineComment, Side};
pub use edit::{Edit, FileContent};
pub use event::{Entry, Evaluation, Event};
pub use evidence::{CheckEvidence, CheckPlace, DeliveryEvidence, DeliveryWay, Evidence, IgnoredPlace, ReviewEvidence};
pub use files::*;
pub use hosts::{HostRule, HostStanding};
pub use isolation::{Chore, Lane};
pub use launch::*;
pub use machine::{Cut, ForkPoint, Inheritance, Past, PastLaunch, PastStep};
pub use machine::{
    Evaluator, Machine, Mismatch, ReloadConflict, ReloadPlan, StepState, Support, Unexpected, Unresolved,
};
pub use mail::{AgentQuestion, Attachment, Heard, Mail, Message, MessageRecord};
pub use outcome::*;
pub use part::{Part, PartKind};
pub use path::{Segment, StepPath};
pub use payload::{BlobRef, Blobs, Payload};
pub use record::*;
pub use rejections::{FilesLeft, KeptRejections, Rejection, Review};
pub use shared_budget::{Share, SharedBudget, passed, reached};
pub use shares::{Balance, Metering};
pub use step_checks::{CheckRun, Checker, KeptChecks, StepCheck};
pub use surroundings::Surroundings;
pub use usage::Usage;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

//! What happens next in a run. No I/O, clock, randomness or async.

mod launch;
mod outcome;
mod path;
mod payload;
mod usage;

pub use launch::*;
pub use outcome::*;
pub use path::StepPath;
pub use payload::{BlobRef, Blobs, Payload};
pub use usage::Usage;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

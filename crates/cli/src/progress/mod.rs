//! A run's steps as they happen, on stderr.

mod lines;
pub mod live;
mod row;
mod tree;

pub use lines::Lines;
pub use row::{Row, waiting};

/// Of a larger fan-out, only the items that need attention are listed.
pub const MOST_ITEMS_LISTED: u32 = 20;
const QUEUED: &str = "queued: the job is at its `max_active_runs`";

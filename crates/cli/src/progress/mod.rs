//! A run's steps as they happen, on stderr.

mod lines;
pub mod live;
mod row;
mod tree;

use rondo_runtime::{Run, runs};

pub use lines::Lines;
pub use row::{Row, waiting};

/// Of a larger fan-out, only the items that need attention are listed.
pub const MOST_ITEMS_LISTED: u32 = 20;

/// What to say when this run is queued.
fn why_queued(run: &Run) -> String {
    format!("queued: {}", runs::why_queued(run))
}

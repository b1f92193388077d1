//! A run's steps as they happen, on stderr.

mod lines;
pub mod live;
mod row;
mod tree;

use rondo_runtime::{Caller, Run, runs};
use rondo_spec::suggest::listed;

pub use lines::Lines;
pub use row::{Row, waiting};

/// Of a larger fan-out, only the items that need attention are listed.
pub const MOST_ITEMS_LISTED: u32 = 20;

/// What to say when this run is queued.
fn why_queued(caller: &Caller, run: &Run) -> String {
    // Progress is not worth failing a run for.
    let run = runs::get(caller, &run.id).unwrap_or_else(|_| run.clone());
    let ahead = runs::queued_behind(caller, &run).unwrap_or_default();
    if ahead.is_empty() {
        format!("queued: {}", runs::why_queued(&run))
    } else {
        format!("queued {}", turn_after(&ahead))
    }
}

/// What a run waits for that is queued behind these.
pub fn turn_after(ahead: &[String]) -> String {
    format!("for its turn after {}: the job is at its `max_active_runs`", listed(ahead))
}

//! A run's steps as they happen, on stderr.

mod lines;
pub mod live;
mod row;
mod tree;

pub use lines::Lines;
pub use row::{Row, waiting};

/// Of a larger fan-out, only the items that need attention are listed.
pub const MOST_ITEMS_LISTED: u32 = 20;

/// Why a run is queued.
fn queued(run: &rondo_runtime::Run) -> &'static str {
    match run.setup.on_workers {
        None => "queued: the job is at its `max_active_runs`",
        Some(_) => {
            "queued: `rondo serve` is down or cannot reach Temporal (see its log), or the job is at its `max_active_runs`"
        }
    }
}

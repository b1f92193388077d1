//! A run's steps as they happen, on stderr.

mod lines;
pub mod live;
mod row;
mod tree;

use rondo_runtime::engine::Attendance;
use rondo_runtime::{Caller, Result, Run, runs};

pub use lines::Lines;
pub use row::{Row, waiting};

/// Of a larger fan-out, only the items that need attention are listed.
pub const MOST_ITEMS_LISTED: u32 = 20;

/// What to say when this run is queued.
fn why_queued(caller: &Caller, run: &Run) -> Result<&'static str> {
    Ok(match runs::attendance(caller, run)? {
        Attendance::Nobody | Attendance::Process => "queued: the job is at its `max_active_runs`",
        Attendance::ClusterAtWork | Attendance::ClusterAtRest => {
            "queued: `rondo serve` is down or cannot reach Temporal (see its log), or the job is at its `max_active_runs`"
        }
    })
}

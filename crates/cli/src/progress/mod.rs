//! A run's steps as they happen, on stderr.

mod lines;
pub mod live;
mod row;
mod tree;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub use lines::Lines;
pub use row::{Row, waiting};

/// Of a larger fan-out, only the items that need attention are listed.
pub const MOST_ITEMS_LISTED: u32 = 20;
const QUEUED: &str = "queued: the job is at its `max_active_runs`";

/// The last `bytes` of a log.
pub fn tail(path: &Path, bytes: u64) -> io::Result<String> {
    let (mut file, mut end) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    file.take(bytes).read_to_end(&mut end)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}

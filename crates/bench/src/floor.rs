//! What durability costs with no engine at all, and what it costs in other engines.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::{Options, Result};

/// Single-row commits to a new database, with SQLite's defaults apart from WAL and a full sync.
pub fn sqlite_commits(options: &Options, count: u32) -> Result<Duration> {
    let dir = tempfile::tempdir_in(&options.dir)?;
    let connection = rusqlite::Connection::open(dir.path().join("floor.db"))?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (body TEXT)")?;
    let mut insert = connection.prepare("INSERT INTO rows VALUES ('done')")?;
    let began = Instant::now();
    for _ in 0..count {
        insert.execute([])?;
    }
    Ok(began.elapsed())
}

/// One block, written over and synced.
pub fn bare_syncs(options: &Options, count: u32) -> Result<Duration> {
    let file: File = tempfile::tempfile_in(&options.dir)?;
    let began = Instant::now();
    for n in 0..count {
        file.write_all_at(&[n as u8; 4096], 0)?;
        file.sync_data()?;
    }
    Ok(began.elapsed())
}

/// The time that the peer's own script reports: its workflow alone, without Python's start or its imports.
pub fn peer(options: &Options, python: &Path, engine: &str, shape: &str, count: u32) -> Result<Duration> {
    let dir = tempfile::tempdir_in(&options.dir)?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("peers/on_{engine}.py"));
    let output =
        Command::new(python).arg(script).args([shape, &count.to_string()]).arg(dir.path().join("peer.db")).output()?;
    let stdout = String::from_utf8(output.stdout)?;
    match stdout.lines().last().filter(|_| output.status.success()) {
        Some(seconds) => Ok(Duration::from_secs_f64(seconds.parse()?)),
        None => Err(format!("{engine} failed: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

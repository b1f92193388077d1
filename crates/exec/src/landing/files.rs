//! The small files through which the processes that land tell each other things.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use rondo_machine::{Code, Failure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Context;

/// How often a waiting process looks again.
const POLL: Duration = Duration::from_millis(50);
/// For how long results are remembered.
const MEMORY: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A short name for `text` that is safe in a path.
pub(crate) fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

/// Writes `value` to `path`, whole or not at all.
pub(super) fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    rondo_sandbox::files::replace(path, &serde_json::to_vec(value)?)
}

/// What [`write`] put at `path`. One that another release wrote in another shape is as good as none.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Removes the files in `folder` that are too old to be asked for.
pub(super) fn forget_old(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.metadata().and_then(|file| file.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|age| age > MEMORY))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Opens the file at `path` to lock it, and makes it if need be.
pub(super) fn open_lock(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::options().read(true).append(true).create(true).open(path)
}

/// Takes the lock at `path` if it is free.
pub(super) fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = open_lock(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Lets a moment pass in a wait for `what`. Fails once the launch is stopped or out of time.
pub(super) fn pause(context: &Context, what: &str) -> Result<(), Failure> {
    if context.supervision().is_overdue() {
        return Err(Failure::new(Code::Timeout, format!("timed out waiting for {what}")));
    }
    context.stop.sleep(POLL)
}

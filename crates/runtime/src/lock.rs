//! File locks. The system frees them when their process dies, so they also tell whether it is alive.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Home, Run, Runtime};

/// How often a waiting process looks at a lock or at the store.
pub(crate) const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Alone,
    Shared,
}

/// A panic in another holder is no reason for one here.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` while another holds it.
pub(crate) fn try_lock(path: &Path, mode: Mode) -> io::Result<Option<File>> {
    attempt(File::options().append(true).create(true).open(path)?, mode)
}

fn attempt(file: File, mode: Mode) -> io::Result<Option<File>> {
    match if mode == Mode::Alone { file.try_lock() } else { file.try_lock_shared() } {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Runtime {
    /// Whether something will move the run on without being asked to.
    pub fn is_driven(&self, run: &Run) -> bool {
        if run.setup.on_workers.is_some() { run.status.needs_engine() } else { self.home.is_locked(&run.id) }
    }

    /// The right to drive a run in this process, which nobody has to one that Temporal drives.
    pub(crate) fn try_drive(&self, run: &Run) -> io::Result<Option<File>> {
        if run.setup.on_workers.is_some() { Ok(None) } else { self.home.lock_run(&run.id) }
    }
}

impl Home {
    /// The right to drive a run; `None` while another process has it.
    pub(crate) fn lock_run(&self, run_id: &str) -> io::Result<Option<File>> {
        std::fs::create_dir_all(self.run_dir(run_id))?;
        loop {
            let lock = try_lock(&self.run_lock(run_id), Mode::Alone)?;
            // If it is not driven, the other holder was only looking, and is gone in a moment.
            if lock.is_some() || self.is_locked(run_id) {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn is_locked(&self, run_id: &str) -> bool {
        File::open(self.run_lock(run_id)).and_then(|file| attempt(file, Mode::Shared)).is_ok_and(|lock| lock.is_none())
    }

    fn run_lock(&self, run_id: &str) -> PathBuf {
        self.run_dir(run_id).join("lock")
    }
}

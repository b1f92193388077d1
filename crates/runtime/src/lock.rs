//! File locks. The system frees them when their process dies, so they also tell whether it is alive.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Home, Result};

/// How often a waiting process looks at a lock or at the store.
pub const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Alone,
    Shared,
}

/// Locks a mutex, also one whose last holder panicked.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the lock at `path`, or gives `None` while another holds it.
pub fn try_lock(path: &Path, mode: Mode) -> io::Result<Option<File>> {
    attempt(File::options().append(true).create(true).open(path)?, mode)
}

fn attempt(file: File, mode: Mode) -> io::Result<Option<File>> {
    let taken = match mode {
        Mode::Alone => file.try_lock(),
        Mode::Shared => file.try_lock_shared(),
    };
    match taken {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Home {
    /// The file of the lock called `name`.
    pub fn lock_file(&self, name: &str) -> PathBuf {
        self.store().join("locks").join(&rondo_store::digest(name.as_bytes())[..24])
    }

    /// Waits until no other process or thread holds the lock `name`, and holds it until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let lock = File::create(self.lock_file(name))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Takes the right to drive a run, or gives `None` while another process has it.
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

    /// Whether a process holds the right to drive a run.
    pub(crate) fn is_locked(&self, run_id: &str) -> bool {
        let looked = File::open(self.run_lock(run_id)).and_then(|file| attempt(file, Mode::Shared));
        matches!(looked, Ok(None))
    }

    fn run_lock(&self, run_id: &str) -> PathBuf {
        self.run_dir(run_id).join("lock")
    }
}

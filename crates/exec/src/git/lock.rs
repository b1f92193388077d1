//! One writer at a time in a repository, across threads and processes.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use rondo_machine::{Code, Failure};

use super::Repo;

/// Held until dropped, or until the process dies. Taking it twice waits for ever.
#[derive(Debug)]
pub struct RepoLock {
    _folder: File,
}

impl Repo {
    /// Waits for the lock that all worktrees of this repository share.
    pub fn lock(&self) -> Result<RepoLock, Failure> {
        // Locking the folder itself leaves nothing behind in the user's repository.
        let folder = File::open(self.common_dir()?)?;
        let (stop, deadline) = self.step.as_ref().map(|step| (step.stop.clone(), step.deadline)).unwrap_or_default();
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(RepoLock { _folder: folder }),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if deadline.is_some_and(|end| end <= Instant::now()) => {
                    let message = format!("timed out waiting for another run to finish with {}", self.root.display());
                    return Err(Failure::new(Code::Timeout, message));
                }
                Err(TryLockError::WouldBlock) => stop.sleep(Duration::from_millis(25))?,
            }
        }
    }
}

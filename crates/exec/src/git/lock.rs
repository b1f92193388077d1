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
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(RepoLock { _folder: folder }),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if self.runner.deadline.is_some_and(|end| end <= Instant::now()) => {
                    let message = format!("timed out waiting for another run to finish with {}", self.root.display());
                    return Err(Failure::new(Code::Timeout, message));
                }
                Err(TryLockError::WouldBlock) => self.runner.stop.sleep(Duration::from_millis(25))?,
            }
        }
    }
}

//! One writer at a time in a repository, across threads and processes.

use std::fs::{File, TryLockError};
use std::time::Duration;

use rondo_machine::{Code, Failure};

use crate::Repo;

/// How often a lock that is held is tried again.
const POLL: Duration = Duration::from_millis(25);

/// A repository's lock. It is held until dropped, or until the process dies. Taking it twice waits for ever.
#[derive(Debug)]
pub struct RepoLock {
    _folder: File,
}

impl Repo {
    /// Waits for the lock that all worktrees of this repository share.
    pub fn lock(&self) -> Result<RepoLock, Failure> {
        // Locking the folder itself leaves nothing behind in the user's repository.
        let folder = File::open(self.common_dir()?)?;
        let supervision = self.options.as_ref().map(|options| &options.supervision);
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(RepoLock { _folder: folder }),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => {}
            }
            match supervision {
                Some(supervision) if supervision.is_overdue() => {
                    let message = format!("timed out waiting for another run to finish with {}", self.root.display());
                    return Err(Failure::new(Code::Timeout, message));
                }
                Some(supervision) => supervision.stop.sleep(POLL)?,
                None => std::thread::sleep(POLL),
            }
        }
    }
}

//! Lets one look serve all that follows it at once, since each look walks the whole working tree.

use rondo_machine::{Checkpoint, Failure};

use super::look::Look;
use super::{Owner, Tracker, read_record};

/// A look that has just been taken and kept. Pass it on only while nothing has been started since that may write.
///
/// What a person writes after it is found by the next look, as it would be after any other.
#[derive(Debug, Clone)]
pub struct Seen(pub(super) Checkpoint);

impl Seen {
    /// The files as it found them.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.0
    }
}

impl Tracker {
    /// The checkpoint of `seen`, or else of a look now.
    pub fn checkpoint_unless_seen(&self, seen: Option<&Seen>) -> Result<Checkpoint, Failure> {
        match seen {
            Some(Seen(at)) => Ok(at.clone()),
            None => Ok(self.checkpoint()?.checkpoint),
        }
    }

    /// The commit from which the work starts. A branch that Rondo made tells that without a look.
    pub fn fork(&self) -> Result<String, Failure> {
        if self.owner() == Owner::Rondo
            && let Some(fork) = self.repo.current_fork()?
        {
            return Ok(fork);
        }
        Ok(self.checkpoint()?.checkpoint.fork)
    }

    /// Whether a person has been asked about the change. No look can alter that.
    pub fn was_asked_about(&self) -> Result<bool, Failure> {
        Ok(read_record(&self.dir)?.checkpoint.is_some_and(|last| last.cautions.changed_since_asked.is_some()))
    }

    /// The look that `seen` stands for. It takes a new one if another writer or a commit has come since.
    pub(super) fn look_unless_seen(&self, seen: Option<&Seen>) -> Result<(Look<'_>, Checkpoint), Failure> {
        let mut look = self.next_look()?;
        if let Some(Seen(at)) = seen
            && look.record.checkpoint.as_ref() == Some(at)
            && look.writers.len() <= 1
            && self.repo.head()?.as_ref() == Some(&at.head)
            && self.repo.branch()? == at.branch
        {
            return Ok((look, at.clone()));
        }
        let next = look.take_in()?;
        Ok((look, next))
    }
}

//! The queue for one base of a repository, as files in its git folder.
//!
//! A ticket is a folder, named for the time at which it was taken. Its owner holds a lock in it, so the ticket of a step
//! that has died counts for nothing. The owner puts its change there, and whoever leads a round puts the verdict there.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use rondo_machine::Failure;
use serde::{Deserialize, Serialize};

use super::clean::Checked;
use super::evidence::Delivered;
use super::files;
use super::target::Target;
use crate::Context;

const OWNER: &str = "owner";
const CHANGE: &str = "change.json";
const VERDICT: &str = "verdict.json";

/// The commits that a step wants on the base.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Change {
    /// The commit of the base that they are on top of.
    pub start: String,
    pub head: String,
    /// A digest of how they are to be checked. Only changes that agree on that share a check.
    pub settings: String,
    /// Whether it is their task to mend a base that fails the check.
    pub mends_base: bool,
    pub purpose: Purpose,
}

/// Whose work a change is, and what it is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Purpose {
    pub run: String,
    /// The ids of its tasks.
    pub tasks: Vec<String>,
}

/// Fails if work for this purpose may no longer go out.
pub(crate) type RequireWanted = fn(&Context, &Purpose) -> Result<(), Failure>;

/// What became of a change.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Landed(Landed),
    /// It conflicts with what has landed since it was offered.
    Conflict,
    /// It failed the check twice, as the only change on the base.
    Failed(Checked),
    /// It failed the check, and the base does so without it, like this.
    BaseIsRed(Checked),
    /// It cannot land for a reason that is no fault of its files.
    Refused(Failure),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Landed {
    /// The commit on top of which the change's own stand.
    pub onto: String,
    pub delivered: Delivered,
}

#[derive(Clone)]
pub(super) struct Queue {
    folder: PathBuf,
}

/// Anyone's ticket.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    folder: PathBuf,
}

/// This step's place in the queue, until it is dropped.
pub(super) struct Place {
    pub ticket: Ticket,
    _owner: File,
}

impl Queue {
    pub fn of(target: &Target) -> Result<Self, Failure> {
        Ok(Self { folder: target.repo.common_dir()?.join("rondo-queues").join(files::digest(target.reference())) })
    }

    /// Takes the last place.
    pub fn join(&self) -> io::Result<Place> {
        let tickets = self.folder.join("tickets");
        fs::create_dir_all(&tickets)?;
        // It is locked before anyone can see it, or it would be cleared away as a dead one.
        let draft = tempfile::tempdir_in(&self.folder)?;
        let owner = files::open_lock(&draft.path().join(OWNER))?;
        owner.lock()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let folder = tickets.join(format!("{now:020}{}", draft.path().file_name().unwrap_or_default().display()));
        fs::rename(draft.path(), &folder)?;
        Ok(Place { ticket: Ticket { folder }, _owner: owner })
    }

    /// The tickets that wait for a verdict, oldest first. Those of dead steps are cleared away.
    pub fn waiting(&self) -> io::Result<Vec<Ticket>> {
        let mut waiting = Vec::new();
        for entry in fs::read_dir(self.folder.join("tickets"))? {
            let ticket = Ticket { folder: entry?.path() };
            if !ticket.is_held() {
                let _ = fs::remove_dir_all(&ticket.folder);
            } else if !ticket.folder.join(VERDICT).exists() {
                waiting.push(ticket);
            }
        }
        waiting.sort();
        Ok(waiting)
    }

    /// Takes the right to lead a round, if nobody has it.
    pub fn try_to_lead(&self) -> io::Result<Option<File>> {
        files::try_lock(&self.folder.join("leader"))
    }

    /// Waits for the lock under which the base moves and a step leaves, so that none lands after it has left.
    pub fn lock_door(&self) -> io::Result<File> {
        let door = files::open_lock(&self.folder.join("door"))?;
        door.lock()?;
        Ok(door)
    }

    /// Records how the change that ends in `head` is about to land. It is written first, so that no crash can come between
    /// a move of the base and its record; the base tells whether it came true.
    pub fn note_landing(&self, head: &str, landed: &Landed) -> io::Result<()> {
        files::write(&self.landing_file(head), landed)?;
        // The step's branch moves to this commit next.
        if landed.delivered.head_sha != head {
            files::write(&self.landing_file(&landed.delivered.head_sha), landed)?;
        }
        Ok(())
    }

    /// How the change that ends in `head` has landed, if the base, which is at `tip`, shows that it has.
    pub fn landing_of(&self, target: &Target, head: &str, tip: &str) -> Result<Option<Landed>, Failure> {
        let Some(landed) = files::read::<Landed>(&self.landing_file(head)) else { return Ok(None) };
        let commit = &landed.delivered.delivered.commit;
        Ok(if target.repo.resolve(commit)?.is_some() && target.repo.holds(tip, commit)? { Some(landed) } else { None })
    }

    pub fn forget_old_landings(&self) {
        files::forget_old(&self.folder.join("landed"));
    }

    fn landing_file(&self, head: &str) -> PathBuf {
        self.folder.join("landed").join(format!("{head}.json"))
    }
}

impl Ticket {
    /// Whether its step still waits with it.
    pub fn is_held(&self) -> bool {
        match File::open(self.folder.join(OWNER)) {
            Ok(owner) => owner.try_lock_shared().is_err(),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// Whether its step has offered a change. Until then it is still committing or rebasing.
    pub fn is_ready(&self) -> bool {
        self.folder.join(CHANGE).exists()
    }

    pub fn change(&self) -> Option<Change> {
        files::read(&self.folder.join(CHANGE))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        files::read(&self.folder.join(VERDICT))
    }

    pub fn give(&self, verdict: &Verdict) -> io::Result<()> {
        match files::write(&self.folder.join(VERDICT), verdict) {
            Err(_) if !self.is_held() => Ok(()),
            result => result,
        }
    }
}

impl Place {
    /// Asks for `change` to be landed, in place of any that has had its verdict.
    pub fn offer(&self, change: &Change) -> io::Result<()> {
        files::write(&self.ticket.folder.join(CHANGE), change)?;
        rondo_git::remove_all(&self.ticket.folder.join(VERDICT))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.ticket.folder);
    }
}

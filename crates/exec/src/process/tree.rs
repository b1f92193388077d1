//! Finds and ends all that a child started, also what left its process group or session.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};
use sha2::{Digest, Sha256};

use super::table::{self, Entry, TAG};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);
/// A process that outlasts KILL this long is stuck in the kernel, and will run no more code.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether orphaned descendants become children of this process.
static ADOPTING: AtomicBool = AtomicBool::new(false);

/// The tag of an attempt's step process. The tags of its children extend it.
pub(crate) fn attempt_tag(dir: &Path) -> String {
    hex::encode(&Sha256::digest(dir.as_os_str().as_encoded_bytes())[..8])
}

/// Keeps descendants below this process when their parents exit. Only Linux can.
pub(crate) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    ADOPTING.store(rustix::process::set_child_subreaper(Some(getpid())).is_ok(), Ordering::Relaxed);
}

/// Collects the adopted processes that have exited. They are children of the main thread, so call it there.
pub(crate) fn reap_adopted() {
    // `__WNOTHREAD` leaves alone the children that other threads are waiting for.
    use rustix::process::{WaitOptions, wait};
    let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(0x2000_0000);
    if ADOPTING.load(Ordering::Relaxed) {
        while let Ok(Some(_)) = wait(options) {}
    }
}

pub(crate) struct Tree {
    /// Members carry a tag that starts with this.
    pub(super) tag: String,
    pub(super) group: Option<i32>,
    /// Whether orphans that this process adopted are members when they carry no tag.
    takes_orphans: bool,
    /// Remembered, since a member may lose its tie to the rest when its parent ends.
    members: HashSet<i32>,
}

impl Tree {
    /// All that the step process of the attempt in `dir` started.
    pub fn of_attempt(dir: &Path) -> Self {
        Self { tag: format!("{}/", attempt_tag(dir)), group: None, takes_orphans: true, members: HashSet::new() }
    }

    /// The tree of a child that is about to start.
    pub(super) fn of_next_child(dir: &Path, takes_orphans: bool) -> Self {
        static CHILDREN: AtomicU32 = AtomicU32::new(0);
        let all = Self::of_attempt(dir);
        let tag = format!("{}{}.{}/", all.tag, std::process::id(), CHILDREN.fetch_add(1, Ordering::Relaxed));
        Self { tag, takes_orphans, ..all }
    }

    /// Returns once every member is gone. `pause` lets that much time pass.
    pub fn end(&mut self, mut pause: impl FnMut(Duration)) {
        let began = Instant::now();
        let mut alive = self.signal(Some(Signal::TERM));
        let mut interval = Duration::from_millis(1);
        while alive && began.elapsed() < GRACE + PATIENCE {
            pause(interval);
            interval = (interval * 2).min(Duration::from_millis(50));
            alive = self.signal((began.elapsed() >= GRACE).then_some(Signal::KILL));
        }
    }

    /// Whether any member that this user may signal is alive.
    fn signal(&mut self, signal: Option<Signal>) -> bool {
        self.refresh();
        let send = |pid| signal.map_or_else(|| rustix::process::test_kill_process(pid), |it| kill_process(pid, it));
        let sent = self.members.iter().filter_map(|&pid| Pid::from_raw(pid)).map(send);
        // One that has just exited counts, since it may have forked first.
        sent.filter(|result| *result != Err(Errno::PERM)).count() > 0
    }

    fn refresh(&mut self) {
        let adopting = ADOPTING.load(Ordering::Relaxed);
        let any_child = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        // The usual case, and it saves reading the table: an adopter without children has no descendants.
        if adopting && matches!(waitid(WaitId::All, any_child), Err(Errno::CHILD)) {
            return self.members.clear();
        }
        let me = getpid().as_raw_pid();
        let is_root = |entry: &Entry| {
            self.members.contains(&entry.pid)
                || self.group == Some(entry.group)
                || match &entry.value {
                    Some(tag) => tag.starts_with(&self.tag),
                    None => adopting && self.takes_orphans && entry.parent == me,
                }
        };
        let (mut found, mut others): (Vec<_>, Vec<_>) =
            table::read(TAG).into_iter().filter(|entry| entry.pid != me).partition(is_root);
        self.members.clear();
        while !found.is_empty() {
            self.members.extend(found.iter().map(|entry| entry.pid));
            found = others.extract_if(.., |entry| self.members.contains(&entry.parent)).collect();
        }
    }
}

//! Finds and ends all that a child started, also what left its process group or session.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};
use sha2::{Digest, Sha256};

use super::table::{self, Entry, TAG};

/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);
/// How long to wait after KILL. A process that outlasts it is stuck in the kernel, and will run no more code.
const KILL_WAIT: Duration = Duration::from_secs(10);

/// Whether orphaned descendants become children of this process.
static ADOPTING: AtomicBool = AtomicBool::new(false);

/// The tag of the process that works for the folder `dir`. The tags of its children extend it.
pub fn folder_tag(dir: &Path) -> String {
    hex::encode(&Sha256::digest(dir.as_os_str().as_encoded_bytes())[..8])
}

/// Keeps descendants below this process when their parents exit. Only Linux can.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    ADOPTING.store(rustix::process::set_child_subreaper(Some(getpid())).is_ok(), Ordering::Relaxed);
}

/// Collects the adopted processes that have exited. They are children of the main thread, so call it there.
pub fn reap_adopted() {
    // `__WNOTHREAD` leaves alone the children that other threads are waiting for.
    use rustix::process::{WaitOptions, wait};
    let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(0x2000_0000);
    if ADOPTING.load(Ordering::Relaxed) {
        while let Ok(Some(_)) = wait(options) {}
    }
}

/// Sends INT to a process group, as Ctrl-C does. Bubblewrap is spared, since its end would kill all inside it at once.
pub(super) fn interrupt(group: i32) {
    let members = table::read(TAG).into_iter().filter(|entry| entry.group == group && !entry.is_bubblewrap);
    for pid in parents_first(&members.map(|entry| (entry.pid, entry.parent)).collect()) {
        _ = kill_process(pid, Signal::INT);
    }
}

/// The order in which to signal processes, given with their parents. A shell that saw its command end before it had the
/// signal itself would go on to the next.
fn parents_first(parents: &HashMap<i32, i32>) -> impl Iterator<Item = Pid> + use<> {
    let depth = |pid| std::iter::successors(Some(pid), |pid| parents.get(pid).copied()).take(parents.len() + 1).count();
    let mut pids = Vec::from_iter(parents.keys().copied());
    pids.sort_by_cached_key(|pid| depth(*pid));
    pids.into_iter().filter_map(Pid::from_raw)
}

/// A set of processes that end together.
pub struct Tree {
    /// What the tags of its members start with.
    pub(super) tag: String,
    /// The process group whose processes are members.
    pub(super) group: Option<i32>,
    /// Whether orphans that this process adopted are members when they carry no tag.
    takes_orphans: bool,
    /// Whether its members descend from this process, if they are anywhere.
    is_own: bool,
    /// The members last seen, with their parents. They are remembered, since one may lose its tie to the rest when its parent ends.
    members: HashMap<i32, i32>,
}

impl Tree {
    /// All that was started under a supervision whose folder is `dir`.
    pub fn of_folder(dir: &Path) -> Self {
        let tag = format!("{}/", folder_tag(dir));
        Self { tag, group: None, takes_orphans: true, is_own: true, members: HashMap::new() }
    }

    /// The same for a supervision in another process, which has died.
    pub fn left_by(dir: &Path) -> Self {
        Self { takes_orphans: false, is_own: false, ..Self::of_folder(dir) }
    }

    /// The tree of a child that is about to start.
    pub(super) fn of_next_child(dir: &Path, takes_orphans: bool) -> Self {
        static CHILDREN: AtomicU32 = AtomicU32::new(0);
        let all = Self::of_folder(dir);
        let tag = format!("{}{}.{}/", all.tag, std::process::id(), CHILDREN.fetch_add(1, Ordering::Relaxed));
        Self { tag, takes_orphans, ..all }
    }

    /// Sends TERM and later KILL, and returns once every member is gone. `pause` lets that much time pass.
    pub fn end(&mut self, mut pause: impl FnMut(Duration)) {
        let began = Instant::now();
        let mut alive = self.signal(Some(Signal::TERM));
        let mut interval = Duration::from_millis(1);
        while alive && began.elapsed() < GRACE + KILL_WAIT {
            pause(interval);
            interval = (interval * 2).min(Duration::from_millis(50));
            let signal = if began.elapsed() >= GRACE { Some(Signal::KILL) } else { None };
            alive = self.signal(signal);
        }
    }

    /// Sends `signal`, if any, to every member. Gives whether any that this user may signal is alive.
    fn signal(&mut self, signal: Option<Signal>) -> bool {
        self.refresh();
        let mut alive = false;
        for pid in parents_first(&self.members) {
            let sent = match signal {
                Some(signal) => kill_process(pid, signal),
                None => rustix::process::test_kill_process(pid),
            };
            // One that has just exited counts, since it may have forked first.
            alive |= sent != Err(Errno::PERM);
        }
        alive
    }

    /// Finds the members that are alive now, and all their descendants.
    fn refresh(&mut self) {
        let adopting = self.is_own && ADOPTING.load(Ordering::Relaxed);
        let any_child = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        // The usual case, and it saves reading the table: an adopter without children has no descendants.
        if adopting && matches!(waitid(WaitId::All, any_child), Err(Errno::CHILD)) {
            return self.members.clear();
        }
        let me = getpid().as_raw_pid();
        let is_root = |entry: &Entry| {
            self.members.contains_key(&entry.pid)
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
            self.members.extend(found.iter().map(|entry| (entry.pid, entry.parent)));
            found = others.extract_if(.., |entry| self.members.contains_key(&entry.parent)).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_is_signalled_before_its_child_whatever_their_numbers() {
        let parents = HashMap::from([(20, 50), (30, 20), (40, 1), (50, 40), (10, 30)]);
        assert_eq!(Vec::from_iter(parents_first(&parents).map(Pid::as_raw_pid)), [40, 50, 20, 30, 10]);
    }
}

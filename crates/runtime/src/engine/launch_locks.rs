//! The locks that launches take across runs and processes: on a working folder, and on a crew's seats.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use rondo_exec::step_process;
use rondo_machine::{Failure, Launch, Part, StepPath, StepRecord, Work};

use crate::Home;
use crate::lock::{Mode, locked, try_lock};

/// The folders that a run's loop activities have locked. Each keeps its own from its first part to its end, across
/// many launches.
#[derive(Default)]
pub struct LoopFolders(Mutex<Folders>);

#[derive(Default)]
struct Folders {
    held: HashMap<StepPath, Arc<Mutex<Option<File>>>>,
    /// Loops that began under an earlier engine. Their work is in a folder that they have yet to take again.
    returning: HashSet<StepPath>,
}

impl LoopFolders {
    /// Notes a loop that is past its first part.
    pub fn expect(&self, launch: &Launch) {
        let mut folders = self.folders();
        if let Work::Loop(work) = &launch.work
            && work.part != Part::Begin
            && !folders.held.contains_key(&work.step)
        {
            folders.returning.insert(work.step.clone());
        }
    }

    /// Whether `launch` must let a returning loop go first.
    pub fn go_before(&self, launch: &StepPath) -> bool {
        let returning = &self.folders().returning;
        !returning.is_empty() && !returning.iter().any(|step| launch.is_within(step))
    }

    /// Makes sure that the loop activity `step` has its folder. `take` is called if it has not.
    pub fn hold(&self, step: &StepPath, take: impl FnOnce() -> Result<File, Failure>) -> Result<(), Failure> {
        let entry = self.folders().held.entry(step.clone()).or_default().clone();
        let mut lock = locked(&entry);
        if lock.is_none() {
            *lock = Some(take()?);
            self.folders().returning.remove(step);
        }
        Ok(())
    }

    /// Frees the folders that these steps held, if they have ended.
    pub fn release(&self, records: &[StepRecord]) {
        let mut folders = self.folders();
        for step in records.iter().filter(|record| record.status.has_ended()) {
            folders.held.remove(&step.path);
            folders.returning.remove(&step.path);
        }
    }

    /// Frees the folder of the loop activity around `launch`, since that activity's own recovery must not wait for it.
    pub fn yield_to(&self, launch: &StepPath) {
        self.folders().held.retain(|step, _| !launch.is_within(step));
    }

    fn folders(&self) -> MutexGuard<'_, Folders> {
        locked(&self.0)
    }
}

/// A launch that waits for a lock.
pub struct LockWaiter<'a> {
    pub home: &'a Home,
    pub launch_dir: &'a Path,
    /// Lets a moment pass. Its error ends the wait.
    pub pause: &'a dyn Fn() -> Result<(), Failure>,
}

impl LockWaiter<'_> {
    /// Waits for the lock on a working folder.
    pub fn folder(&self, folder: &Path, mode: Mode) -> Result<File, Failure> {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        self.first_free(&[format!("folder {}", folder.display())], mode)
    }

    /// Waits for one of a crew's seats.
    pub fn crew_seat(&self, crew: &str, seats: u32) -> Result<File, Failure> {
        let names: Vec<_> = (0..seats.min(1024)).map(|seat| format!("crew {crew} {seat}")).collect();
        self.first_free(&names, Mode::Alone)
    }

    fn first_free(&self, names: &[String], mode: Mode) -> Result<File, Failure> {
        loop {
            for name in names {
                if let Some(lock) = self.try_take(&self.home.lock_file(name), mode)? {
                    return Ok(lock);
                }
            }
            (self.pause)()?;
        }
    }

    /// Takes a lock that is free, and whose last holder's step process has ended. The lock dies with an engine, and the
    /// step process does not, so the file names the launch that took it alone.
    fn try_take(&self, path: &Path, mode: Mode) -> io::Result<Option<File>> {
        let Some(lock) = try_lock(path, mode)? else { return Ok(None) };
        let last = fs::read(path)?;
        if !last.is_empty() && step_process::is_running(Path::new(OsStr::from_bytes(&last))) {
            return Ok(None);
        }
        if mode == Mode::Alone {
            fs::write(path, self.launch_dir.as_os_str().as_bytes())?;
        }
        Ok(Some(lock))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seat_stays_taken_while_the_step_process_of_a_dead_engine_runs() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path());
        home.create().unwrap();
        let (first, second) = (home.launch_dir("run", 1), home.launch_dir("run", 2));
        let take_seat = |launch_dir: &Path| {
            let give_up = || Err(Failure::cancelled());
            LockWaiter { home: &home, launch_dir, pause: &give_up }.crew_seat("paid", 1).is_ok()
        };
        // The engine takes the seat and dies, which frees its lock. The step process holds a lock of its own.
        assert!(take_seat(&first));
        fs::create_dir_all(&first).unwrap();
        fs::write(first.join("lock"), "1").unwrap();
        let step_process = File::open(first.join("lock")).unwrap();
        step_process.lock().unwrap();
        assert!(step_process::is_running(&first));

        assert!(!take_seat(&second));
        step_process.unlock().unwrap();
        assert!(take_seat(&second));
    }
}

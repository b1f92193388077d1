//! Taking turns across runs and processes: at a working folder, and at a crew's seats.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rondo_exec::Stop;
use rondo_machine::{Failure, StepPath};

use crate::Home;
use crate::lock::{Mode, POLL, try_lock};

/// A loop activity keeps its folder from its first part to its end, across many launches.
#[derive(Default)]
pub(super) struct LoopFolders(Mutex<HashMap<StepPath, Arc<Mutex<Option<File>>>>>);

impl LoopFolders {
    pub fn hold(&self, step: &StepPath, take: impl FnOnce() -> Result<File, Failure>) -> Result<(), Failure> {
        let entry = self.held().entry(step.clone()).or_default().clone();
        let mut lock = entry.lock().unwrap_or_else(PoisonError::into_inner);
        if lock.is_none() {
            *lock = Some(take()?);
        }
        Ok(())
    }

    pub fn release<'a>(&self, steps: impl Iterator<Item = &'a StepPath>) {
        let mut held = self.held();
        for step in steps {
            held.remove(step);
        }
    }

    /// A loop activity's own recovery must not wait for it.
    pub fn yield_to(&self, launch: &StepPath) {
        self.held().retain(|step, _| !launch.is_within(step));
    }

    fn held(&self) -> MutexGuard<'_, HashMap<StepPath, Arc<Mutex<Option<File>>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn folder(home: &Home, folder: &Path, mode: Mode, stop: &Stop) -> Result<File, Failure> {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    first_free(home, &[format!("folder {}", folder.display())], mode, stop)
}

pub(super) fn crew_seat(home: &Home, crew: &str, seats: u32, stop: &Stop) -> Result<File, Failure> {
    first_free(home, &Vec::from_iter((0..seats.min(1024)).map(|seat| format!("crew {crew} {seat}"))), Mode::Alone, stop)
}

fn first_free(home: &Home, names: &[String], mode: Mode, stop: &Stop) -> Result<File, Failure> {
    loop {
        for name in names {
            if let Some(lock) = try_lock(&home.lock_file(name), mode)? {
                return Ok(lock);
            }
        }
        stop.sleep(POLL)?;
    }
}

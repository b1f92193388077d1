//! The server's side of the cluster: each cycle of a run's workflow, and the answers to workers.
//!
//! A cycle is told which launches the workflow has in flight and gives those that it lacks. So one that is repeated,
//! or that follows a restart of anything, comes to the same.

mod calls;
mod cycle;
mod loaded;
mod offers;
mod place;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rondo_machine::Millis;
use rondo_runtime::engine::mark_if_damaged;
use rondo_runtime::engine::workers::roster::{self, Offer};
use rondo_runtime::engine::workers::{COORDINATOR_LOCK, is_coordinated, unsaved_worktrees};
use rondo_runtime::lock::locked;
use rondo_runtime::runs::{Sweep, why_files_stay};
use rondo_runtime::{Error, ErrorKind, Home, Result, Run, RunFilter, RunStatus, Runtime, Subject, Surroundings};
use rondo_spec::config::Temporal;
use rondo_store::Store;

pub use self::cycle::{Cycle, Plan, Start};
use self::loaded::LoadedRun;
use crate::threads::LaunchThreads;
use crate::wire::{Hello, Queues};

/// How long a worker keeps the files of a run that could be resumed. After that they are rebuilt if need be.
const RESUMABLE_DAYS: u32 = 7;

/// Drives a store's runs on workers. A store has one at a time.
pub struct Coordinator {
    runtime: Runtime,
    store: Arc<Store>,
    pub hello: Hello,
    /// The runs that have launches, or that are being worked on.
    runs: Mutex<HashMap<String, Arc<Mutex<Cached>>>>,
    threads: LaunchThreads,
    _lock: File,
}

/// What memory holds of a run.
#[derive(Default)]
enum Cached {
    /// It must be read from the journal.
    #[default]
    Nothing,
    Loaded(Box<LoadedRun>),
    /// Its journal does not fit this release. That cannot change while the process lives, so it is not read again.
    Mismatched {
        message: String,
        hint: Option<String>,
    },
}

impl Coordinator {
    /// Opens the store, and takes up the runs that were under way, with the locks that their launches hold.
    pub fn open(home: Home, temporal: Temporal) -> Result<Arc<Self>> {
        home.create()?;
        let store = Arc::new(Store::open(&home.store())?);
        if is_coordinated(&home) {
            return Err(Error::refused("another `rondo serve` already drives this store's runs on Temporal")
                .with_hint("stop it first, or give this one its own RONDO_HOME"));
        }
        let this = Arc::new(Self {
            _lock: home.lock(COORDINATOR_LOCK)?,
            hello: Hello { queues: Queues(store.identity()?), temporal },
            runtime: Runtime::on_store(home, store.clone(), Surroundings::default()),
            store,
            runs: Mutex::default(),
            threads: LaunchThreads::default(),
        });
        let under_way = RunFilter { statuses: vec![RunStatus::InProgress], ..RunFilter::default() };
        for run in this.store.runs(&under_way)?.iter().filter(|run| run.setup.on_workers.is_some()) {
            // One that cannot be loaded says so at its cycle.
            let own = this.with_run(&run.id, |loaded| Ok(loaded.launches_on_server())).unwrap_or_default();
            // Their activities went with the last process, which Temporal takes long to notice.
            for launch in own {
                this.attend(&run.id, launch).note_lost_activity();
            }
            this.store.nudge(&run.id)?;
        }
        Ok(this)
    }

    /// Moves a run on, and gives what its workflow is to do next.
    pub fn cycle(&self, cycle: &Cycle) -> Result<Plan> {
        let run = self.store.run(&cycle.run)?;
        let Some(run) = run.filter(|run| run.setup.on_workers.is_some() && !run.status.has_ended()) else {
            return Ok(Plan { ended: true, ..Plan::default() });
        };
        match self.with_run(&run.id, |loaded| loaded.cycle(cycle, &self.hello)) {
            Ok(plan) => Ok(plan),
            // Trying again cannot help, so the workflow rests. A server that can replay the run will nudge it.
            Err(error) if error.kind == ErrorKind::JournalMismatch => Ok(Plan::default()),
            Err(error) => {
                mark_if_damaged(&self.runtime, &run, &error);
                Err(error)
            }
        }
    }

    /// The runs that have something to do, each with what [`Self::nudged`] takes once its workflow has been told.
    pub(crate) fn nudges(&self) -> Result<Vec<(String, i64)>> {
        Ok(self.store.nudges()?)
    }

    /// Forgets the nudges that a run's workflow has been told of.
    pub(crate) fn nudged(&self, run: &str, up_to: i64) -> Result<()> {
        Ok(self.store.forget_nudges(run, up_to)?)
    }

    /// Nudges the runs whose nudge or workflow was lost. `late` is how long past its time a run may still wait.
    pub(crate) fn nudge_overlooked(&self, late: Duration) -> Result<()> {
        Ok(self.store.nudge_overlooked(self.runtime.now() - late.as_millis() as Millis)?)
    }

    /// Notes on each step that no worker has taken for a while what it waits for.
    pub fn tell_of_waits(&self) -> Result<()> {
        let entries: Vec<_> = locked(&self.runs).values().cloned().collect();
        for entry in entries {
            // One that is in a cycle is seen to the next time.
            if let Ok(mut cached) = entry.try_lock()
                && let Cached::Loaded(loaded) = &mut *cached
                && let Err(error) = loaded.tell_of_waits()
            {
                *cached = Cached::Nothing;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Takes a worker's regular report.
    pub(crate) fn note_alive(&self, offer: Offer) -> Result<()> {
        roster::note_alive(&self.runtime, offer)
    }

    /// Those of `runs` whose files a worker may remove.
    pub(crate) fn removable(&self, mut runs: Vec<String>) -> Vec<String> {
        runs.retain(|id| matches!(self.is_removable(id), Ok(true)));
        runs
    }

    /// Whether a run has completed, or ended long ago, and all its files are on the remote.
    fn is_removable(&self, id: &str) -> Result<bool> {
        let completed = Sweep::default();
        let old = Sweep { include_failed: true, older_than_days: Some(RESUMABLE_DAYS), ..Sweep::default() };
        let stays = |sweep| why_files_stay(&self.runtime, id, sweep, 0);
        if stays(completed)?.is_some() && stays(old)?.is_some() {
            return Ok(false);
        }
        Ok(unsaved_worktrees(&self.runtime, &self.stored_run(id)?)?.is_empty())
    }

    /// Runs `work` on a thread that may block.
    pub(crate) async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&this)).await;
        done.map_err(|error| Error::new(ErrorKind::Internal, error))?
    }

    /// Gives `work` a run, which nothing else has meanwhile. The run stays in memory for as long as it has launches.
    fn with_run<T>(&self, id: &str, work: impl FnOnce(&mut LoadedRun) -> Result<T>) -> Result<T> {
        let entry = locked(&self.runs).entry(id.into()).or_default().clone();
        let result = self.work_on(id, &mut locked(&entry), work);
        let mut runs = locked(&self.runs);
        let is_awaited = Arc::strong_count(&entry) > 2;
        if !is_awaited && entry.try_lock().is_ok_and(|cached| matches!(*cached, Cached::Nothing)) {
            runs.remove(id);
        }
        result
    }

    /// Takes the run out of `cached` for `work`, and puts it back only if that succeeds. After an error or a panic the
    /// machine may be ahead of the journal.
    fn work_on<T>(&self, id: &str, cached: &mut Cached, work: impl FnOnce(&mut LoadedRun) -> Result<T>) -> Result<T> {
        if let Cached::Mismatched { message, hint } = cached {
            return Err(Error { hint: hint.clone(), ..Error::new(ErrorKind::JournalMismatch, message) });
        }
        let mut loaded = match std::mem::take(cached) {
            Cached::Loaded(loaded) => loaded,
            _ => self.load(id, cached)?,
        };
        let value = work(&mut loaded)?;
        if loaded.is_at_work() {
            *cached = Cached::Loaded(loaded);
        }
        Ok(value)
    }

    /// Reads a run from its journal. A mismatch is logged, and noted in `cached`.
    fn load(&self, id: &str, cached: &mut Cached) -> Result<Box<LoadedRun>> {
        let loaded = LoadedRun::load(&self.runtime, &self.store, &self.stored_run(id)?);
        if let Err(Error { kind: ErrorKind::JournalMismatch, message, hint, .. }) = &loaded {
            tracing::error!(run = id, hint = hint.as_deref(), "{message}");
            *cached = Cached::Mismatched { message: message.clone(), hint: hint.clone() };
        }
        loaded.map(Box::new)
    }

    fn stored_run(&self, id: &str) -> Result<Run> {
        self.store.run(id)?.ok_or_else(|| Error::not_found(Subject::Run, id))
    }
}

//! The server's side of the Temporal driver: each turn of a run's workflow, and the answers to workers.
//!
//! A turn is told which launches the workflow has in flight and gives those that it lacks. So one that is repeated,
//! or that follows a restart of anything, comes to the same.

mod calls;
mod offers;
mod place;
mod turn;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};

use rondo_machine::Millis;
use rondo_spec::config::Temporal;
use serde::{Deserialize, Serialize};

use self::turn::Live;
use crate::jobs::Jobs;
use crate::lock::{Mode, locked, try_lock};
use crate::wire::{Hello, Queues};
use crate::{Error, Home, Result, RunFilter, RunStatus, Runtime, Sweep, now};

/// How long a worker keeps the files of a run that could be resumed. After that they are rebuilt if need be.
const RESUMABLE_DAYS: u32 = 7;

pub struct Coordinator {
    runtime: Runtime,
    pub hello: Hello,
    /// A run is in memory while it has launches. An empty place is filled from the journal.
    runs: Mutex<HashMap<String, Arc<Mutex<Option<Live>>>>>,
    jobs: Jobs,
    _alone: File,
}

/// What a workflow brings to a turn.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    pub run: String,
    pub in_flight: Vec<u64>,
    /// Launches whose activity timed out: it was not taken within its `patience_ms`, or its heartbeats ceased.
    pub unanswered: Vec<u64>,
}

/// What a turn asks of the workflow. Histories hold it, so a field that is added needs a default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub start: Vec<Start>,
    pub stop: Vec<u64>,
    pub wake_at: Option<Millis>,
    pub ended: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    pub launch: u64,
    /// For people who read the history.
    pub step: String,
    pub queue: String,
    /// Set when only one host can take it.
    pub patience_ms: Option<u64>,
    /// It is started only to be stopped.
    pub stopping: bool,
}

impl Home {
    /// Whether a `rondo serve` drives this store's runs on Temporal.
    pub fn is_coordinated(&self) -> bool {
        try_lock(&self.lock_file("coordinator"), Mode::Shared).is_ok_and(|lock| lock.is_none())
    }
}

impl Coordinator {
    /// Takes up the runs that were under way, with the turns that their launches hold.
    pub fn open(home: Home, temporal: Temporal) -> Result<Arc<Self>> {
        let runtime = Runtime::open(home)?;
        if runtime.home.is_coordinated() {
            return Err(Error::refused("another `rondo serve` already drives this store's runs on Temporal")
                .with_hint("stop it first, or give this one its own RONDO_HOME"));
        }
        let _alone = runtime.home.wait_for_turn("coordinator")?;
        let hello = Hello { queues: Queues(runtime.store.identity()?), temporal };
        let this = Self { runtime, hello, runs: Mutex::default(), jobs: Jobs::default(), _alone };
        let under_way = RunFilter { statuses: vec![RunStatus::InProgress], ..RunFilter::default() };
        for run in this.runtime.store.runs(&under_way)?.iter().filter(|run| run.setup.on_workers.is_some()) {
            // One that cannot be loaded says so at its turn.
            let _ = this.with_run(&run.id, |_| Ok(()));
            this.runtime.nudge(run)?;
        }
        Ok(Arc::new(this))
    }

    pub fn turn(&self, turn: &Turn) -> Result<Plan> {
        let run = self.runtime.store.run(&turn.run)?;
        let Some(run) = run.filter(|run| run.setup.on_workers.is_some() && !run.status.has_ended()) else {
            return Ok(Plan { ended: true, ..Plan::default() });
        };
        self.with_run(&run.id, |live| live.turn(turn, &self.hello))
            .inspect_err(|error| self.runtime.give_up(&run, error))
    }

    /// The runs that have something to do, each with what [`Self::nudged`] takes once its workflow has been told.
    pub fn nudges(&self) -> Result<Vec<(String, i64)>> {
        Ok(self.runtime.store.nudges()?)
    }

    pub fn nudged(&self, run: &str, up_to: i64) -> Result<()> {
        Ok(self.runtime.store.forget_nudges(run, up_to)?)
    }

    /// Finds the runs whose nudge or workflow was lost. `late` is how long past its time a run may still wait.
    pub fn nudge_overlooked(&self, late: std::time::Duration) -> Result<()> {
        Ok(self.runtime.store.nudge_overlooked(now() - late.as_millis() as Millis)?)
    }

    /// Notes on each step that no worker has taken for a while what it waits for.
    pub fn tell_of_waits(&self) -> Result<()> {
        let runs: Vec<_> = locked(&self.runs).values().cloned().collect();
        for place in runs {
            // One that is in a turn is seen to the next time.
            if let Ok(mut place) = place.try_lock()
                && let Some(Err(error)) = place.as_mut().map(Live::tell_of_waits)
            {
                *place = None;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Those of `runs` whose files a worker may remove.
    pub fn spent(&self, runs: Vec<String>) -> Vec<String> {
        let old = Sweep { include_failed: true, older_than_days: Some(RESUMABLE_DAYS), ..Sweep::default() };
        let is_spent = |id: &String| {
            [Sweep::default(), old].iter().any(|sweep| matches!(self.runtime.still_needed(id, *sweep, 0), Ok(None)))
        };
        let is_saved = |id: &String| {
            self.runtime.stored_run(id).and_then(|run| self.runtime.unsaved_sites(&run)).is_ok_and(|it| it.is_empty())
        };
        runs.into_iter().filter(is_spent).filter(is_saved).collect()
    }

    /// After an error or a panic the machine may be ahead of the journal, so the run is loaded again.
    fn with_run<T>(&self, id: &str, work: impl FnOnce(&mut Live) -> Result<T>) -> Result<T> {
        let place = locked(&self.runs).entry(id.into()).or_default().clone();
        let result = (|| {
            let mut place = locked(&place);
            let mut live = place.take().map_or_else(|| Live::load(&self.runtime, id), Ok)?;
            let value = work(&mut live)?;
            *place = live.is_at_work().then_some(live);
            Ok(value)
        })();
        let mut runs = locked(&self.runs);
        if Arc::strong_count(&place) == 2 && place.try_lock().is_ok_and(|place| place.is_none()) {
            runs.remove(id);
        }
        result
    }
}

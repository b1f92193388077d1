//! Watching a run that another process, or Temporal, drives.

use std::time::{Duration, Instant};

use rondo_exec::Stop;
use rondo_machine::Event;
use rondo_store::StepFilter;

use crate::driver::Update;
use crate::lock::POLL;
use crate::{Result, Run, RunStatus, Runtime, now};

/// A run that Temporal drives is queued until its next turn. That is not worth telling unless it takes longer.
const FIRST_TURN: Duration = Duration::from_secs(3);

pub struct Follower<'a> {
    runtime: &'a Runtime,
    /// How many events the observer has been told the steps of.
    seen: u64,
    status: Option<RunStatus>,
    has_cancelled: bool,
    began: Instant,
}

impl<'a> Follower<'a> {
    pub fn new(runtime: &'a Runtime, run: &Run) -> Result<Self> {
        let seen = runtime.store.journal_length(run.key)?;
        Ok(Self { runtime, seen, status: None, has_cancelled: false, began: Instant::now() })
    }

    /// Tells of the steps that changed since the last look.
    pub fn catch_up(&mut self, run: &Run, observe: &mut dyn FnMut(Update)) -> Result<()> {
        let length = self.runtime.store.journal_length(run.key)?;
        if length > self.seen {
            let filter = StepFilter { changed_after: self.seen, ..StepFilter::default() };
            observe(Update::Steps(&self.runtime.store.steps(run.key, &filter)?));
            self.seen = length;
        }
        Ok(())
    }

    /// Tells of a new status, passes a cancellation on, and lets a moment pass.
    pub(crate) fn wait(&mut self, run: &Run, cancel: &Stop, observe: &mut dyn FnMut(Update)) -> Result<()> {
        let is_passing =
            run.setup.on_workers.is_some() && run.status == RunStatus::Queued && self.began.elapsed() < FIRST_TURN;
        if !is_passing && self.status.replace(run.status) != Some(run.status) {
            observe(Update::Status(run.status));
        }
        if cancel.is_requested() && !std::mem::replace(&mut self.has_cancelled, true) {
            self.runtime.store.post(run.key, &[Event::CancelRequested], true, now())?;
            self.runtime.nudge(run)?;
        }
        std::thread::sleep(POLL);
        Ok(())
    }
}

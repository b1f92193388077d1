//! Watching a run that something else drives.

use std::time::Instant;

use rondo_sandbox::Stop;
use rondo_store::StepFilter;

use super::Update;
use crate::access::Role;
use crate::lock::POLL;
use crate::{Caller, Result, Run, RunStatus, Runtime};

/// Tells an observer what has changed in a run since it last looked.
pub struct Follower<'a> {
    runtime: &'a Runtime,
    /// How many events the observer has been told the steps of.
    seen: u64,
    /// The status that it was last told.
    status: Option<RunStatus>,
    has_cancelled: bool,
    began: Instant,
}

impl<'a> Follower<'a> {
    /// Follows `run` from now on.
    pub fn new(caller: &'a Caller, run: &Run) -> Result<Self> {
        caller.check(Role::Viewer, &run.workspace)?;
        Self::of(&caller.runtime, run)
    }

    pub(super) fn of(runtime: &'a Runtime, run: &Run) -> Result<Self> {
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
    pub(super) fn wait(&mut self, run: &Run, cancel: &Stop, observe: &mut dyn FnMut(Update)) -> Result<()> {
        let engine = super::of(run);
        let is_on_its_way = run.status == RunStatus::Queued && self.began.elapsed() < engine.start_delay();
        if !is_on_its_way && self.status != Some(run.status) {
            self.status = Some(run.status);
            observe(Update::Status(run.status));
        }
        if cancel.is_requested() && !self.has_cancelled {
            self.has_cancelled = true;
            self.runtime.store.post_cancellation(run.key, self.runtime.now())?;
            engine.notify(self.runtime, run)?;
        }
        std::thread::sleep(POLL);
        Ok(())
    }
}

//! The embedded driver: one process turns a run and carries out its launches, until the run ends or waits.

use std::time::Duration;

use rondo_exec::Stop;
use rondo_machine::{Standing, StepRecord, Wait};

use crate::dispatch::Dispatcher;
use crate::lock::POLL;
use crate::turner::{Committed, Turner};
use crate::{Result, Run, RunStatus, Runtime, now};

/// What a driver tells its observer, once it is on disk.
#[derive(Debug, Clone, Copy)]
pub enum Update<'a> {
    Status(RunStatus),
    Steps(&'a [StepRecord]),
}

pub(crate) struct Driver<'a> {
    turner: Turner,
    dispatcher: Dispatcher,
    observe: &'a mut dyn FnMut(Update),
}

impl<'a> Driver<'a> {
    /// The caller holds the run's lock.
    pub fn load(runtime: &Runtime, run: &Run, observe: &'a mut dyn FnMut(Update)) -> Result<Self> {
        Ok(Self { turner: Turner::load(runtime, run)?, dispatcher: Dispatcher::new(runtime, run)?, observe })
    }

    /// Returns when the run has ended, or waits for something that only a person can give.
    pub fn run(mut self, cancel: &Stop) -> Result<()> {
        let mut signalled = true;
        loop {
            if signalled {
                self.turner.take_signals()?;
            }
            if cancel.is_requested() && !self.turner.machine.is_stopping() {
                self.turner.cancel();
            }
            self.turner.advance()?;
            signalled = self.commit()?;
            if signalled {
                continue;
            }
            if self.can_rest() {
                return Ok(());
            }
            let next_timer = self.turner.next_timer();
            let patience = next_timer.map_or(POLL, |at| Duration::from_millis((at - now()).max(0).unsigned_abs()));
            let events = self.dispatcher.receive(patience.min(POLL));
            signalled = events.is_none();
            if let Some(events) = events {
                self.turner.share_budget()?;
                events.into_iter().for_each(|event| self.turner.apply(event));
            }
        }
    }

    /// Gives whether signals are waiting.
    fn commit(&mut self) -> Result<bool> {
        let Committed { records, status, due, signalled } = self.turner.commit()?;
        self.dispatcher.release(&records);
        if !records.is_empty() {
            (self.observe)(Update::Steps(&records));
        }
        if let Some(status) = status {
            (self.observe)(Update::Status(status));
        }
        self.dispatcher.settle(self.turner.machine.overspent().is_some());
        self.dispatcher.carry_out(due);
        Ok(signalled)
    }

    /// A run that is out of quota keeps its process, so that it goes on unattended at the reset.
    fn can_rest(&self) -> bool {
        match self.turner.machine.standing() {
            Standing::Ended(_) => true,
            Standing::Waiting => !self.turner.machine.waits().any(|(_, wait)| matches!(wait, Wait::Quota { .. })),
            Standing::NotStarted | Standing::Working => false,
        }
    }
}

//! The embedded engine's loop: journal what has happened, launch what is due, and wait for the next event.

use std::time::Duration;

use rondo_machine::{Standing, Wait};
use rondo_sandbox::Stop;

use super::dispatch::Dispatcher;
use crate::engine::replay::{Replayed, replay};
use crate::engine::{Committed, JournalledMachine, Slot, Update};
use crate::lock::POLL;
use crate::{Result, Run, Runtime};

/// A pause of [`POLL`] that takes longer than this was a suspension: Ctrl-Z, or a machine that slept.
const LONGEST_DELAY_MS: i64 = 1000;

/// Drives one run in this process.
pub(in crate::engine) struct Driver<'a> {
    runtime: &'a Runtime,
    journal: JournalledMachine,
    dispatcher: Dispatcher,
    observe: &'a mut dyn FnMut(Update),
}

impl<'a> Driver<'a> {
    /// Brings the run back from its journal, unless it has been `replayed` since the caller took the run's lock.
    pub fn load(
        runtime: &'a Runtime,
        run: &Run,
        replayed: Option<Replayed>,
        observe: &'a mut dyn FnMut(Update),
    ) -> Result<Self> {
        let replayed = replayed.map_or_else(|| replay(runtime, run), Ok)?;
        let journal = JournalledMachine::new(runtime, run, replayed, Slot::Unasked)?;
        Ok(Self { runtime, journal, dispatcher: Dispatcher::new(runtime, run)?, observe })
    }

    /// Drives the run until it has ended, or waits. With `stays`, it goes on through waits that need no person.
    pub fn run(mut self, cancel: &Stop, stays: bool) -> Result<()> {
        let mut may_have_signals = true;
        loop {
            if may_have_signals {
                self.journal.take_signals()?;
            }
            if cancel.is_requested() && !self.journal.machine.is_stopping() {
                self.journal.cancel();
            }
            self.journal.advance()?;
            // From here on the process only waits, for the disk and then for its launches.
            let before = self.runtime.now();
            may_have_signals = self.commit()?;
            if may_have_signals {
                continue;
            }
            if self.can_rest(stays) {
                return Ok(());
            }
            let received = self.dispatcher.receive(self.patience());
            let gap = self.runtime.now() - before;
            if gap > LONGEST_DELAY_MS {
                self.journal.was_suspended(gap.unsigned_abs());
            }
            for event in self.dispatcher.deliveries() {
                self.journal.apply(event);
            }
            match received {
                Some(events) => {
                    self.journal.share_budget()?;
                    for event in events {
                        self.journal.apply(event);
                    }
                }
                // A commit tells whether signals are waiting. With nothing to commit, the driver has to look.
                None => may_have_signals = true,
            }
        }
    }

    /// How long to wait for a launch's event before looking at timers and signals.
    fn patience(&self) -> Duration {
        match self.journal.next_timer() {
            Some(at) => POLL.min(Duration::from_millis((at - self.runtime.now()).max(0).unsigned_abs())),
            None => POLL,
        }
    }

    /// Writes what has happened, tells the observer, and carries out what is due. Gives whether signals are waiting.
    fn commit(&mut self) -> Result<bool> {
        let Committed { records, status, due, signalled } = self.journal.commit()?;
        self.dispatcher.release(&records);
        if !records.is_empty() {
            (self.observe)(Update::Steps(&records));
        }
        if let Some(status) = status {
            (self.observe)(Update::Status(status));
        }
        self.dispatcher.settle(self.journal.machine.overspent().is_some());
        self.dispatcher.carry_out(due);
        Ok(signalled)
    }

    /// Whether the process may leave the run. One that is out of quota keeps it, so as to go on at the reset.
    fn can_rest(&self, stays: bool) -> bool {
        match self.journal.machine.standing() {
            Standing::Ended(_) => true,
            Standing::Waiting if stays && !self.journal.machine.waits().any(|(_, wait)| wait.needs_person()) => false,
            Standing::Waiting => !self.journal.machine.waits().any(|(_, wait)| matches!(wait, Wait::Quota { .. })),
            Standing::NotStarted | Standing::Working => false,
        }
    }
}

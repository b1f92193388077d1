//! The embedded driver: turns the machine, journals its events, and only then carries out its commands.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use rondo_exec::Stop;
use rondo_machine::{
    Command, Entry, Evaluator, Event, Machine, Millis, Standing, StepPath, StepRecord, StepStatus, Wait,
};
use rondo_store::{Batch, Signal, Summary};

use crate::dispatch::Dispatcher;
use crate::lock::POLL;
use crate::{Error, Result, Run, RunStatus, Runtime, now};

/// What a driver tells its observer, once it is on disk.
#[derive(Debug, Clone, Copy)]
pub enum Update<'a> {
    Status(RunStatus),
    Steps(&'a [StepRecord]),
}

pub(crate) struct Driver<'a> {
    runtime: &'a Runtime,
    run: &'a Run,
    observe: &'a mut dyn FnMut(Update),
    machine: Machine,
    evaluator: Evaluator<'a>,
    dispatcher: Dispatcher,
    /// How many events are on disk.
    length: u64,
    /// Events and signals that the next commit writes.
    entries: Vec<Entry>,
    taken: Vec<Signal>,
    /// Launches and stops that wait for that commit.
    due: Vec<Command>,
    timers: BinaryHeap<Reverse<(Millis, StepPath)>>,
    slot: Slot,
    written: Option<Summary>,
}

/// The run's place under `max_active_runs`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Slot {
    Unasked,
    Refused,
    Held,
}

/// The machine as the journal leaves it, and the journal's length.
pub(crate) fn replay(runtime: &Runtime, run: &Run) -> Result<(Machine, u64)> {
    let damaged = |why: String| Error::from(rondo_store::Error::Damaged(format!("run {}: {why}", run.id)));
    let mut machine = Machine::new(runtime.store.first_frozen_job(run.key)?).map_err(|why| damaged(why.to_string()))?;
    let mut length = 0;
    runtime.store.read_journal(run.key, 0, None, |seq, entry| {
        length = seq;
        machine.replay(&entry).map_err(|why| damaged(format!("event {seq}: {why}")))
    })?;
    Ok((machine, length))
}

impl<'a> Driver<'a> {
    /// The caller holds the run's lock.
    pub fn load(runtime: &'a Runtime, run: &'a Run, observe: &'a mut dyn FnMut(Update)) -> Result<Self> {
        let (machine, length) = replay(runtime, run)?;
        Ok(Self {
            evaluator: Evaluator::new(&run.id, &runtime.store.blobs),
            dispatcher: Dispatcher::new(runtime, run)?,
            runtime,
            run,
            observe,
            machine,
            length,
            entries: Vec::new(),
            taken: Vec::new(),
            due: Vec::new(),
            timers: BinaryHeap::new(),
            slot: Slot::Unasked,
            written: None,
        })
    }

    /// Returns when the run has ended, or waits for something that only a person can give.
    pub fn run(mut self, cancel: &Stop) -> Result<()> {
        if self.machine.standing() == Standing::Working {
            self.apply(Event::Recovered);
        }
        self.carry_out(self.machine.outstanding());
        self.share_budget()?;
        let mut signalled = true;
        loop {
            if signalled {
                self.take_signals()?;
            }
            if cancel.is_requested() && !self.machine.is_stopping() {
                self.cancel();
            }
            self.fire_timers();
            self.seek_slot()?;
            signalled = self.commit()?;
            self.dispatcher.settle(self.machine.overspent().is_some());
            self.dispatcher.carry_out(std::mem::take(&mut self.due));
            if signalled {
                continue;
            }
            if self.can_rest() {
                return Ok(());
            }
            let next_timer = self.next_timer().map(|at| Duration::from_millis((at - now()).max(0).unsigned_abs()));
            let events = self.dispatcher.receive(next_timer.map_or(POLL, |wait| wait.min(POLL)));
            signalled = events.is_none();
            if let Some(events) = events {
                self.share_budget()?;
                events.into_iter().for_each(|event| self.apply(event));
            }
        }
    }

    /// An event that the machine refuses came too late to matter.
    fn apply(&mut self, event: Event) {
        let commands = self.feed(event);
        self.carry_out(commands);
    }

    fn feed(&mut self, event: Event) -> Vec<Command> {
        let entry = Entry { at: now(), event };
        let commands = self.machine.apply(&entry);
        self.entries.extend(commands.is_ok().then_some(entry));
        commands.unwrap_or_default()
    }

    fn carry_out(&mut self, commands: Vec<Command>) {
        let mut commands = VecDeque::from(commands);
        while let Some(command) = commands.pop_front() {
            match command {
                Command::Evaluate(path) => {
                    if let Some(event) = self.evaluator.evaluate(&self.machine, &path, |bound| fastrand::u64(..=bound))
                    {
                        commands.extend(self.feed(event));
                    }
                }
                Command::Wake { path, at } => self.timers.push(Reverse((at, path))),
                // Without a slot these are dropped; the machine repeats them when the run gets one.
                effect => self.due.extend((self.slot == Slot::Held).then_some(effect)),
            }
        }
    }

    /// The machine refuses the event when nothing has changed.
    fn share_budget(&mut self) -> Result<()> {
        self.apply(Event::Shared(self.runtime.store.family(self.run, now())?));
        Ok(())
    }

    fn take_signals(&mut self) -> Result<()> {
        for signal in self.runtime.store.signals(self.run.key)? {
            match &signal.entry.event {
                Event::CancelRequested => self.cancel(),
                event => self.apply(event.clone()),
            }
            self.taken.push(signal);
        }
        Ok(())
    }

    fn cancel(&mut self) {
        self.start();
        self.apply(Event::CancelRequested);
    }

    fn start(&mut self) {
        if let (Standing::NotStarted, Some(input)) = (self.machine.standing(), &self.run.setup.input) {
            self.apply(Event::Started { input: input.clone() });
        }
    }

    /// None fires in the queue, where its event would count the time there against every timeout.
    fn next_timer(&self) -> Option<Millis> {
        self.timers.peek().filter(|_| self.slot != Slot::Refused).map(|Reverse((at, _))| *at)
    }

    fn fire_timers(&mut self) {
        while self.next_timer().is_some_and(|at| at <= now()) {
            if let Some(Reverse((_, path))) = self.timers.pop() {
                self.apply(Event::Woke { path });
            }
        }
    }

    fn seek_slot(&mut self) -> Result<()> {
        if self.slot == Slot::Held || !matches!(self.machine.standing(), Standing::NotStarted | Standing::Working) {
            return Ok(());
        }
        let limit = self.machine.job().job.max_active_runs;
        let is_live = |id: &str| self.runtime.home.is_driven(id);
        // A cancellation only ends processes, so it does not queue.
        if !(limit == 0 || self.machine.is_stopping() || self.runtime.store.admit(self.run, limit, is_live)?) {
            self.slot = Slot::Refused;
            return Ok(());
        }
        if self.slot == Slot::Refused {
            // Time in the queue counts against no timeout.
            self.apply(Event::Recovered);
        }
        self.slot = Slot::Held;
        self.carry_out(self.machine.outstanding());
        self.start();
        Ok(())
    }

    /// Gives whether signals are waiting.
    fn commit(&mut self) -> Result<bool> {
        let summary = self.summary();
        if summary.status == RunStatus::Cancelled {
            self.runtime.cancel_children(self.run)?;
        }
        if !summary.status.needs_engine() {
            self.slot = Slot::Unasked;
        }
        // Whoever posts a signal may also have written the run's status.
        let outdated = self.written.as_ref() != Some(&summary) || !self.taken.is_empty();
        if self.entries.is_empty() && !outdated {
            return Ok(false);
        }
        if let Some(fault) = summary.result.as_ref().and_then(|result| result.fault()) {
            self.runtime.block_tasks(self.run, fault)?;
        }
        let records = self.machine.take_records();
        let signalled = self.runtime.store.append(&Batch {
            run: self.run.key,
            length: self.length,
            entries: &self.entries,
            records: &records,
            taken: &self.taken,
            summary: outdated.then_some(&summary),
            now: now(),
        })?;
        self.length += self.entries.len() as u64;
        self.entries.clear();
        self.taken.clear();
        self.dispatcher.release(&records);
        if !records.is_empty() {
            (self.observe)(Update::Steps(&records));
        }
        if self.written.as_ref().map(|written| written.status) != Some(summary.status) {
            (self.observe)(Update::Status(summary.status));
        }
        self.written = Some(summary);
        Ok(signalled)
    }

    fn summary(&self) -> Summary {
        let (usage, budget, out_of_time_at) =
            (self.machine.usage(), self.machine.budget(), self.machine.out_of_time_at());
        let mut summary = Summary { usage, budget, out_of_time_at, ..Summary::of(RunStatus::Queued) };
        match self.machine.standing() {
            Standing::Working if self.slot == Slot::Held => summary.status = RunStatus::InProgress,
            Standing::NotStarted | Standing::Working => {}
            Standing::Waiting => {
                summary.status = RunStatus::Waiting;
                summary.wake_at = self.timers.peek().map(|Reverse((at, _))| *at);
            }
            Standing::Ended(result) => {
                summary.status = match result.status() {
                    StepStatus::Cancelled => RunStatus::Cancelled,
                    StepStatus::Failed => RunStatus::Failed,
                    _ => RunStatus::Completed,
                };
                summary.result = Some(result);
            }
        }
        summary
    }

    /// A run that is out of quota keeps its process, so that it goes on unattended at the reset.
    fn can_rest(&self) -> bool {
        match self.machine.standing() {
            Standing::Ended(_) => true,
            Standing::Waiting => !self.machine.waits().any(|(_, wait)| matches!(wait, Wait::Quota { .. })),
            Standing::NotStarted | Standing::Working => false,
        }
    }
}

//! What both engines do with a run: feed events to its machine, and journal each before what follows from it is due.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rondo_machine::{Command, Entry, Evaluator, Event, Machine, Millis, Standing, StepPath, StepRecord, StepStatus};
use rondo_store::{Batch, Signal, Summary};

use super::children::AwaitedChildren;
use super::expressions::Expressions;
use super::notifier;
use super::replay::{Replayed, replay};
use crate::tasks::holding;
use crate::{Result, Run, RunStatus, Runtime};

/// A run's machine, with the events that it has taken and the journal does not hold yet.
pub struct JournalledMachine {
    runtime: Runtime,
    run: Run,
    pub machine: Machine,
    evaluator: Evaluator,
    /// How many events are on disk.
    length: u64,
    /// Events and signals that the next commit writes.
    entries: Vec<Entry>,
    taken: Vec<Signal>,
    /// Launches and stops that wait for that commit.
    due: Vec<Command>,
    /// Evaluations that gave way to a signal.
    put_off: Vec<Command>,
    timers: BinaryHeap<Reverse<(Millis, StepPath)>>,
    children: AwaitedChildren,
    slot: Slot,
    /// What the last commit wrote about the run as a whole.
    written: Option<Summary>,
    /// Whether it can share a budget with other runs. If not, no step pays for a look at them.
    shares_budget: bool,
}

/// What one commit put on disk.
#[derive(Default)]
pub struct Committed {
    pub records: Vec<StepRecord>,
    /// Set if it changed.
    pub status: Option<RunStatus>,
    /// Launches and stops that may now be carried out.
    pub due: Vec<Command>,
    /// Whether more signals are waiting.
    pub signalled: bool,
}

/// The run's place under `max_active_runs`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Unasked,
    /// The run is queued behind others.
    Refused,
    Held,
}

impl JournalledMachine {
    /// Brings a run back from its journal. The caller is the only one to drive it, and knows whether it has its `slot`.
    pub fn load(runtime: &Runtime, run: &Run, slot: Slot) -> Result<Self> {
        Self::new(runtime, run, replay(runtime, run)?, slot)
    }

    /// [`Self::load`], for a run whose journal has been replayed to its end.
    pub(super) fn new(
        runtime: &Runtime,
        run: &Run,
        Replayed { machine, length }: Replayed,
        slot: Slot,
    ) -> Result<Self> {
        let starts_children = machine.job().starts_runs();
        let mut this = Self {
            evaluator: Evaluator::with_support(&run.id, Box::new(Expressions::new(runtime, run)?)),
            runtime: runtime.clone(),
            run: run.clone(),
            children: AwaitedChildren::of(&machine),
            machine,
            length,
            entries: Vec::new(),
            taken: Vec::new(),
            due: Vec::new(),
            put_off: Vec::new(),
            timers: BinaryHeap::new(),
            slot,
            written: None,
            // Before a reload it may have started some.
            shares_budget: starts_children || run.parent.is_some() || run.drain.is_some() || length > 0,
        };
        if this.machine.standing() == Standing::Working {
            this.apply(Event::Recovered);
        }
        this.carry_out(this.machine.outstanding());
        this.share_budget()?;
        Ok(this)
    }

    pub fn has_slot(&self) -> bool {
        self.slot == Slot::Held
    }

    /// The status that the next commit will write.
    pub fn status(&self) -> RunStatus {
        self.summary().status
    }

    /// Fires the timers that are due, and asks for the run's place under `max_active_runs`.
    pub fn advance(&mut self) -> Result<()> {
        let put_off = std::mem::take(&mut self.put_off);
        self.carry_out(put_off);
        self.fire_timers();
        self.seek_slot()
    }

    /// Gives the machine an event, for the next commit to write. One that it refuses came too late to matter.
    pub fn apply(&mut self, event: Event) {
        let commands = self.feed(event);
        self.carry_out(commands);
    }

    /// Gives the commands that follow from the event.
    fn feed(&mut self, event: Event) -> Vec<Command> {
        let entry = Entry { at: self.runtime.now(), event };
        let Ok(commands) = self.machine.apply(&entry) else { return Vec::new() };
        self.entries.push(entry);
        commands
    }

    /// Answers evaluations at once, sets timers, and keeps launches and stops for after the commit.
    fn carry_out(&mut self, commands: Vec<Command>) {
        let mut commands = VecDeque::from(commands);
        while let Some(command) = commands.pop_front() {
            match command {
                Command::Evaluate(path) => {
                    let jitter = |bound| fastrand::u64(..=bound);
                    let blobs = &self.runtime.store.blobs;
                    match self.evaluator.evaluate(&self.machine, blobs, &path, jitter) {
                        Some(event) => commands.extend(self.feed(event)),
                        None => self.put_off.push(Command::Evaluate(path)),
                    }
                }
                Command::Wake { path, at } => self.timers.push(Reverse((at, path))),
                effect => {
                    // Without a slot it is dropped; the machine repeats it when the run gets one.
                    if self.slot == Slot::Held {
                        self.due.push(effect);
                    }
                }
            }
        }
    }

    /// Tells the machine what parent and child runs have spent. It refuses the event when nothing has changed.
    pub fn share_budget(&mut self) -> Result<()> {
        if self.shares_budget {
            self.apply(Event::Shared(self.runtime.store.shared_budget(&self.run, self.runtime.now())?));
        }
        Ok(())
    }

    /// Applies the events that other processes have left for the run.
    pub fn take_signals(&mut self) -> Result<()> {
        for signal in self.runtime.store.signals(self.run.key)? {
            match &signal.entry.event {
                Event::CancelRequested => self.cancel(),
                event => self.apply(event.clone()),
            }
            if matches!(signal.entry.event, Event::Reloaded { .. }) {
                self.shares_budget = true;
            }
            self.taken.push(signal);
        }
        Ok(())
    }

    /// Notes that this process was suspended for so long just now. That moves the deadlines, so timers are set again.
    pub fn was_suspended(&mut self, ms: u64) {
        if self.machine.standing() == Standing::Working {
            self.apply(Event::Suspended { ms });
            let timers =
                self.machine.outstanding().into_iter().filter(|command| matches!(command, Command::Wake { .. }));
            self.carry_out(timers.collect());
        }
    }

    /// Cancels the run, also one that has not started.
    pub fn cancel(&mut self) {
        self.start();
        self.apply(Event::CancelRequested);
    }

    fn start(&mut self) {
        if let (Standing::NotStarted, Some(input)) = (self.machine.standing(), &self.run.setup.input) {
            self.apply(Event::Started { input: input.clone() });
        }
    }

    /// When the next timer is due. Timers pause while the run is queued, so that queue time counts against no timeout.
    pub fn next_timer(&self) -> Option<Millis> {
        if self.slot == Slot::Refused {
            return None;
        }
        self.timers.peek().map(|Reverse((at, _))| *at)
    }

    fn fire_timers(&mut self) {
        while self.next_timer().is_some_and(|at| at <= self.runtime.now()) {
            if let Some(Reverse((_, path))) = self.timers.pop() {
                self.apply(Event::Woke { path });
            }
        }
    }

    /// Asks for a place under `max_active_runs` if the run has work, and starts that work once it has one.
    fn seek_slot(&mut self) -> Result<()> {
        if self.slot == Slot::Held || !matches!(self.machine.standing(), Standing::NotStarted | Standing::Working) {
            return Ok(());
        }
        let limit = self.machine.job().job.max_active_runs;
        let is_live = |id: &str| self.runtime.home.is_locked(id);
        // A cancellation only ends processes, so it does not queue.
        let is_admitted =
            limit == 0 || self.machine.is_stopping() || self.runtime.store.admit(&self.run, limit, is_live)?;
        if !is_admitted {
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

    /// Writes the new events and step records in one transaction, and gives what may now be carried out.
    pub fn commit(&mut self) -> Result<Committed> {
        let summary = self.summary();
        if summary.status == RunStatus::Cancelled {
            super::control::cancel_children(&self.runtime, &self.run)?;
        }
        if !summary.status.needs_engine() {
            self.slot = Slot::Unasked;
        }
        let mut committed = Committed { due: std::mem::take(&mut self.due), ..Committed::default() };
        // Whoever posts a signal may also have written the run's status.
        let outdated = self.written.as_ref() != Some(&summary) || !self.taken.is_empty();
        if self.entries.is_empty() && !outdated {
            return Ok(committed);
        }
        if let Some(fault) = summary.result.as_ref().and_then(|result| result.fault()) {
            holding::block(&self.runtime, &self.run, fault)?;
        }
        let is_new_status = self.written.as_ref().is_none_or(|written| written.status != summary.status);
        let notifies = is_new_status && notifier::is_news(summary.status) && notifier::follow_settings(&self.runtime)?;
        committed.records = self.machine.take_records();
        self.children.follow(&self.runtime, &committed.records)?;
        committed.signalled = self.runtime.store.append(&Batch {
            run: self.run.key,
            length: self.length,
            entries: &self.entries,
            records: &committed.records,
            taken: &self.taken,
            summary: outdated.then_some(&summary),
            now: self.runtime.now(),
        })?;
        self.length += self.entries.len() as u64;
        self.entries.clear();
        self.taken.clear();
        if is_new_status {
            committed.status = Some(summary.status);
        }
        if notifies {
            notifier::start();
        }
        self.written = Some(summary);
        if outdated && let Some(parent) = &self.run.parent {
            // If this fails, the tick takes the parent up.
            let _ = super::wake(&self.runtime, &self.runtime.stored_run(parent)?);
        }
        Ok(committed)
    }

    /// What a list of runs should show about this one.
    fn summary(&self) -> Summary {
        let mut summary = Summary {
            usage: self.machine.usage(),
            budget: self.machine.budget(),
            out_of_time_at: self.machine.out_of_time_at(),
            idle_ms: self.machine.idle_ms(),
            ..Summary::of(RunStatus::Queued)
        };
        match self.machine.standing() {
            Standing::Working if self.slot == Slot::Held => summary.status = RunStatus::InProgress,
            Standing::NotStarted | Standing::Working => {}
            Standing::Waiting => {
                summary.status = RunStatus::Waiting;
                // Its time is not passing, so its children cannot run out of it.
                if self.machine.overspent().is_none() {
                    summary.out_of_time_at = None;
                }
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
}

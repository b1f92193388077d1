//! What both drivers do with a run: turn its machine, and journal each event before what follows from it is due.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rondo_machine::{Command, Entry, Evaluator, Event, Machine, Millis, Standing, StepPath, StepRecord, StepStatus};
use rondo_spec::activity::Kind;
use rondo_store::{Batch, Signal, Summary};

use crate::{Error, Result, Run, RunStatus, Runtime, actions, now};

pub(crate) struct Turner {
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
    timers: BinaryHeap<Reverse<(Millis, StepPath)>>,
    slot: Slot,
    written: Option<Summary>,
    /// Whether it can share a budget with other runs. If not, no step pays for a look at them.
    has_family: bool,
}

/// What one commit put on disk.
#[derive(Default)]
pub(crate) struct Committed {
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

impl Turner {
    /// The caller is the only one to drive the run.
    pub fn load(runtime: &Runtime, run: &Run) -> Result<Self> {
        let (machine, length) = replay(runtime, run)?;
        let invokes = |kind: &Kind| matches!(kind, Kind::Action(action) if actions::starts_children(action));
        let starts_children = machine.job().all_activities().any(|activity| invokes(&activity.kind));
        let mut turner = Self {
            evaluator: Evaluator::new(&run.id),
            runtime: runtime.clone(),
            run: run.clone(),
            machine,
            length,
            entries: Vec::new(),
            taken: Vec::new(),
            due: Vec::new(),
            timers: BinaryHeap::new(),
            // Workers have gone on with it, so it never gave up its place.
            slot: if run.setup.on_workers.is_some() && run.status == RunStatus::InProgress {
                Slot::Held
            } else {
                Slot::Unasked
            },
            written: None,
            // Before a reload it may have started some.
            has_family: starts_children || run.parent.is_some() || length > 0,
        };
        if turner.machine.standing() == Standing::Working {
            turner.apply(Event::Recovered);
        }
        turner.carry_out(turner.machine.outstanding());
        turner.share_budget()?;
        Ok(turner)
    }

    pub fn has_slot(&self) -> bool {
        self.slot == Slot::Held
    }

    /// What the next commit will write.
    pub fn status(&self) -> RunStatus {
        self.summary().status
    }

    /// Fires the timers that are due, and asks for the run's place under `max_active_runs`.
    pub fn advance(&mut self) -> Result<()> {
        self.fire_timers();
        self.seek_slot()
    }

    /// An event that the machine refuses came too late to matter.
    pub fn apply(&mut self, event: Event) {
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
                    if let Some(event) =
                        self.evaluator
                            .evaluate(&self.machine, &self.runtime.store.blobs, &path, |bound| fastrand::u64(..=bound))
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
    pub fn share_budget(&mut self) -> Result<()> {
        if self.has_family {
            self.apply(Event::Shared(self.runtime.store.family(&self.run, now())?));
        }
        Ok(())
    }

    pub fn take_signals(&mut self) -> Result<()> {
        for signal in self.runtime.store.signals(self.run.key)? {
            match &signal.entry.event {
                Event::CancelRequested => self.cancel(),
                event => self.apply(event.clone()),
            }
            self.has_family |= matches!(signal.entry.event, Event::Reloaded { .. });
            self.taken.push(signal);
        }
        Ok(())
    }

    pub fn cancel(&mut self) {
        self.start();
        self.apply(Event::CancelRequested);
    }

    fn start(&mut self) {
        if let (Standing::NotStarted, Some(input)) = (self.machine.standing(), &self.run.setup.input) {
            self.apply(Event::Started { input: input.clone() });
        }
    }

    /// None fires in the queue, where its event would count the time there against every timeout.
    pub fn next_timer(&self) -> Option<Millis> {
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
        let is_live = |id: &str| self.runtime.home.is_locked(id);
        // A cancellation only ends processes, so it does not queue.
        if !(limit == 0 || self.machine.is_stopping() || self.runtime.store.admit(&self.run, limit, is_live)?) {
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

    pub fn commit(&mut self) -> Result<Committed> {
        let summary = self.summary();
        if summary.status == RunStatus::Cancelled {
            self.runtime.cancel_children(&self.run)?;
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
            self.runtime.block_tasks(&self.run, fault)?;
        }
        committed.records = self.machine.take_records();
        committed.signalled = self.runtime.store.append(&Batch {
            run: self.run.key,
            length: self.length,
            entries: &self.entries,
            records: &committed.records,
            taken: &self.taken,
            summary: outdated.then_some(&summary),
            now: now(),
        })?;
        self.length += self.entries.len() as u64;
        self.entries.clear();
        self.taken.clear();
        let status = summary.status;
        committed.status = Some(status).filter(|_| self.written.replace(summary).map(|it| it.status) != Some(status));
        Ok(committed)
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
}

//! Bringing a run back from its journal, and what becomes of one for which that fails.

use std::sync::Arc;

use rondo_machine::{Code, Entry, Failure, Fault, Machine, Mismatch, Past, StepPath, StepRecord};
use rondo_store::{Batch, StepFilter, Summary};

use crate::access::Role;
use crate::{Caller, Error, ErrorKind, Result, Run, RunStatus, Runtime};

/// A run as its journal leaves it.
#[derive(Debug)]
pub(crate) struct Replayed {
    pub machine: Machine,
    /// How many events the journal has.
    pub length: u64,
}

/// A run's events in order, each with the steps that it changed. For feeds that tell what happened, not what stands.
pub struct StepHistory {
    run: Run,
    machine: Machine,
    /// How many events have been read.
    read: u64,
}

impl StepHistory {
    pub fn new(caller: &Caller, run: &Run) -> Result<Self> {
        caller.check(Role::Viewer, &run.workspace)?;
        Ok(Self { run: run.clone(), machine: unstarted(&caller.runtime, run)?, read: 0 })
    }

    /// Reads up to `limit` more events, and gives `tell` each with the changed steps and the machine as it then stands.
    pub fn read_more(
        &mut self,
        caller: &Caller,
        limit: u32,
        mut tell: impl FnMut(&Entry, Vec<StepRecord>, &Machine) -> Result<()>,
    ) -> Result<()> {
        caller.check(Role::Viewer, &self.run.workspace)?;
        caller.runtime.store.read_journal(self.run.key, self.read, Some(limit), |number, entry| {
            let records = self.machine.replay_with_records(&entry).map_err(|why| mismatch(&self.run, number, why))?;
            self.read = number;
            tell(&entry, records, &self.machine)
        })
    }
}

/// Replays a run's journal. It writes nothing, also when it fails.
pub(crate) fn replay(runtime: &Runtime, run: &Run) -> Result<Replayed> {
    let mut replayed = Replayed { machine: unstarted(runtime, run)?, length: 0 };
    while !catch_up(runtime, run, &mut replayed)? {}
    Ok(replayed)
}

/// Replays the events that `replayed` lacks. Gives false if the journal grew meanwhile, as it does while another
/// process drives the run.
fn catch_up(runtime: &Runtime, run: &Run, Replayed { machine, length }: &mut Replayed) -> Result<bool> {
    runtime.store.read_journal(run.key, *length, None, |number, entry| {
        *length = number;
        machine.replay(&entry).map_err(|why| mismatch(run, number, why))
    })?;
    let records = runtime.store.steps(run.key, &StepFilter::default())?;
    // The records must be those of the last event read.
    if runtime.store.journal_length(run.key)? != *length {
        return Ok(false);
    }
    machine.reconcile(&records).map_err(|why| mismatch(run, *length, why))?;
    Ok(true)
}

/// Reads a run's whole journal, to fork it.
pub(crate) fn past(runtime: &Runtime, run: &Run) -> Result<Past> {
    let mut journal = Vec::new();
    runtime.store.read_journal(run.key, 0, None, |_, entry| -> Result<()> {
        journal.push(entry);
        Ok(())
    })?;
    Past::read(runtime.store.first_frozen_job(run.key)?, journal)
        .map_err(|why| Error::new(ErrorKind::JournalMismatch, format!("run {} cannot be forked: {why}", run.id)))
}

/// Refuses a run whose journal does not fit this release. Gives the run, unless its journal grew meanwhile or is damaged,
/// which is left for its engine to record.
pub(super) fn check(runtime: &Runtime, run: &Run) -> Result<Option<Replayed>> {
    // One pass is enough: a journal that grows has an engine that could replay it.
    let one_pass = || {
        let mut replayed = Replayed { machine: unstarted(runtime, run)?, length: 0 };
        Ok(catch_up(runtime, run, &mut replayed)?.then_some(replayed))
    };
    one_pass().or_else(|error: Error| if error.kind == ErrorKind::JournalMismatch { Err(error) } else { Ok(None) })
}

fn unstarted(runtime: &Runtime, run: &Run) -> Result<Machine> {
    let machine = Machine::new(runtime.store.first_frozen_job(run.key)?);
    Ok(machine.map_err(|why| rondo_store::Error::Damaged(format!("run {}: {why}", run.id)))?)
}

/// The error for a journal that stops fitting the machine at the event with this number.
fn mismatch(run: &Run, event: u64, why: Mismatch) -> Error {
    Error::new(ErrorKind::JournalMismatch, format!("run {} cannot go on: at event {event}, {why}", run.id))
        .with_hint("the run is unchanged; go on with it under the release that started it")
}

/// Marks a run as failed if `error` says that its record is damaged, or every tick would take it up again.
pub fn mark_if_damaged(runtime: &Runtime, run: &Run, error: &Error) {
    if error.kind != ErrorKind::Damaged {
        return;
    }
    let failure = Failure { hint: error.hint.clone(), ..Failure::new(Code::Io, &error.message) };
    let result = Some(Arc::new(Fault { path: StepPath::default(), failure }).into());
    let summary = Summary { usage: run.usage, result, ..Summary::of(RunStatus::Failed) };
    let batch = Batch {
        run: run.key,
        length: 0,
        entries: &[],
        records: &[],
        taken: &runtime.store.signals(run.key).unwrap_or_default(),
        summary: Some(&summary),
        now: runtime.now(),
    };
    // The caller reports the damage either way.
    let _ = runtime.store.append(&batch);
}

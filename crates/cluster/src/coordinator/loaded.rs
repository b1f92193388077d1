//! One run in the server's memory: its machine, and the launches that it waits for.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rondo_exec::{Request, WorktreeName};
use rondo_machine::{Command, Continuation, Ending, Event, Failure, Launch, Outcome, Reason, Standing};
use rondo_runtime::engine::workers::fetch_branches;
use rondo_runtime::engine::{Account, JournalledMachine, Preparer, Slot};
use rondo_runtime::{Error, Result, Run, RunStatus, Runtime};
use rondo_sandbox::Stop;
use rondo_store::Store;

use super::place::Place;

/// How long a launch goes untaken before its step says what it waits for.
const WORTH_TELLING: Duration = Duration::from_secs(2);

/// A run that has been brought back from its journal.
pub(super) struct LoadedRun {
    pub store: Arc<Store>,
    pub preparer: Preparer,
    pub journal: JournalledMachine,
    /// The launches that the machine waits for.
    pub pending: BTreeMap<u64, Pending>,
}

/// A launch that has not ended.
pub(super) struct Pending {
    pub launch: Launch,
    /// Requested when the machine asks for the launch to stop.
    pub stop: Stop,
    /// Set once somebody has begun it.
    pub taken: Option<Taken>,
    /// The host that has it, its files or its conversation, as of its last offer.
    pub bound_to: Option<String>,
    /// When an activity for it first timed out, if that host has not been heard of since.
    pub silent_since: Option<Instant>,
    /// That has lasted for so long that any worker may take over.
    pub is_overdue: bool,
    wait: Option<WorkerWait>,
}

/// A launch's wait for a worker.
struct WorkerWait {
    needs: String,
    /// Unset once the step says so.
    untold_since: Option<Instant>,
}

/// Who has begun a launch, and what it holds.
#[derive(Default)]
pub(super) struct Taken {
    /// Unset for the server itself.
    pub host: Option<String>,
    /// The worktree that it works in, unless that is a copy.
    pub worktree: Option<WorktreeName>,
    /// The worktree of its run's caller, if it merges into that.
    pub callers_worktree: Option<WorktreeName>,
    /// The provider account that it spends from.
    pub account: Option<Account>,
    /// Its part of the budget, for a worker that asks for the launch again.
    pub share: rondo_machine::Share,
    /// On its folder and its crew's seat.
    pub _locks: Vec<File>,
}

impl Pending {
    /// Notes that its host has been heard of.
    pub fn heard(&mut self) {
        self.silent_since = None;
        self.is_overdue = false;
    }

    /// Notes what it waits for, if anything. A wait for the same as before keeps its age.
    pub fn wait_for(&mut self, needs: Option<String>) {
        if self.wait.as_ref().map(|wait| &wait.needs) != needs.as_ref() {
            self.wait = needs.map(|needs| WorkerWait { needs, untold_since: Some(Instant::now()) });
        }
    }

    /// Whether it goes on in an earlier launch's conversation.
    pub fn continues_conversation(&self) -> bool {
        self.launch.continuation.as_ref().is_some_and(|it| it.conversation.is_some())
    }
}

impl LoadedRun {
    /// Replays a run's journal, and takes up the launches that are under way.
    pub fn load(runtime: &Runtime, store: &Arc<Store>, run: &Run) -> Result<Self> {
        if run.setup.on_workers.is_none() {
            return Err(Error::refused(format!("run {} is not one that workers carry out", run.id)));
        }
        let is_under_way = run.status == RunStatus::InProgress;
        // Workers have gone on with it, so it never gave up its place.
        let slot = if is_under_way { Slot::Held } else { Slot::Unasked };
        let mut this = Self {
            store: store.clone(),
            preparer: Preparer::new(runtime, run)?,
            journal: JournalledMachine::load(runtime, run, slot)?,
            pending: BTreeMap::new(),
        };
        if is_under_way {
            this.commit()?;
        }
        Ok(this)
    }

    /// Whether it has launches, and so must stay in memory.
    pub fn is_at_work(&self) -> bool {
        self.journal.machine.standing() == Standing::Working && self.journal.has_slot()
    }

    /// Settles what a launch is to do, and where it can run.
    pub fn prepare(&self, launch: &Launch) -> Result<(Request, Place), Failure> {
        let request = self.preparer.request(launch)?;
        let place = Place::of(&self.preparer, &self.store, self.journal.machine.job(), &request)?;
        Ok((request, place))
    }

    /// Where a launch can run, or no place in particular if that cannot be told.
    pub fn place_of(&self, launch: &Launch) -> Place {
        self.prepare(launch).map(|(_, place)| place).unwrap_or_default()
    }

    /// The launches that the server carries out itself.
    pub fn launches_on_server(&self) -> Vec<u64> {
        let own = self.pending.iter().filter(|(_, pending)| self.place_of(&pending.launch).is_on_server);
        own.map(|(id, _)| *id).collect()
    }

    /// Journals what each launch waits for, once it has waited for long enough.
    pub fn tell_of_waits(&mut self) -> Result<()> {
        for (&launch, pending) in &mut self.pending {
            if let Some(WorkerWait { needs, untold_since }) = &mut pending.wait
                && untold_since.is_some_and(|since| since.elapsed() > WORTH_TELLING)
            {
                *untold_since = None;
                self.journal.apply(Event::Unplaced { path: pending.launch.path.clone(), launch, needs: needs.clone() });
            }
        }
        self.commit()?;
        Ok(())
    }

    /// Notes that `host` is at work on a launch, which ends its wait.
    pub fn placed(&mut self, id: u64, host: &str) {
        if let Some(pending) = self.pending.get_mut(&id) {
            pending.heard();
            pending.wait = None;
            self.journal.apply(Event::Placed { path: pending.launch.path.clone(), launch: id, host: host.into() });
        }
    }

    /// Writes the new events, and takes on the launches and stops that follow. Gives whether signals are waiting.
    pub fn commit(&mut self) -> Result<bool> {
        let Preparer { runtime, run, loop_folders, .. } = &self.preparer;
        if let Standing::Ended(_) = self.journal.machine.standing() {
            fetch_branches(runtime, run, self.journal.status())?;
        }
        let committed = self.journal.commit()?;
        loop_folders.release(&committed.records);
        // Their locks go only now, so that whoever takes a folder or seat next finds what these spent.
        self.pending.retain(|id, pending| self.journal.machine.awaits(&pending.launch.path, *id));
        let limit = self.journal.machine.job().job.max_active_runs;
        if limit > 0 && committed.status.is_some_and(|status| !status.needs_engine()) {
            self.store.nudge_next_in_line(run, limit)?;
        }
        for command in committed.due {
            match command {
                Command::Launch(launch) if self.journal.machine.awaits(&launch.path, launch.id) => self.add(*launch),
                Command::Tell { launch, mail, .. } => {
                    if let Some(pending) = self.pending.get_mut(&launch) {
                        pending.launch.mail = *mail;
                    }
                }
                Command::Stop { launch } => {
                    if let Some(pending) = self.pending.get(&launch) {
                        pending.stop.request();
                    }
                }
                _ => {}
            }
        }
        Ok(committed.signalled)
    }

    fn add(&mut self, launch: Launch) {
        if self.pending.contains_key(&launch.id) {
            return;
        }
        self.preparer.loop_folders.expect(&launch);
        let pending = Pending {
            taken: self.taken_earlier(&launch),
            launch,
            stop: Stop::default(),
            bound_to: None,
            silent_since: None,
            is_overdue: false,
            wait: None,
        };
        self.pending.insert(pending.launch.id, pending);
    }

    /// What a launch holds that a worker began before the run was loaded. It takes the launch's locks again.
    fn taken_earlier(&self, launch: &Launch) -> Option<Taken> {
        let (host, is_under_way) = self.journal.machine.last_host(&launch.path)?;
        if !is_under_way {
            return None;
        }
        let host = Some(host.to_owned());
        let Ok((request, place)) = self.prepare(launch) else { return Some(Taken { host, ..Taken::default() }) };
        Some(Taken {
            host,
            worktree: place.own_worktree().cloned(),
            callers_worktree: place.callers_worktree().cloned(),
            account: Account::of(&request),
            share: Default::default(),
            _locks: place.try_locks(&self.preparer, &request).ok().flatten().unwrap_or_default(),
        })
    }
}

/// The outcome of a launch that is taken from its host. The machine launches it again under a new number, so that
/// nothing more from the old one counts.
pub(super) fn cut_off() -> Outcome {
    Ending::Again(Continuation { reason: Reason::CutOff, conversation: None }).into()
}

//! Brings a run back from its journal and its step records, without deciding anything again.
//!
//! An event was judged when it happened, so replay only asks whether its step is in a phase that can take it. Numbers
//! that the machine gives out during replay are provisional: an event or a record then says what they really were.

use std::fmt;

use foldhash::HashMap;

use super::state::{Node, Phase};
use crate::{Command, Entry, Event, Machine, StepPath, StepRecord, StepStatus, Wait};

/// A stored run that this machine cannot follow. The machine is left as it was before the call that gave it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// An event for which its step is not ready. `kind` is the event's name in the journal.
    #[error("the journal has the event `{kind}` for {}, which this release of Rondo does not expect there", subject(.step))]
    Event { kind: &'static str, step: StepPath },
    /// The journal leaves a step in another state than its record has.
    #[error(
        "step `{step}` is recorded as {recorded}, but this release of Rondo finds it {replayed} after reading the journal"
    )]
    Record { step: StepPath, recorded: StepState, replayed: StepState },
}

/// Where a step stands, as far as its record and a replay must agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepState {
    NotStarted,
    /// A launch is open.
    Launched,
    /// A question to a person is open.
    Asking,
    /// Under way, with no launch or question of its own.
    UnderWay,
    Ended(StepStatus),
}

impl Machine {
    /// Applies an event from the journal. After the last one, call [`Self::reconcile`].
    pub fn replay(&mut self, entry: &Entry) -> Result<(), Mismatch> {
        self.replaying = true;
        let replayed = self.follow(entry).map(drop);
        self.replaying = false;
        replayed
    }

    /// Replays an event, and gives the steps that it changed, oldest first.
    pub fn replay_with_records(&mut self, entry: &Entry) -> Result<Vec<StepRecord>, Mismatch> {
        self.follow(entry)?;
        Ok(self.take_records())
    }

    /// Checks the replayed state against all of the run's step records, and adopts the numbers that no event holds:
    /// those of the steps, and of open launches and questions. [`Self::outstanding`] then tells what is still to do.
    ///
    /// The records must be those that were committed with the last replayed event.
    pub fn reconcile(&mut self, stored: &[StepRecord]) -> Result<(), Mismatch> {
        // A path whose node was dropped and made again has several records. The node's own is the latest.
        let mut latest: HashMap<&StepPath, &StepRecord> = HashMap::default();
        for record in stored {
            let known = latest.entry(&record.path).or_insert(record);
            if record.serial > known.serial {
                *known = record;
            }
        }
        for record in stored {
            if latest[&record.path].serial == record.serial {
                self.check_record(record)?;
            }
        }
        for (path, node) in self.state.nodes.iter() {
            if !path.is_root() && !latest.contains_key(path) && !self.is_orphaned_hook(path) {
                let replayed = StepState::of_node(node);
                return Err(Mismatch::Record { step: path.clone(), recorded: StepState::NotStarted, replayed });
            }
        }

        for record in stored {
            self.state.next_serial = self.state.next_serial.max(record.serial + 1);
            for launch in &record.launches {
                self.state.last_number = self.state.last_number.max(launch.id);
            }
        }
        for (path, record) in latest {
            let Some(node) = self.state.nodes.get_mut(path) else { continue };
            node.serial = record.serial;
            if let Some(number) = open_question(record).or(open_launch(record)) {
                self.adopt_number(path, number);
            }
        }
        Ok(())
    }

    /// Carries out a recorded event under its recorded number, and gives the commands that followed from it.
    pub(super) fn follow(&mut self, entry: &Entry) -> Result<Vec<Command>, Mismatch> {
        let event = &entry.event;
        if let Some(step) = self.unready_for(event) {
            return Err(Mismatch::Event { kind: event.kind(), step });
        }
        if let (Some(path), Some(number)) = (event.path(), event.number()) {
            self.adopt_number(path, number);
        }
        Ok(self.carry_out(entry))
    }

    /// The step that is in no state to take `event`, if there is one. The job itself is the empty path.
    fn unready_for(&self, event: &Event) -> Option<StepPath> {
        if let Event::Reloaded { job } = event {
            return self.stranded_by(job);
        }
        if self.is_ready_for(event) {
            return None;
        }
        Some(event.path().cloned().unwrap_or_default())
    }

    /// Gives a step's open launch or question its recorded number, and keeps new numbers above it.
    fn adopt_number(&mut self, path: &StepPath, number: u64) {
        self.state.last_number = self.state.last_number.max(number);
        let Some(node) = self.state.nodes.get_mut(path) else { return };
        match &mut node.phase {
            Phase::Asking { question, .. }
            | Phase::AskingHosts { question, .. }
            | Phase::Consulting { question, .. } => *question = number,
            Phase::Launched { id, .. } => {
                *id = number;
                if let Some(launch) = node.launches.last_mut() {
                    launch.id = number;
                }
            }
            _ => {}
        }
    }

    /// Compares the latest record of a path with the node at that path.
    fn check_record(&self, record: &StepRecord) -> Result<(), Mismatch> {
        let recorded = StepState::of_record(record);
        let replayed = match self.state.nodes.get(&record.path) {
            Some(node) => StepState::of_node(node),
            // The machine drops nodes that have ended.
            None if record.status.has_ended() => return Ok(()),
            None => StepState::NotStarted,
        };
        if recorded == replayed || self.is_orphaned_hook(&record.path) {
            return Ok(());
        }
        Err(Mismatch::Record { step: record.path.clone(), recorded, replayed })
    }

    /// Whether `path` is a hook that has ended, and whose activity a reload took out of the job. Where its end and the
    /// reload shared a commit, a store of format 1 may lack the record of that end.
    fn is_orphaned_hook(&self, path: &StepPath) -> bool {
        self.state.orphaned_hooks.contains(path)
    }
}

impl StepState {
    fn of_node(node: &Node) -> Self {
        match &node.phase {
            Phase::Done(result) => Self::Ended(node.status_as_read(result)),
            Phase::Launched { .. } => Self::Launched,
            Phase::Asking { .. } | Phase::AskingHosts { .. } | Phase::Consulting { .. } => Self::Asking,
            _ => Self::UnderWay,
        }
    }

    fn of_record(record: &StepRecord) -> Self {
        if record.status.has_ended() {
            Self::Ended(record.status)
        } else if open_question(record).is_some() {
            Self::Asking
        } else if open_launch(record).is_some() {
            Self::Launched
        } else {
            Self::UnderWay
        }
    }
}

impl fmt::Display for StepState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotStarted => "not started",
            Self::Launched => "launched",
            Self::Asking => "waiting for a person",
            Self::UnderWay => "under way with nothing launched",
            Self::Ended(status) => status.name(),
        })
    }
}

/// The number of the question that a step is recorded as waiting on.
fn open_question(record: &StepRecord) -> Option<u64> {
    match record.wait {
        Some(Wait::Person { question, .. }) => Some(question),
        _ => None,
    }
}

/// The number of a step's launch that has no recorded end.
fn open_launch(record: &StepRecord) -> Option<u64> {
    let last = record.launches.last()?;
    if last.finished_at.is_none() { Some(last.id) } else { None }
}

/// What a message calls the node at `path`.
fn subject(path: &StepPath) -> String {
    if path.is_root() { "the run".into() } else { format!("step `{path}`") }
}

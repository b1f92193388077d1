//! Forks: a new run whose journal begins with a part of another's.
//!
//! A [`Past`] tells where that run can be cut, and gives the events to keep. [`crate::Event::Forked`] follows them, and
//! from there on the fork is a run like any other.

mod changes;
mod cut;
mod past;

use std::collections::BTreeMap;
use std::sync::Arc;

use rondo_spec::frozen::FrozenJob;

pub use self::cut::Cut;
pub use self::past::{ForkPoint, Past, PastLaunch, PastStep};
use super::state::{Phase, Role};
use crate::simulation::ReplayError;
use crate::{Entry, Event, Failure, Machine, SharedBudget, StepPath, StepRecord, StepResult, Usage};

/// What a fork has when it is created.
#[derive(Debug)]
pub struct Inheritance {
    /// The records that go with its journal.
    pub records: Vec<StepRecord>,
    /// What the kept steps cost, and for how long they worked, in the runs that did them.
    pub usage: Usage,
    pub worked_ms: u64,
}

impl Inheritance {
    /// Replays the journal that a fork begins with, which ends with [`Event::Forked`].
    pub fn of(first_job: Arc<FrozenJob>, journal: &[Entry]) -> Result<Self, ReplayError> {
        let mut machine = Machine::new(first_job)?;
        let (mut records, mut usage, mut worked_ms) = (BTreeMap::new(), Usage::default(), 0);
        for entry in journal {
            if let Event::Forked { .. } = entry.event {
                usage += machine.usage();
                worked_ms += machine.worked_ms();
            }
            records.extend(machine.replay_with_records(entry)?.into_iter().map(|record| (record.serial, record)));
        }
        let records: Vec<_> = records.into_values().collect();
        machine.reconcile(&records)?;
        Ok(Self { records, usage, worked_ms })
    }
}

impl Machine {
    /// For how long something has been running. In a fork it counts from the fork.
    pub fn worked_ms(&self) -> u64 {
        self.state.clock.worked_ms.unsigned_abs()
    }

    /// Makes the run a fork's own: nothing is spent yet, and what was launched or asked begins anew.
    pub(crate) fn forked(&mut self, overlap_ms: u64) {
        let paths: Vec<_> = self.state.nodes.iter().map(|(path, _)| path.clone()).collect();
        let worked_ms = std::mem::take(&mut self.state.clock.worked_ms);
        for path in &paths {
            // The clock's idle time has just grown by as much.
            if let Some(node) = self.state.nodes.get_mut(path) {
                node.idle = (node.idle.0 + worked_ms, node.idle.1.map(|idle| idle + worked_ms));
                // Nobody has opened a conversation of the fork's, and no worker has one.
                node.attachment = None;
                node.conversations.values_mut().for_each(|kept| kept.host = None);
            }
        }
        self.state.budget = self.job().job.budget;
        self.state.shared = SharedBudget::default();
        (self.state.excused_calls, self.state.excused_uncounted_calls) = (0, 0);
        let idle = self.state.clock.idle();
        let root = self.node_mut(&StepPath::default());
        (root.usage, root.idle.0) = (Usage::default(), idle);

        for path in &paths {
            self.begin_anew(path);
        }
        self.state.clock.paused_ms = self.state.clock.paused_ms.saturating_add_unsigned(overlap_ms);
    }

    /// Takes back a node's open launch, question or wait, which belonged to the other run.
    fn begin_anew(&mut self, path: &StepPath) {
        let Some(node) = self.state.nodes.get(path) else { return };
        match node.phase {
            Phase::Evaluating(_) if node.attempts == 0 => {}
            Phase::Starting
            | Phase::Evaluating(_)
            | Phase::BackingOff { .. }
            | Phase::Open
            | Phase::Isolating
            | Phase::Closing(_)
            | Phase::Recovering(_)
            | Phase::Done(_) => return,
            _ => {
                if let Phase::Launched { .. } = node.phase {
                    self.set_needs(path, None);
                    self.node_mut(path).launches.pop();
                }
                if self.node(path).stopping {
                    return self.end(path, StepResult::failed(path, Failure::cancelled()));
                }
                self.state.heard.retain(|heard| heard.step != *path);
                let node = self.node_mut(path);
                node.attempts = node.attempts.saturating_sub(1);
                node.messages.clear();
                if !matches!(node.role, Role::Chore(_)) {
                    (node.input, node.follow_up) = (None, None);
                }
                self.restart(path);
            }
        }
        let (now, idle) = (self.state.clock.now, self.state.clock.idle());
        let node = self.node_mut(path);
        (node.started_at, node.idle.0) = (now, idle);
    }
}

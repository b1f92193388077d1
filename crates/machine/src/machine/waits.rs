//! Steps that wait without a process: for time to pass, for an event from outside, or for a child run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::state::{Load, Node, Phase, Role, earliest};
use crate::{Awaited, Code, Continuation, Failure, Machine, Millis, Payload, Reason, StepPath, StepResult, Wait};

/// The events that have come from outside.
#[derive(Debug, Default)]
pub(crate) struct Inbox {
    /// Those that no step has taken yet, by key, oldest first.
    unread: BTreeMap<String, VecDeque<Payload>>,
    /// The key and id of all of them.
    seen: BTreeSet<(String, String)>,
}

impl Inbox {
    pub fn has_seen(&self, key: &str, id: &str) -> bool {
        self.seen.contains(&(key.into(), id.into()))
    }
}

impl Machine {
    /// Begins a wait, unless its event has come already.
    pub(crate) fn wait(&mut self, path: &StepPath, awaited: &Awaited) {
        if let Some(fault) = self.barred(path) {
            return self.conclude(path, fault.into());
        }
        if let Awaited::Event { key } = awaited
            && let Some(output) = self.state.inbox.unread.get_mut(key).and_then(VecDeque::pop_front)
        {
            return self.conclude(path, StepResult::Completed(output));
        }
        self.enter(path, Phase::Waiting { awaited: Box::new(awaited.clone()), since: self.state.clock.now });
    }

    /// Gives an event to the step that began first among those that wait for its key, or keeps it for the next to wait.
    pub(crate) fn signalled(&mut self, key: &str, id: &str, output: &Payload) {
        self.state.inbox.seen.insert((key.into(), id.into()));
        let waiting = self.awaiting(|awaited| matches!(awaited, Awaited::Event { key: wanted } if wanted == key));
        let in_time = waiting.filter(|(_, node)| !self.state.clock.has_passed(node.deadline));
        match in_time.min_by_key(|(_, node)| node.serial).map(|(path, _)| path.clone()) {
            Some(path) => {
                self.leave_wait(&path);
                self.conclude(&path, StepResult::Completed(output.clone()));
            }
            None => self.state.inbox.unread.entry(key.into()).or_default().push_back(output.clone()),
        }
    }

    /// The steps that wait for the child run with this id.
    pub(crate) fn awaiting_child(&self, id: &str) -> Vec<StepPath> {
        let waiting = self.awaiting(|awaited| matches!(awaited, Awaited::Child { run, .. } if run == id));
        waiting.map(|(path, _)| path.clone()).collect()
    }

    fn awaiting(&self, is_meant: impl Fn(&Awaited) -> bool) -> impl Iterator<Item = (&StepPath, &Node)> {
        self.state
            .nodes
            .iter()
            .filter(move |(_, node)| matches!(&node.phase, Phase::Waiting { awaited, .. } if is_meant(awaited)))
    }

    /// Ends a wait whose time has come, or whose child has moved on.
    pub(crate) fn end_wait(&mut self, path: &StepPath) {
        let Phase::Waiting { awaited, since } = self.node(path).phase.clone() else { return };
        let limit = self.limit_of(self.node(path));
        self.leave_wait(path);
        let failure = match *awaited {
            Awaited::Child { memo, .. } => {
                return self.launch(path, Some(Continuation { reason: Reason::Woken, conversation: Some(memo) }));
            }
            Awaited::Time { ms, output } if limit.is_none_or(|limit| limit >= since.saturating_add_unsigned(ms)) => {
                return self.conclude(path, StepResult::Completed(output));
            }
            Awaited::Time { .. } => "timed out during its sleep".to_owned(),
            Awaited::Event { key } => format!("no event `{key}` came in time"),
        };
        self.conclude(path, StepResult::failed(path, Failure::new(Code::Timeout, failure)));
    }

    /// Takes a node out of its wait. That gives the steps around it their time back, which must be before their
    /// deadlines are looked at.
    pub(crate) fn leave_wait(&mut self, path: &StepPath) {
        self.enter(path, Phase::Starting);
    }

    /// Holds the timeouts of the steps around a node for as long as it waits. Its own goes on, as the wait's limit.
    pub(crate) fn hold_outer_timeouts(&mut self, path: &StepPath) {
        let node = self.node(path);
        let pauses = matches!(node.phase.load(), Some(Load::Asking))
            && (self.job().job.questions_pause_timeouts || matches!(node.phase, Phase::Waiting { .. }));
        if pauses == node.pauses_outer {
            return;
        }
        self.state.note_parked(&node.parent.clone().unwrap_or_default(), pauses);
        let outer = if pauses { None } else { self.outer_deadline(path) };
        let node = self.node_mut(path);
        (node.pauses_outer, node.deadline) = (pauses, earliest(node.own_deadline, outer));
    }

    /// A node's wait, as its record shows it.
    pub(crate) fn describe_wait(&self, node: &Node, awaited: &Awaited, since: Millis) -> Wait {
        let limit = self.limit_of(node);
        match awaited.clone() {
            Awaited::Time { ms, .. } => {
                Wait::Time { until: since.saturating_add_unsigned(ms).min(limit.unwrap_or(Millis::MAX)) }
            }
            Awaited::Event { key } => Wait::Event { key, until: limit },
            Awaited::Child { run, needs_person, wakes_at, .. } => Wait::Child { run, needs_person, wakes_at },
        }
    }

    fn limit_of(&self, node: &Node) -> Option<Millis> {
        node.deadline.map(|deadline| self.state.clock.wall(deadline))
    }

    /// Takes a child's later result. What failed may have done so over the earlier one, so it is judged afresh.
    pub(crate) fn revise(&mut self, run: &str, output: &Payload) {
        self.state.revised.push((run.into(), output.clone()));
        let failed = self.state.nodes.iter().filter(|(_, node)| node.role == Role::Step && node.fault().is_some());
        for path in failed.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let node = self.node_mut(&path);
            (node.input, node.admitted) = (None, false);
        }
    }
}

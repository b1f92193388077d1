//! Steps that wait without a process: for time to pass, for an event from outside, or for a child run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rondo_spec::expr::Subject;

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

/// What a step can be woken by.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Event(String),
    Child(String),
}

/// The steps that wait for each event and child, oldest first, so that waking one never looks over the run.
#[derive(Debug, Default)]
pub(crate) struct Waiters(BTreeMap<Cause, BTreeMap<u64, StepPath>>);

impl Waiters {
    /// Takes note of a node's move from one phase to another.
    pub fn note(&mut self, serial: u64, path: &StepPath, left: &Phase, entered: &Phase) {
        if let Some(cause) = cause_of(left)
            && let Some(waiting) = self.0.get_mut(&cause)
        {
            waiting.remove(&serial);
            if waiting.is_empty() {
                self.0.remove(&cause);
            }
        }
        if let Some(cause) = cause_of(entered) {
            self.0.entry(cause).or_default().insert(serial, path.clone());
        }
    }
}

fn cause_of(phase: &Phase) -> Option<Cause> {
    let Phase::Waiting { awaited, .. } = phase else { return None };
    match &**awaited {
        Awaited::Event { key } | Awaited::News { key, .. } => Some(Cause::Event(key.clone())),
        Awaited::Child { run, .. } => Some(Cause::Child(run.clone())),
        Awaited::Time { .. } => None,
    }
}

impl Machine {
    /// Begins a wait, unless its event has come already.
    pub(crate) fn wait(&mut self, path: &StepPath, awaited: &Awaited) {
        if let Some(fault) = self.barred(path) {
            return self.conclude(path, fault.into());
        }
        if let Awaited::Event { key } | Awaited::News { key, .. } = awaited
            && let Some(output) = self.state.inbox.unread.get_mut(key).and_then(VecDeque::pop_front)
        {
            return self.take_event(path, awaited, output);
        }
        self.enter(path, Phase::Waiting { awaited: Box::new(awaited.clone()), since: self.state.clock.now });
    }

    /// Gives an event to the step that began first among those that wait for its key, or keeps it for the next to wait.
    pub(crate) fn signalled(&mut self, key: &str, id: &str, output: &Payload) {
        self.state.inbox.seen.insert((key.into(), id.into()));
        let in_time =
            self.awaiting(Cause::Event(key.into())).find(|(_, node)| !self.state.clock.has_passed(node.deadline));
        match in_time.map(|(path, node)| (path.clone(), node.phase.clone())) {
            Some((path, Phase::Waiting { awaited, .. })) => {
                self.leave_wait(&path);
                self.take_event(&path, &awaited, output.clone());
            }
            _ => self.state.inbox.unread.entry(key.into()).or_default().push_back(output.clone()),
        }
    }

    /// Completes a step with the event that it waited for. News only has it look again, so no event can stand in for
    /// what it would find.
    fn take_event(&mut self, path: &StepPath, awaited: &Awaited, output: Payload) {
        match awaited {
            Awaited::News { memo, .. } => self.launch_woken(path, memo.clone()),
            _ => self.conclude(path, StepResult::Completed(output)),
        }
    }

    fn launch_woken(&mut self, path: &StepPath, memo: Payload) {
        self.launch(path, Some(Continuation { reason: Reason::Woken, conversation: Some(memo) }));
    }

    /// The steps that wait for the child run with this id.
    pub(crate) fn awaiting_child(&self, id: &str) -> Vec<StepPath> {
        self.awaiting(Cause::Child(id.into())).map(|(path, _)| path.clone()).collect()
    }

    fn awaiting(&self, cause: Cause) -> impl Iterator<Item = (&StepPath, &Node)> {
        let paths = self.state.waiters.0.get(&cause).into_iter().flat_map(BTreeMap::values);
        paths.filter_map(|path| Some((path, self.state.nodes.get(path)?)))
    }

    /// Ends a wait whose time has come, or whose child has moved on.
    pub(crate) fn end_wait(&mut self, path: &StepPath) {
        let Phase::Waiting { awaited, since } = self.node(path).phase.clone() else { return };
        let limit = self.limit_of(self.node(path));
        self.leave_wait(path);
        let failure = match *awaited {
            Awaited::Child { memo, .. } => return self.launch_woken(path, memo),
            Awaited::News { about, .. } if limit.is_some_and(|limit| limit <= self.state.clock.now) => {
                format!("timed out waiting for {about}")
            }
            Awaited::News { memo, .. } => return self.launch_woken(path, memo),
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
            Awaited::Event { key } => Wait::Event { key, until: limit, about: None, wakes_at: None },
            Awaited::News { key, about, again_in_ms, .. } => Wait::Event {
                key,
                until: limit,
                about: Some(about),
                wakes_at: again_in_ms.map(|ms| since.saturating_add_unsigned(ms)),
            },
            Awaited::Child { run, needs_person, wakes_at, .. } => Wait::Child { run, needs_person, wakes_at },
        }
    }

    fn limit_of(&self, node: &Node) -> Option<Millis> {
        node.deadline.map(|deadline| self.state.clock.wall(deadline))
    }

    /// Takes a child's later result. What failed or was skipped may have been so over the earlier one, so it is judged
    /// afresh.
    pub(crate) fn revise(&mut self, run: &str, output: &Payload) {
        self.state.revised.push((run.into(), output.clone()));
        let failed = self.state.nodes.iter().filter(|(_, node)| node.role == Role::Step && node.fault().is_some());
        for path in failed.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let node = self.node_mut(&path);
            (node.input, node.admitted) = (None, false);
        }
        let skipped = self.state.nodes.iter().filter(|(_, node)| node.result() == Some(&StepResult::Skipped));
        for block in skipped.filter_map(|(_, node)| node.parent.clone()).collect::<Vec<_>>() {
            self.node_mut(&block).reconsiders = true;
        }
    }

    /// Takes a sequence back to its skipped steps, if a child's result has changed. Those that ran are found finished.
    /// It is called between two of its steps, so that none is under way.
    pub(crate) fn rewind(&mut self, block: &StepPath) {
        if !self.node(block).reconsiders {
            return;
        }
        let node = self.node_mut(block);
        node.reconsiders = false;
        let Some(cursor) = node.progress.cursor_mut() else { return };
        *cursor = 0;
        for path in self.state.nodes.inside(block) {
            let node = self.node(&path);
            let is_skipped = node.parent.as_ref() == Some(block) && node.result() == Some(&StepResult::Skipped);
            if is_skipped && !self.reads_later_step(block, &path) {
                self.node_mut(&path).stale = true;
            }
        }
        if block.is_root() {
            self.reschedule();
        }
    }

    /// Whether a step's `when` reads a step that has run after it. In a loop it meant that of the previous pass, which
    /// is gone.
    fn reads_later_step(&self, block: &StepPath, path: &StepPath) -> bool {
        let (node, step) = (self.node(path), self.step_of(path));
        let Some(when) = step.as_ref().and_then(|step| step.when.as_ref()) else { return false };
        when.reads().iter().any(|read| match &read.subject {
            Subject::Step { id, .. } => {
                self.state.nodes.get(&block.child(node.index, id)).is_some_and(|other| other.serial >= node.serial)
            }
            _ => false,
        })
    }
}

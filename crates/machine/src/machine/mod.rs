//! The entry point: events in, commands and step records out.

mod admission;
mod attaching;
mod blocks;
mod budget;
mod call;
mod checks;
mod conversations;
mod describe;
mod evaluate;
mod folders;
mod fork;
mod isolation;
mod lanes;
mod lifecycle;
mod nodes;
mod program;
mod reload;
mod replay;
mod state;
mod steering;
mod waits;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;
use rondo_spec::activity::Activity;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Budget, Step};

pub use self::evaluate::{Evaluator, Support};
pub use self::fork::{Cut, ForkPoint, Inheritance, Past, PastLaunch, PastStep};
use self::program::Program;
pub use self::program::Unresolved;
pub use self::reload::{ReloadConflict, ReloadPlan};
pub use self::replay::{Mismatch, StepState};
use self::state::{Load, Node, Phase, Role, State};
use crate::{Command, Continuation, Entry, Event, Pause, Reason, Standing, StepPath, StepRecord, Usage, Wait};

/// An event that does not fit the run's state. It came too late to matter, and is dropped.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("an event for `{0}` does not fit the state of the run")]
pub struct Unexpected(pub StepPath);

/// The rules of one run: it takes events, and gives commands and step records.
#[derive(Debug)]
pub struct Machine {
    pub(crate) program: Program,
    pub(crate) state: State,
    pub(crate) commands: Vec<Command>,
    /// Nodes to look at before `apply` returns. A queue, so that long chains of instant steps use no stack.
    pub(crate) agenda: VecDeque<StepPath>,
    changed: HashSet<StepPath>,
    /// Records of changed nodes that have since been dropped.
    retired: Vec<StepRecord>,
    /// While set, no commands are given and no changes are noted.
    pub(crate) replaying: bool,
}

impl Machine {
    /// A machine for a run of `job` that has not started.
    pub fn new(job: Arc<FrozenJob>) -> Result<Self, Unresolved> {
        Ok(Self {
            state: State { budget: job.job.budget, ..State::default() },
            program: Program::new(job)?,
            commands: Vec::new(),
            agenda: VecDeque::new(),
            changed: HashSet::default(),
            retired: Vec::new(),
            replaying: false,
        })
    }

    /// Judges a new event and carries it out. A refused one changes nothing, and must not be journalled.
    pub fn apply(&mut self, entry: &Entry) -> Result<Vec<Command>, Unexpected> {
        if !self.is_ready_for(&entry.event) || !self.allows(entry) {
            return Err(Unexpected(entry.event.path().cloned().unwrap_or_default()));
        }
        Ok(self.carry_out(entry))
    }

    /// The commands that have been given and not answered. A `Tell` or `Stop` comes after its `Launch`.
    pub fn outstanding(&self) -> Vec<Command> {
        let mut commands = Vec::new();
        for (path, node) in self.state.nodes.iter() {
            commands.extend(self.command_for(path));
            if node.attachment.is_some() || self.messages_for(path).next().is_some() {
                commands.extend(self.tell_command(path));
            }
            if let (Phase::Launched { id, .. }, true) = (&node.phase, node.stopping) {
                commands.push(Command::Stop { launch: *id });
            }
        }
        commands
    }

    /// Whether this launch has yet to end.
    pub fn awaits(&self, path: &StepPath, launch: u64) -> bool {
        matches!(self.state.nodes.get(path).map(|node| &node.phase), Some(Phase::Launched { id, .. }) if *id == launch)
    }

    /// Where the run as a whole stands.
    pub fn standing(&self) -> Standing {
        match self.state.nodes.get(&StepPath::default()).map(Node::result) {
            None => Standing::NotStarted,
            Some(Some(result)) => Standing::Ended(result.clone()),
            Some(None) if self.state.has(Load::Busy) || self.state.has(Load::Attached) => Standing::Working,
            Some(None) => Standing::Waiting,
        }
    }

    /// Whether a cancellation is waiting for launches to end.
    pub fn is_stopping(&self) -> bool {
        self.state.nodes.get(&StepPath::default()).is_some_and(|root| root.stopping && root.result().is_none())
    }

    /// What each waiting step waits for.
    pub fn waits(&self) -> impl Iterator<Item = (&StepPath, Wait)> {
        self.state.nodes.iter().filter_map(|(path, node)| Some((path, self.wait_of(node)?)))
    }

    /// The job as of the latest reload.
    pub fn job(&self) -> &Arc<FrozenJob> {
        &self.program.frozen
    }

    /// What the run has spent, with its child runs.
    pub fn usage(&self) -> Usage {
        let mut usage = self.state.shared.below;
        usage += self.state.nodes.get(&StepPath::default()).map(|root| root.usage).unwrap_or_default();
        usage
    }

    /// For how much of the run's time so far nothing was at work.
    pub fn idle_ms(&self) -> u64 {
        self.state.nodes.get(&StepPath::default()).map_or(0, |root| self.idle_ms_of(root))
    }

    fn idle_ms_of(&self, node: &Node) -> u64 {
        let (before, after) = node.idle;
        (after.unwrap_or(self.state.clock.idle()) - before).unsigned_abs()
    }

    /// The limits that are in force.
    pub fn budget(&self) -> Budget {
        self.state.budget
    }

    /// The steps that changed since this was last called, oldest first.
    pub fn take_records(&mut self) -> Vec<StepRecord> {
        let changed = std::mem::take(&mut self.changed);
        let mut records = std::mem::take(&mut self.retired);
        records.extend(changed.iter().filter_map(|path| self.record_of(path)));
        records.sort_by_key(|record| record.serial);
        records
    }

    /// Moves the run on by an event that has been accepted, and gives the commands that follow from it.
    pub(crate) fn carry_out(&mut self, entry: &Entry) -> Vec<Command> {
        let absent_ms = match entry.event {
            Event::Recovered | Event::Forked { .. } => u64::MAX,
            Event::Suspended { ms } => ms,
            _ => 0,
        };
        self.state.tick(entry.at, absent_ms);
        self.route(&entry.event);
        while let Some(path) = self.agenda.pop_front() {
            self.attend(&path);
        }
        std::mem::take(&mut self.commands)
    }

    /// Hands an event to the rule that deals with it.
    fn route(&mut self, event: &Event) {
        let root = StepPath::default();
        match event {
            Event::Started { input } => {
                self.state.input = Some(input.clone());
                self.spawn(root, None, None, Role::Job);
            }
            Event::Evaluated { path, value } => self.evaluated(path, value),
            Event::Unplaced { path, needs, .. } => self.set_needs(path, Some(needs.clone())),
            Event::Placed { path, host, .. } => {
                self.set_needs(path, None);
                self.note_launch(path, |launch| launch.host = Some(host.clone()));
            }
            Event::Dispatched { path, facts, .. } => {
                self.note_launch(path, |launch| launch.facts = Some(facts.clone()))
            }
            Event::Deferred { path, until, said, .. } => {
                self.deferred(path, Pause { said: said.clone(), ..Pause::until(*until) })
            }
            Event::Finished { path, outcome, .. } => self.finished(path, outcome),
            Event::Woke { path } => self.woke(path),
            Event::Decided { path, ending, .. } => self.decided(path, ending),
            Event::Outdated { path, edit, .. } => {
                self.leave_wait(path);
                let edited = edit.clone().map(|edit| Continuation { reason: Reason::Edited, conversation: Some(edit) });
                self.launch(path, edited);
            }
            Event::Steered { path, message, .. } => self.queue_message(path, message.clone()),
            Event::Delivered { path, id } => self.note_delivered(path, id),
            Event::Attached { path, attachment } => self.set_attachment(path, Some(attachment.clone())),
            Event::Detached { path, .. } => self.set_attachment(path, None),
            Event::StartedEarly { path } => self.start_early(path),
            Event::Signalled { key, id, output } => self.signalled(key, id, output),
            Event::ChildMoved { run } => self.awaiting_child(run).iter().for_each(|path| self.end_wait(path)),
            Event::Revised { run, output } => self.revise(run, output),
            Event::CancelRequested => self.stop(&root),
            Event::Recovered | Event::Suspended { .. } => {}
            Event::Resumed => self.restart(&root),
            Event::Reloaded { job } => self.reload(job),
            Event::Forked { overlap_ms, .. } => self.forked(*overlap_ms),
            Event::BudgetSet { budget, accepts_by_limit } => self.set_budget(*budget, *accepts_by_limit),
            Event::PausesLifted => self.lift_pauses(),
            Event::Shared(shared) => self.share(*shared),
        }
    }

    /// The node at `path`. Every path that the machine passes around names a live node.
    pub(crate) fn node(&self, path: &StepPath) -> &Node {
        self.state.nodes.get(path).expect("the path names a live node")
    }

    /// The node at `path`, which is noted as changed so that it gets a new record.
    pub(crate) fn node_mut(&mut self, path: &StepPath) -> &mut Node {
        if !self.replaying {
            self.changed.insert(path.clone());
        }
        self.state.nodes.get_mut(path).expect("the path names a live node")
    }

    /// Moves a node to `phase`, and gives the command that the phase waits on.
    pub(crate) fn enter(&mut self, path: &StepPath, phase: Phase) {
        let entered = phase.load();
        let serial = self.node(path).serial;
        let before = std::mem::replace(&mut self.node_mut(path).phase, phase);
        if let Some(node) = self.state.nodes.get(path) {
            self.state.waiters.note(serial, path, &before, &node.phase);
        }
        let left = before.load();
        if let Some(load) = entered {
            self.state.loads[load as usize] += 1;
        }
        if let Some(load) = left {
            self.state.loads[load as usize] -= 1;
        }
        let [was_parked, is_parked] = [left, entered].map(|load| matches!(load, Some(Load::Parked | Load::Attached)));
        if was_parked != is_parked {
            self.state.note_parked(path, is_parked);
        }
        if [left, entered].iter().any(|load| matches!(load, Some(Load::Asking))) {
            self.hold_outer_timeouts(path);
        }
        if !self.replaying {
            self.commands.extend(self.command_for(path));
        }
    }

    /// Forgets nodes that have ended.
    pub(crate) fn retire(&mut self, paths: impl IntoIterator<Item = StepPath> + Clone) {
        for path in paths.clone() {
            self.keep_record(&path);
        }
        for path in paths {
            self.state.nodes.remove(&path);
        }
    }

    /// Makes the record of a changed node now, because that will not be possible when the records are taken.
    pub(crate) fn keep_record(&mut self, path: &StepPath) {
        if self.changed.remove(path) {
            self.retired.extend(self.record_of(path));
        }
    }

    /// The definition of the step at `path`; `None` for the job, a hook or a part.
    pub(crate) fn step_of(&self, path: &StepPath) -> Option<Arc<Step>> {
        if self.node(path).role != Role::Step {
            return None;
        }
        self.program.step(path.name()).cloned()
    }

    /// The activity that the step or hook at `path` runs.
    pub(crate) fn activity_of(&self, path: &StepPath) -> Option<Arc<Activity>> {
        match &self.node(path).role {
            Role::Step => self.program.activity_of(self.program.step(path.name())?),
            Role::Hook { activity, .. } => self.job().activities.get(activity).cloned(),
            Role::Job | Role::Worktree | Role::Chore(_) | Role::Part(_) => None,
        }
    }
}

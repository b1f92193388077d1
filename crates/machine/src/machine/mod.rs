//! The entry point: events in, commands and step records out.

mod attaching;
mod blocks;
mod budget;
mod call;
mod checks;
mod conversations;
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

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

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
use crate::{
    Command, Continuation, Entry, Event, Fault, Pause, Reason, Standing, StepKind, StepPath, StepRecord, StepResult,
    StepStatus, Usage, Wait,
};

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
    changed: BTreeSet<StepPath>,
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
            changed: BTreeSet::new(),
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

    /// Whether the event's step is in a phase that can take it. This is asked of new and replayed events alike.
    pub(crate) fn is_ready_for(&self, event: &Event) -> bool {
        let root = StepPath::default();
        let node = self.state.nodes.get(event.path().unwrap_or(&root));
        let phase = node.map(|node| &node.phase);
        match event {
            Event::Started { .. } => node.is_none(),
            Event::Evaluated { value, .. } => matches!(phase, Some(Phase::Evaluating(query)) if query.takes(value)),
            Event::Unplaced { .. }
            | Event::Placed { .. }
            | Event::Dispatched { .. }
            | Event::Deferred { .. }
            | Event::Finished { .. } => matches!(phase, Some(Phase::Launched { .. })),
            Event::Woke { .. } => {
                matches!(
                    phase,
                    Some(
                        Phase::BackingOff { .. } | Phase::Parked { .. } | Phase::Asking { .. } | Phase::Waiting { .. }
                    )
                )
            }
            Event::Decided { .. } => {
                matches!(phase, Some(Phase::Asking { .. } | Phase::AskingHosts { .. } | Phase::Consulting { .. }))
            }
            Event::Steered { path, .. } => self.is_agent_under_way(path) || self.returning_agent(path).is_some(),
            Event::Attached { path, .. } => self.is_agent_under_way(path),
            Event::Delivered { path, id } => self.has_queued(path, id),
            Event::Detached { id, .. } => node.and_then(|it| it.attachment.as_ref()).is_some_and(|it| it.id == *id),
            Event::StartedEarly { path } => self.may_start_early(path),
            Event::Outdated { .. } => matches!(phase, Some(Phase::Asking { .. })),
            Event::ChildMoved { run } => !self.awaiting_child(run).is_empty(),
            Event::Signalled { .. } | Event::Revised { .. } => true,
            Event::CancelRequested | Event::Recovered | Event::Suspended { .. } => {
                node.is_some_and(|root| root.result().is_none())
            }
            Event::Forked { .. } => node.is_some_and(|root| root.result().is_none()),
            Event::Resumed => node.and_then(Node::fault).is_some(),
            Event::Reloaded { .. } | Event::BudgetSet { .. } | Event::PausesLifted | Event::Shared(_) => true,
        }
    }

    /// Whether the rules allow a new event that its step is ready for. Replay never asks, so these rules may change.
    fn allows(&self, entry: &Entry) -> bool {
        match &entry.event {
            Event::Unplaced { path, launch, .. }
            | Event::Placed { path, launch, .. }
            | Event::Dispatched { path, launch, .. }
            | Event::Deferred { path, launch, .. }
            | Event::Finished { path, launch, .. } => self.awaits(path, *launch),
            Event::Woke { path } => matches!(self.command_for(path), Some(Command::Wake { at, .. }) if at <= entry.at),
            Event::Decided { path, question: asked, .. } | Event::Outdated { path, question: asked, .. } => {
                matches!(self.wait_of(self.node(path)), Some(Wait::Person { question, .. }) if question == *asked)
            }
            Event::Reloaded { job } => self.plan_reload(job).is_ok(),
            // Only the journal that a fork is created with has these.
            Event::Forked { .. } | Event::StartedEarly { .. } => false,
            Event::Attached { path, .. } => self.node(path).attachment.is_none(),
            Event::Steered { path, attempt, message } => self.takes_message(path, *attempt, message),
            Event::Shared(shared) => *shared != self.state.shared,
            Event::Signalled { key, id, .. } => !self.state.inbox.has_seen(key, id),
            Event::Revised { run, .. } => self.state.revised.iter().all(|(known, _)| known != run),
            Event::Started { .. }
            | Event::Delivered { .. }
            | Event::Detached { .. }
            | Event::ChildMoved { .. }
            | Event::Suspended { .. }
            | Event::Evaluated { .. }
            | Event::CancelRequested
            | Event::Recovered
            | Event::Resumed
            | Event::PausesLifted
            | Event::BudgetSet { .. } => true,
        }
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

    /// The command whose answer the node waits for.
    fn command_for(&self, path: &StepPath) -> Option<Command> {
        let node = self.node(path);
        match &node.phase {
            Phase::Evaluating(_) => Some(Command::Evaluate(path.clone())),
            Phase::Launched { id, continuation } => {
                Some(Command::Launch(Box::new(self.describe_launch(path, *id, continuation.clone()))))
            }
            _ => match self.wait_of(node)? {
                Wait::Event { until, wakes_at, .. } => {
                    Some(Command::Wake { path: path.clone(), at: until.into_iter().chain(wakes_at).min()? })
                }
                Wait::Person { until: Some(at), .. }
                | Wait::Time { until: at }
                | Wait::Child { wakes_at: Some(at), .. }
                | Wait::Quota { until: at, .. }
                | Wait::Retry { until: at } => Some(Command::Wake { path: path.clone(), at }),
                Wait::Person { until: None, .. }
                | Wait::Child { wakes_at: None, .. }
                | Wait::Budget(_)
                | Wait::Attached { .. }
                | Wait::Worker(_) => None,
            },
        }
    }

    /// What the node waits for, as its record shows it.
    fn wait_of(&self, node: &Node) -> Option<Wait> {
        Some(match &node.phase {
            Phase::Asking { question, files } => Wait::Person {
                question: *question,
                files: files.clone(),
                until: node.deadline.map(|deadline| self.state.clock.wall(deadline)),
                hosts: Vec::new(),
                asked: None,
            },
            Phase::AskingHosts { question, hosts, .. } => {
                Wait::Person { question: *question, files: None, until: None, hosts: hosts.clone(), asked: None }
            }
            Phase::Consulting { question, asked, .. } => Wait::Person {
                question: *question,
                files: None,
                until: None,
                hosts: Vec::new(),
                asked: Some(asked.clone()),
            },
            Phase::Parked { pause: Some(pause), .. } => Wait::Quota {
                until: pause.until,
                said: pause.said.clone(),
                is_overload: pause.scope == crate::PauseScope::Launch,
            },
            Phase::Parked { pause: None, .. } => Wait::Budget(self.overspent().unwrap_or_default()),
            Phase::Waiting { awaited, since } => self.describe_wait(node, awaited, *since),
            Phase::BackingOff { until } => Wait::Retry { until: *until },
            Phase::Launched { .. } => match &node.launches.last()?.needs {
                Some(needs) => Wait::Worker(needs.clone()),
                None => Wait::Attached { by: node.attachment.as_ref()?.by.clone() },
            },
            _ => return None,
        })
    }

    /// The node as readers see it. The job itself has no record.
    fn record_of(&self, path: &StepPath) -> Option<StepRecord> {
        let node = self.node(path);
        let activity = self.activity_of(path);
        let kind = match &node.role {
            Role::Job => return None,
            Role::Step => StepKind::of_step(self.job(), self.program.step(path.name())?),
            Role::Hook { .. } => StepKind::of_activity(activity.as_ref()?),
            Role::Worktree => StepKind::Worktree,
            Role::Chore(chore) => chore.kind(),
            Role::Part(_) => StepKind::Turn,
        };
        let status = match &node.phase {
            Phase::Done(result) => node.status_as_read(result),
            Phase::Asking { .. }
            | Phase::AskingHosts { .. }
            | Phase::Consulting { .. }
            | Phase::Parked { .. }
            | Phase::Waiting { .. } => StepStatus::Waiting,
            _ => StepStatus::InProgress,
        };
        let part = match &node.role {
            Role::Part(part) => Some(part.kind()),
            _ => None,
        };
        let error = match node.result() {
            Some(StepResult::Completed(_)) => {
                node.check_failure().map(|failure| Arc::new(Fault { path: path.clone(), failure }))
            }
            other => other.and_then(StepResult::fault).cloned(),
        };
        Some(StepRecord {
            serial: node.serial,
            path: path.clone(),
            kind,
            part,
            activity_id: activity.map(|activity| activity.id.clone()),
            status,
            attempts: node.attempts,
            input: node.input.clone(),
            output: node.result().and_then(StepResult::output).cloned(),
            error,
            usage: node.usage,
            started_at: node.started_at,
            finished_at: node.finished_at,
            idle_ms: self.idle_ms_of(node),
            launches: node.launches.clone(),
            messages: node.messages.clone(),
            wait: self.wait_of(node),
            tally: node.progress.tally(),
        })
    }
}

//! Everything that the machine remembers about a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rondo_spec::config::HostName;
use rondo_spec::job::Budget;

use super::blocks::Progress;
use super::conversations::KeptConversation;
use super::isolation::{Isolation, ReadChanges};
use super::lanes::Lanes;
use super::nodes::Nodes;
use super::waits::{Inbox, Waiters};
use crate::{
    AgentQuestion, Attachment, Awaited, CheckEvidence, CheckPlace, Chore, Continuation, Evidence, Failure, Fault,
    Heard, KeptChecks, KeptRejections, LaunchRecord, MessageRecord, Millis, Part, Pause, Payload, Reason, SharedBudget,
    StepPath, StepResult, StepStatus, Usage, Worktree,
};

#[derive(Debug, Default)]
pub(crate) struct State {
    /// The live nodes. A block that completes drops those inside it, so this does not grow with finished work.
    pub nodes: Nodes,
    pub input: Option<Payload>,
    pub budget: Budget,
    pub shared: SharedBudget,
    /// Calls of unknown cost that the user accepted by setting a new budget.
    pub excused_calls: u32,
    /// The same for calls of unknown tokens.
    pub excused_uncounted_calls: u32,
    pub next_serial: u64,
    /// The highest number that a launch or question has had.
    pub last_number: u64,
    /// Hooks that had ended when a reload took their activity out of the job, and have not started again since.
    pub orphaned_hooks: BTreeSet<StepPath>,
    pub inbox: Inbox,
    pub waiters: Waiters,
    pub lanes: Lanes,
    /// The later results of child runs, by run id, oldest first.
    pub revised: Vec<(String, Payload)>,
    /// Whether the commit that the work starts from has failed the check.
    pub is_base_red: bool,
    /// The messages that have reached the agents of steps, oldest first.
    pub heard: Vec<Heard>,
    pub clock: Clock,
    /// How many nodes are in a phase of each [`Load`].
    pub loads: [u32; 4],
}

/// The run's time, as its events tell it.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    /// The time of the latest event.
    pub now: Millis,
    /// Time for which the run had no engine, no budget or no quota. Timeouts do not count it.
    pub paused_ms: i64,
    /// Time for which something was running. The duration budget counts it.
    pub worked_ms: i64,
}

/// A time on the clock that timeouts use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunTime(pub i64);

/// One instance of a step, hook or part, or the job itself.
#[derive(Debug)]
pub(crate) struct Node {
    pub serial: u64,
    pub parent: Option<StepPath>,
    /// Its item, pass or round in its parent.
    pub index: Option<u32>,
    pub role: Role,
    pub phase: Phase,
    pub progress: Progress,
    pub input: Option<Payload>,
    /// Its `when` held.
    pub admitted: bool,
    pub attempts: u32,
    pub spent: Spent,
    /// The earliest of its own timeout and those around it.
    pub deadline: Option<RunTime>,
    /// Its own timeout alone.
    pub own_deadline: Option<RunTime>,
    /// It is in a wait that counts against no timeout of the steps around it.
    pub pauses_outer: bool,
    /// What its agent is told as it goes on in an earlier conversation.
    pub follow_up: Option<String>,
    /// What people have told its agent, oldest first. A loop holds what came between its agent's passes.
    pub messages: Vec<MessageRecord>,
    /// The person who has its agent's conversation, or waits for it.
    pub attachment: Option<Attachment>,
    /// The conversations that steps go on in, by the step that began each. Kept where `results` are.
    pub conversations: BTreeMap<String, KeptConversation>,
    /// How many nodes are parked in it, itself included, and since when that time has not been given back.
    pub parked: (u32, RunTime),
    pub stopping: bool,
    /// It failed, and `continue_on_error` let its block go on. That is as final as a success.
    pub tolerated: bool,
    /// It has ended, but starts again when its parent next comes to it.
    pub stale: bool,
    /// A child run's result has changed, so the steps in it that were skipped are to be decided again.
    pub reconsiders: bool,
    pub started_at: Millis,
    pub finished_at: Option<Millis>,
    /// [`Clock::idle`] at its start, and at its end.
    pub idle: (i64, Option<i64>),
    pub usage: Usage,
    pub launches: Vec<LaunchRecord>,
    /// What `steps.<id>` reads. Kept by the job and, privately, by each fan-out worker.
    pub results: BTreeMap<String, StepResult>,
    /// The worktrees that the steps of this sequence have made and not removed, oldest first.
    pub worktrees: Vec<Worktree>,
    /// The checks that ran last in the latest of those or, for a job that has made none, in the run's folder.
    pub checks: KeptChecks,
    /// What reviews have rejected there.
    pub rejections: KeptRejections,
    /// Set once it, or a step inside it, has needed a worktree under `isolation`.
    pub isolation: Option<Box<Isolation>>,
    /// The changes that go with `results`.
    pub changes: BTreeMap<String, ReadChanges>,
}

/// The second chances that a node has used. A resume gives them back.
#[derive(Debug, Default)]
pub(crate) struct Spent {
    pub failures: u32,
    pub recovered: bool,
    pub repairs: u32,
    /// How often its change went back to an agent.
    pub send_backs: u32,
    /// How often it was repaired only because other changes had landed first.
    pub lost_races: u32,
    pub cut_offs: u32,
}

/// What a node stands for.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Role {
    Job,
    /// The step that the path's last segment names.
    Step,
    /// A recovery or failure activity, and the fault that called for it.
    Hook {
        activity: String,
        fault: Arc<Fault>,
    },
    Worktree,
    Chore(Arc<Chore>),
    Part(Part),
}

/// What a node is doing or waiting for.
#[derive(Debug, Clone)]
pub(crate) enum Phase {
    /// Its start is on the agenda.
    Starting,
    Evaluating(Query),
    Launched {
        id: u64,
        continuation: Option<Continuation>,
    },
    /// Not launched: out of quota or, with no pause, out of budget.
    Parked {
        pause: Option<Pause>,
        continuation: Option<Continuation>,
    },
    BackingOff {
        until: Millis,
    },
    Asking {
        question: u64,
        files: Option<Payload>,
    },
    /// Its launch is made again, as it was, once a person has decided on these hosts.
    AskingHosts {
        question: u64,
        hosts: Vec<HostName>,
        continuation: Option<Continuation>,
    },
    /// Its agent goes on in `conversation` once a person has answered it.
    Consulting {
        question: u64,
        asked: AgentQuestion,
        conversation: Option<Payload>,
    },
    /// Its launch has ended, and it has waited since then.
    Waiting {
        awaited: Box<Awaited>,
        since: Millis,
    },
    /// It waits for a chore or a lane before its attempt.
    Isolating,
    /// Its work has come to this result, and a chore is seeing to its change or its worktrees.
    Closing(StepResult),
    /// A block whose children are at work.
    Open,
    /// Its recovery activity is at work on this failure.
    Recovering(StepResult),
    Done(StepResult),
}

/// A value that a node needs before it can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Query {
    When,
    Input,
    Items,
    BreakWhen,
    /// Gather a fan-out's outputs into one list.
    Collect,
    Backoff {
        bound_ms: u64,
    },
    JobOutput,
    /// The `output` of a `steps` body or a loop.
    Output,
    /// The `message` of a `continue`.
    Message,
    /// The `exhausted_message` of a loop.
    Exhausted,
}

/// What a phase means for the run as a whole.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Load {
    Busy,
    Asking,
    Parked,
    /// A launch is open for a person, whose time counts against no timeout and no budget.
    Attached,
}

impl Phase {
    pub fn load(&self) -> Option<Load> {
        match self {
            Self::Launched { continuation: Some(Continuation { reason: Reason::Opened { .. }, .. }), .. } => {
                Some(Load::Attached)
            }
            Self::Evaluating(_) | Self::Launched { .. } | Self::BackingOff { .. } => Some(Load::Busy),
            // A child has timeouts of its own, and its wait counts against none here.
            Self::Waiting { awaited, .. } if matches!(**awaited, Awaited::Child { .. }) => Some(Load::Parked),
            Self::Asking { .. } | Self::Waiting { .. } => Some(Load::Asking),
            Self::Parked { .. } | Self::AskingHosts { .. } | Self::Consulting { .. } => Some(Load::Parked),
            Self::Isolating | Self::Closing(_) => None,
            Self::Starting | Self::Open | Self::Recovering(_) | Self::Done(_) => None,
        }
    }
}

impl Node {
    pub fn new(serial: u64, parent: Option<StepPath>, index: Option<u32>, role: Role, clock: &Clock) -> Self {
        Self {
            serial,
            parent,
            index,
            role,
            phase: Phase::Starting,
            progress: Progress::None,
            input: None,
            admitted: false,
            attempts: 0,
            spent: Spent::default(),
            deadline: None,
            parked: (0, RunTime(0)),
            stopping: false,
            tolerated: false,
            stale: false,
            reconsiders: false,
            own_deadline: None,
            pauses_outer: false,
            follow_up: None,
            messages: Vec::new(),
            attachment: None,
            conversations: BTreeMap::new(),
            idle: (clock.idle(), None),
            started_at: clock.now,
            finished_at: None,
            usage: Usage::default(),
            launches: Vec::new(),
            results: BTreeMap::new(),
            worktrees: Vec::new(),
            checks: KeptChecks::default(),
            rejections: KeptRejections::default(),
            isolation: None,
            changes: BTreeMap::new(),
        }
    }

    pub fn result(&self) -> Option<&StepResult> {
        match &self.phase {
            Phase::Done(result) => Some(result),
            _ => None,
        }
    }

    /// The status that people are shown for its `result`. A check that did not pass is an answer to its job, and a
    /// failure to them; one that a loop activity had no need to run is no success.
    pub fn status_as_read(&self, result: &StepResult) -> StepStatus {
        match (result, self.last_check()) {
            (StepResult::Completed(_), Some(check)) if check.failure.is_some() => StepStatus::Failed,
            (StepResult::Completed(_), None) if self.role == Role::Part(Part::Check) => StepStatus::Skipped,
            _ => result.status(),
        }
    }

    /// How the check of its latest launch failed, if it did.
    pub fn check_failure(&self) -> Option<Failure> {
        let check = self.last_check()?;
        let mut failure = check.failure.clone()?;
        if check.place == CheckPlace::Base {
            failure.message = format!("the base fails the check before any change: {failure}");
        }
        Some(failure)
    }

    fn last_check(&self) -> Option<&CheckEvidence> {
        Evidence::last_check(&self.launches.last()?.evidence)
    }

    /// Its failure, unless that is tolerated.
    pub fn fault(&self) -> Option<&Arc<Fault>> {
        if self.tolerated { None } else { self.result()?.fault() }
    }
}

impl State {
    /// Whether any node is in a phase of this load.
    pub fn has(&self, load: Load) -> bool {
        self.loads[load as usize] > 0
    }

    /// Notes that `path` is parked, or no longer is. It and the steps around it get that time back, which matters
    /// when other branches keep the run's clock going.
    pub fn note_parked(&mut self, path: &StepPath, parked: bool) {
        let now = self.clock.run_time();
        let mut outer = None;
        for path in self.nodes.lineage(path).map(|(path, _)| path.clone()).collect::<Vec<_>>().iter().rev() {
            let Some(node) = self.nodes.get_mut(path) else { continue };
            let (count, since) = node.parked;
            let lost = if count > 0 { now.0 - since.0 } else { 0 };
            node.deadline = earliest(node.deadline.map(|deadline| RunTime(deadline.0.saturating_add(lost))), outer);
            node.own_deadline = node.own_deadline.map(|deadline| RunTime(deadline.0.saturating_add(lost)));
            node.parked = (if parked { count + 1 } else { count - 1 }, now);
            outer = node.deadline;
        }
    }

    /// Moves the clocks to `at`. For `absent_ms` of the time in between, no engine was there.
    pub fn tick(&mut self, at: Millis, absent_ms: u64) {
        // The system clock may step back; the run's must not.
        let elapsed = (at - self.clock.now).max(0);
        let absent = i64::try_from(absent_ms).map_or(elapsed, |absent| absent.min(elapsed));
        self.clock.paused_ms += absent;
        if self.has(Load::Busy) {
            self.clock.worked_ms += elapsed - absent;
        } else if !self.has(Load::Asking) {
            self.clock.paused_ms += elapsed - absent;
        }
        self.clock.now += elapsed;
    }
}

impl Clock {
    /// A count that grows with the time for which nothing is running.
    pub fn idle(&self) -> i64 {
        self.now - self.worked_ms
    }

    /// The present on the clock that timeouts use.
    pub fn run_time(&self) -> RunTime {
        RunTime(self.now - self.paused_ms)
    }

    /// The deadline that lies `ms` from now.
    pub fn after(&self, ms: u64) -> RunTime {
        RunTime(self.run_time().0.saturating_add_unsigned(ms))
    }

    /// When `time` comes on the system clock, if the run does not pause before then.
    pub fn wall(&self, time: RunTime) -> Millis {
        time.0.saturating_add(self.paused_ms)
    }

    pub fn has_passed(&self, deadline: Option<RunTime>) -> bool {
        deadline.is_some_and(|deadline| deadline <= self.run_time())
    }
}

/// The earlier of two deadlines.
pub(crate) fn earliest(a: Option<RunTime>, b: Option<RunTime>) -> Option<RunTime> {
    a.into_iter().chain(b).min()
}

//! What every node goes through: `when`, input, attempts, retries, recovery and its end.

use std::sync::Arc;

use rondo_spec::activity::Kind;
use rondo_spec::job::{Body, descend};

use super::blocks::Progress;
use super::state::{Node, Phase, Query, Role, RunTime, Spent, earliest};
use crate::{Chore, Code, Command, Evaluation, Failure, Fault, Machine, StepPath, StepResult, StepStatus};

/// How often a change that cannot land goes back to an agent, before its step fails.
const MAX_SEND_BACKS: u32 = 4;
/// How often it is repaired besides, for a conflict with what has landed during its last repair.
const MAX_LOST_RACES: u32 = 12;

impl Query {
    /// Whether `value` is of the kind that answers this query.
    pub(crate) fn takes(self, value: &Evaluation) -> bool {
        match value {
            Evaluation::Holds(_) => matches!(self, Self::When | Self::BreakWhen),
            Evaluation::Value(_) => matches!(self, Self::Input | Self::Collect | Self::JobOutput | Self::Output),
            Evaluation::Message(_) => matches!(self, Self::Message | Self::Exhausted),
            Evaluation::Items { .. } => self == Self::Items,
            Evaluation::DelayMs(_) => matches!(self, Self::Backoff { .. }),
            Evaluation::Failed(_) => true,
        }
    }
}

impl Machine {
    /// Makes a node, and puts its start on the agenda.
    pub(crate) fn spawn(&mut self, path: StepPath, parent: Option<StepPath>, index: Option<u32>, role: Role) {
        let node = Node::new(self.state.next_serial, parent, index, role, &self.state.clock);
        self.state.next_serial += 1;
        self.state.nodes.insert(path.clone(), node);
        self.agenda.push_back(path);
    }

    /// Starts an ended node again. What finished inside it stays finished.
    pub(crate) fn restart(&mut self, path: &StepPath) {
        let node = self.node_mut(path);
        (node.stale, node.stopping, node.finished_at, node.spent) = (false, false, None, Spent::default());
        node.idle.1 = None;
        self.enter(path, Phase::Starting);
        self.agenda.push_back(path.clone());
    }

    /// Handles a node from the agenda, which may have ended or been dropped since it was put there.
    pub(crate) fn attend(&mut self, path: &StepPath) {
        match self.state.nodes.get(path).map(|node| &node.phase) {
            Some(Phase::Starting) => self.prepare(path),
            Some(Phase::Open) => self.advance(path),
            Some(Phase::Recovering(failed)) => self.follow_recovery(path, failed.clone()),
            Some(Phase::Isolating) => self.follow_isolating(path),
            Some(Phase::Closing(result)) => self.end(path, result.clone()),
            _ => {}
        }
    }

    /// Asks for the node's `when` and its input as far as they are unknown, and then begins its attempt.
    fn prepare(&mut self, path: &StepPath) {
        let step = self.step_of(path);
        if !self.node(path).admitted && step.as_ref().is_some_and(|step| step.when.is_some()) {
            return self.enter(path, Phase::Evaluating(Query::When));
        }
        if self.node(path).follow_up.is_none()
            && self.continue_of(path).is_some()
            && self.earlier_conversation(path).is_some()
        {
            return self.enter(path, Phase::Evaluating(Query::Message));
        }
        if let (None, Some(activity)) = (&self.node(path).input, self.activity_of(path)) {
            let unfed = step.filter(|step| !self.job().job.feeds(step));
            let passes_run_input =
                unfed.is_some_and(|step| matches!(&step.body, Body::Call(call) if call.input.is_none()));
            if !passes_run_input || activity.input_schema.is_some() {
                return self.enter(path, Phase::Evaluating(Query::Input));
            }
            self.node_mut(path).input = self.state.input.clone();
        }
        self.begin_attempt(path);
    }

    /// Takes the answer to the node's query.
    pub(crate) fn evaluated(&mut self, path: &StepPath, value: &Evaluation) {
        let Phase::Evaluating(query) = self.node(path).phase else { return };
        match (query, value) {
            (Query::JobOutput, Evaluation::Failed(failure)) => self.output_failed(failure),
            (_, Evaluation::Failed(failure)) => self.end(path, StepResult::failed(path, failure.clone())),
            (Query::When, Evaluation::Holds(false)) => self.end(path, StepResult::Skipped),
            (Query::When, _) => {
                self.node_mut(path).admitted = true;
                self.prepare(path);
            }
            (Query::Exhausted, Evaluation::Message(message)) => {
                let result = self.exhausted(path, Some(message));
                self.conclude(path, result);
            }
            (_, Evaluation::Message(message)) => {
                self.node_mut(path).follow_up = Some(message.clone());
                self.prepare(path);
            }
            (Query::Input, Evaluation::Value(input)) => {
                self.node_mut(path).input = Some(input.clone());
                self.begin_attempt(path);
            }
            (_, Evaluation::DelayMs(delay)) => {
                let clock = &self.state.clock;
                let limit = self.node(path).deadline.map_or(i64::MAX, |deadline| clock.wall(deadline));
                let until = clock.now.saturating_add_unsigned(*delay).min(limit);
                self.enter(path, Phase::BackingOff { until });
            }
            _ => self.block_evaluated(path, value),
        }
    }

    /// Sets the attempt's deadline, and opens the block, asks the person or launches the work.
    pub(crate) fn begin_attempt(&mut self, path: &StepPath) {
        if self.isolate(path) {
            return;
        }
        let activity = self.activity_of(path);
        let loop_timeout = activity.as_ref().and_then(|activity| match &activity.kind {
            Kind::Loop(looped) => looped.stop.timeout_seconds.map(|seconds| seconds.saturating_mul(1000)),
            _ => None,
        });
        let own = self.step_of(path).and_then(|step| step.timeout_ms).into_iter().chain(loop_timeout).min();
        let own = own.map(|ms| self.state.clock.after(ms));
        let deadline = earliest(self.outer_deadline(path), own);
        let node = self.node_mut(path);
        node.attempts += 1;
        (node.deadline, node.own_deadline) = (deadline, own);
        (node.spent.repairs, node.spent.cut_offs) = (0, 0);
        match (&self.node(path).role, activity.as_ref().map(|activity| &activity.kind)) {
            (Role::Job, _) | (Role::Step, None) | (_, Some(Kind::Loop(_))) => self.open(path),
            (_, Some(Kind::Quiz(_))) => self.ask(path, None),
            _ => match self.follow_up(path) {
                Ok(continuation) => self.launch(path, continuation),
                Err(failure) => self.conclude(path, StepResult::failed(path, failure)),
            },
        }
    }

    /// Ends an attempt. A failed one is retried or recovered from, where the step allows.
    pub(crate) fn conclude(&mut self, path: &StepPath, result: StepResult) {
        if let Some((activity, fault)) = self.take_merge_repair(path, &result) {
            self.enter(path, Phase::Recovering(result));
            return self.start_hook(path, StepPath::RECOVERY, activity, fault);
        }
        let (Some(fault), Some(step)) = (result.fault().cloned(), self.step_of(path)) else {
            return self.end(path, result);
        };
        let outer = self.outer_deadline(path);
        if self.node(path).stopping || self.state.clock.has_passed(outer) {
            return self.end(path, result);
        }
        let repair = self.job().repair_of(&step).cloned();
        let node = self.node_mut(path);
        node.deadline = outer;
        let repairs = match fault.failure.code {
            Code::SentBack => Some((&mut node.spent.send_backs, MAX_SEND_BACKS)),
            Code::Overtaken => Some((&mut node.spent.lost_races, MAX_LOST_RACES)),
            _ => None,
        };
        if let (Some(activity), Some((made, most))) = (repair, repairs)
            && *made < most
        {
            *made += 1;
            self.enter(path, Phase::Recovering(result));
            return self.start_hook(path, StepPath::RECOVERY, activity, fault);
        }
        node.spent.failures += 1;
        let Spent { failures, recovered, .. } = node.spent;
        let code = fault.failure.code;
        if let Some(retry) = step.retry
            && code.is_transient()
            && !recovered
            && failures < retry.max_attempts
        {
            return self.enter(path, Phase::Evaluating(Query::Backoff { bound_ms: retry.bound_ms(failures) }));
        }
        let recoverable = !recovered && !matches!(code, Code::Cancelled | Code::Rejected | Code::Authentication);
        match self.job().job.recovery_of(&step).cloned() {
            Some(activity) if recoverable => {
                self.node_mut(path).spent.recovered = true;
                self.enter(path, Phase::Recovering(result));
                self.start_hook(path, StepPath::RECOVERY, activity, fault);
            }
            _ => self.end(path, result),
        }
    }

    /// The activity that is to mend the conflict of a merge, and that conflict, unless the merge has had its repairs.
    fn take_merge_repair(&mut self, path: &StepPath, result: &StepResult) -> Option<(String, Arc<Fault>)> {
        let Role::Chore(chore) = &self.node(path).role else { return None };
        let Chore::Merge { changes, takes_repairs: true } = &**chore else { return None };
        let (changes, activity, fault) = (changes.len(), self.job().repair.clone()?, result.fault()?.clone());
        let Node { spent, stopping: false, .. } = self.node_mut(path) else { return None };
        match fault.failure.code {
            Code::SentBack if spent.send_backs < MAX_SEND_BACKS => spent.send_backs += 1,
            // The last conflict is resolved, and a later change has another.
            Code::Overtaken if (spent.lost_races as usize) < changes => {
                (spent.lost_races, spent.send_backs) = (spent.lost_races + 1, 1);
            }
            _ => return None,
        }
        Some((activity, fault))
    }

    /// Starts a recovery or failure activity. Each failure gets one of its own, so one from before a resume starts
    /// over. What it spent stays on record.
    pub(crate) fn start_hook(&mut self, parent: &StepPath, name: &str, activity: String, fault: Arc<Fault>) {
        let (path, role) = (parent.child(None, name), Role::Hook { activity, fault });
        self.state.orphaned_hooks.remove(&path);
        if self.state.nodes.get(&path).is_none() {
            return self.spawn(path, Some(parent.clone()), None, role);
        }
        self.retire(self.state.nodes.inside(&path));
        let node = self.node_mut(&path);
        (node.role, node.input, node.progress) = (role, None, Progress::None);
        node.messages.clear();
        self.restart(&path);
    }

    /// Once the recovery activity has ended, gives the step one more attempt or lets its failure stand.
    fn follow_recovery(&mut self, path: &StepPath, failed: StepResult) {
        match self.node(&path.child(None, StepPath::RECOVERY)).result() {
            None => {}
            Some(StepResult::Completed(_)) if !self.node(path).stopping => self.begin_attempt(path),
            Some(_) => self.end(path, failed),
        }
    }

    /// Gives a node its final result once its change has been seen to, and tells its parent.
    pub(crate) fn end(&mut self, path: &StepPath, result: StepResult) {
        let Some(mut result) = self.close(path, result) else { return };
        if let (StepStatus::Failed, Some(parent)) = (result.status(), self.node(path).parent.clone()) {
            if self.node(path).stopping {
                // It has not had its retries, so nothing may treat the failure as its last word.
                result = StepResult::failed(path, Failure::cancelled());
            } else if self.step_of(path).is_some_and(|step| step.continue_on_error) {
                self.node_mut(path).tolerated = self.barred(&parent).is_none();
            }
        }
        self.node_mut(path).finished_at = Some(self.state.clock.now);
        self.node_mut(path).attachment = None;
        self.node_mut(path).idle.1 = Some(self.state.clock.idle());
        self.enter(path, Phase::Done(result.clone()));
        self.publish(path, &result);
        if result.fault().is_none() && !path.is_root() {
            let node = self.node(path);
            let has_helpers = node.spent.recovered || node.attempts > 1 || node.isolation.is_some();
            if has_helpers || !matches!(node.progress, Progress::None) {
                self.retire(self.state.nodes.inside(path));
            }
        }
        if let Some(parent) = self.node(path).parent.clone() {
            if let Role::Chore(chore) = self.node(path).role.clone() {
                self.chore_ended(&parent, &chore, &result);
            } else {
                self.hand_up_change(path, &parent);
                self.child_ended(&parent, path);
                self.rewind(&parent);
            }
            self.agenda.push_back(parent);
        }
    }

    /// Makes a step's result readable as `steps.<id>`.
    fn publish(&mut self, path: &StepPath, result: &StepResult) {
        let Some(step) = self.step_of(path) else { return };
        let changes = self.read_changes(path, &step);
        let owner =
            self.state.nodes.lineage(path).find(|(_, node)| self.keeps_results(node)).map(|(owner, _)| owner.clone());
        let Some(owner) = owner.and_then(|owner| self.state.nodes.get_mut(&owner)) else { return };
        // In a loop, the steps inside a skipped block must not keep showing the previous pass.
        let reach = if *result == StepResult::Skipped { usize::MAX } else { 1 };
        for step in descend(std::slice::from_ref(&step)).take(reach) {
            let collect = if let Body::FanOut(fan_out) = &step.body { fan_out.collect.as_ref() } else { None };
            for name in [&step.id].into_iter().chain(collect) {
                owner.results.insert(name.clone(), result.clone());
                match &changes {
                    Some(changes) if *result != StepResult::Skipped => {
                        owner.changes.insert(name.clone(), changes.clone())
                    }
                    _ => owner.changes.remove(name),
                };
            }
        }
    }

    /// Whether the results of the steps inside the node are kept there. That holds for the job and for fan-out workers.
    pub(crate) fn keeps_results(&self, node: &Node) -> bool {
        node.parent.as_ref().is_none_or(|parent| node.index.is_some() && self.node(parent).progress.is_fan_out())
    }

    /// Cancels `path` and everything inside it. Launches end when their executor says so.
    pub(crate) fn stop(&mut self, path: &StepPath) {
        let mut open = self.state.nodes.inside(path);
        open.push(path.clone());
        open.retain(|path| self.node(path).result().is_none() && !self.node(path).stopping);
        if !path.is_root() {
            open.retain(|path| !self.node(path).comes_after_work());
        }
        for path in &open {
            self.node_mut(path).stopping = true;
        }
        for path in &open {
            match self.node(path).phase {
                Phase::Launched { id, .. } => self.commands.push(Command::Stop { launch: id }),
                Phase::Open | Phase::Recovering(_) | Phase::Isolating | Phase::Closing(_) => {
                    self.agenda.push_back(path.clone())
                }
                _ => self.end(path, StepResult::failed(path, Failure::cancelled())),
            }
        }
    }

    /// The deadline of the block around the node.
    pub(crate) fn outer_deadline(&self, path: &StepPath) -> Option<RunTime> {
        self.node(self.node(path).parent.as_ref()?).deadline
    }

    /// Why nothing more may start in `path`, if so.
    pub(crate) fn barred(&self, path: &StepPath) -> Option<Arc<Fault>> {
        let node = self.node(path);
        let failure = if node.stopping {
            Failure::cancelled()
        } else if self.state.clock.has_passed(node.deadline) && !node.comes_after_work() {
            Failure::new(Code::Timeout, "timed out")
                .with_hint("raise `timeout_seconds` on this step or the one around it")
        } else {
            return None;
        };
        Some(Arc::new(Fault { path: path.clone(), failure }))
    }
}

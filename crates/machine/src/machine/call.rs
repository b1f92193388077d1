//! Nodes that do work themselves: launches, their continuations, and questions to people.

use rondo_spec::activity::Kind;
use serde_json::Value;

use super::state::{Phase, Role};
use crate::{
    Code, Continuation, Ending, Failure, Launch, LaunchRecord, Machine, Millis, Outcome, Payload, Reason, StepPath,
    StepResult, Usage, Work,
};

const MAX_REPAIRS: u32 = 2;
/// A step that keeps killing its own step process must not be launched for ever.
const MAX_CUT_OFFS: u32 = 5;

impl Machine {
    pub(crate) fn launch(&mut self, path: &StepPath, continuation: Option<Continuation>) {
        if let Some(fault) = self.barred(path).or_else(|| self.out_of_tokens(path)) {
            return self.conclude(path, fault.into());
        }
        if self.overspent().is_some() {
            return self.park(path, None, continuation);
        }
        let id = self.next_number();
        let started_at = self.state.clock.now;
        let node = self.node_mut(path);
        node.launches.push(LaunchRecord {
            id,
            attempt: node.attempts,
            started_at,
            finished_at: None,
            reason: continuation.as_ref().map(|continuation| continuation.reason.clone()),
            facts: None,
            usage: Usage::default(),
            error: None,
            host: None,
            needs: None,
        });
        self.enter(path, Phase::Launched { id, continuation });
    }

    pub(crate) fn describe_launch(&self, path: &StepPath, id: u64, continuation: Option<Continuation>) -> Launch {
        let node = self.node(path);
        let work = match (&node.role, self.activity_of(path)) {
            (Role::Part(part), _) => Work::Loop(self.loop_work(path, part.clone())),
            (_, Some(activity)) if activity.kind == Kind::Approval => Work::Survey,
            (_, Some(activity)) => Work::Activity(activity),
            (_, None) => Work::Worktree,
        };
        let input =
            self.state.nodes.lineage(path).find_map(|(_, node)| node.input.as_ref()).or(self.state.input.as_ref());
        let now = self.state.clock.run_time();
        Launch {
            id,
            path: path.clone(),
            attempt: node.attempts,
            input: input.cloned().unwrap_or_else(|| Payload::inline(&Value::Null)),
            timeout_ms: node.deadline.map(|deadline| (deadline.0 - now.0).max(1).unsigned_abs()),
            continuation,
            work,
        }
    }

    /// The worker that took the step's last launch to be taken by one, and whether that launch is the one under way.
    pub fn last_host(&self, path: &StepPath) -> Option<(&str, bool)> {
        let mut launches = self.state.nodes.get(path)?.launches.iter().rev();
        launches.find_map(|launch| Some((launch.host.as_deref()?, launch.finished_at.is_none())))
    }

    pub(crate) fn note_launch(&mut self, path: &StepPath, note: impl FnOnce(&mut LaunchRecord)) {
        self.node_mut(path).launches.last_mut().map(note);
    }

    /// The time for which a launch lacks a worker counts against no timeout.
    pub(crate) fn set_needs(&mut self, path: &StepPath, needs: Option<String>) {
        if self.node(path).launches.last().is_some_and(|launch| launch.needs.is_some() != needs.is_some()) {
            self.state.note_parked(path, needs.is_some());
        }
        self.note_launch(path, |launch| launch.needs = needs);
    }

    pub(crate) fn finished(&mut self, path: &StepPath, outcome: &Outcome) {
        self.set_needs(path, None);
        if !outcome.usage.is_zero() {
            for path in self.state.nodes.lineage(path).map(|(path, _)| path.clone()).collect::<Vec<_>>() {
                self.node_mut(&path).usage += outcome.usage;
            }
        }
        let now = self.state.clock.now;
        if let Some(launch) = self.node_mut(path).launches.last_mut() {
            launch.finished_at = Some(now);
            launch.usage = outcome.usage;
            launch.facts = outcome.facts.clone().or(launch.facts.take());
            launch.error = match &outcome.ending {
                Ending::Failed { error, .. } => Some(error.message.clone()),
                _ => None,
            };
        }
        let is_survey = self.activity_of(path).is_some_and(|activity| activity.kind == Kind::Approval);
        match &outcome.ending {
            Ending::Done(survey) if is_survey => self.ask(path, Some(survey.clone())),
            ending => self.settle(path, ending),
        }
    }

    fn settle(&mut self, path: &StepPath, ending: &Ending) {
        match ending {
            Ending::Done(output) => self.conclude(path, StepResult::Completed(output.clone())),
            Ending::Reviewed { approved, output } => {
                self.note_review(path, *approved);
                self.conclude(path, StepResult::Completed(output.clone()));
            }
            Ending::Failed { error, output } => {
                let fault = crate::Fault { path: path.clone(), failure: error.clone() }.into();
                self.conclude(path, StepResult::Failed { fault, output: output.clone() });
            }
            Ending::Again(continuation) => self.carry_on(path, continuation.clone()),
        }
    }

    fn carry_on(&mut self, path: &StepPath, continuation: Continuation) {
        let spent = &mut self.node_mut(path).spent;
        let failure = match &continuation.reason {
            Reason::Repair(why) if spent.repairs == MAX_REPAIRS => {
                Failure::new(Code::InvalidOutput, format!("the reply was still unusable after two repairs: {why}"))
            }
            Reason::CutOff if spent.cut_offs == MAX_CUT_OFFS => {
                Failure::new(Code::Failed, "the step's process was killed each time that it was started").with_hint(
                    "look for an out-of-memory killer, a command that kills its parent, or hosts that go away",
                )
            }
            Reason::Quota { until } => return self.park(path, Some(*until), Some(continuation)),
            reason => {
                spent.repairs += u32::from(matches!(reason, Reason::Repair(_)));
                spent.cut_offs += u32::from(*reason == Reason::CutOff);
                return self.launch(path, Some(continuation));
            }
        };
        self.conclude(path, StepResult::failed(path, failure));
    }

    pub(crate) fn deferred(&mut self, path: &StepPath, until: Millis) {
        let Phase::Launched { continuation, .. } = self.node(path).phase.clone() else { return };
        self.set_needs(path, None);
        self.node_mut(path).launches.pop();
        self.park(path, Some(until), continuation);
    }

    fn park(&mut self, path: &StepPath, until: Option<Millis>, continuation: Option<Continuation>) {
        if self.node(path).stopping {
            return self.end(path, StepResult::failed(path, Failure::cancelled()));
        }
        self.enter(path, Phase::Parked { until, continuation });
    }

    pub(crate) fn unpark(&mut self, path: &StepPath) {
        let Phase::Parked { continuation, .. } = self.node(path).phase.clone() else { return };
        // It gets its time back as it leaves the phase, which must be before its deadline is looked at.
        self.enter(path, Phase::Starting);
        self.launch(path, continuation);
    }

    pub(crate) fn woke(&mut self, path: &StepPath) {
        match self.node(path).phase {
            Phase::BackingOff { .. } => self.begin_attempt(path),
            Phase::Parked { .. } => self.unpark(path),
            _ => self.conclude(path, StepResult::failed(path, Failure::new(Code::Timeout, "nobody decided in time"))),
        }
    }

    pub(crate) fn ask(&mut self, path: &StepPath, survey: Option<Payload>) {
        if let Some(fault) = self.barred(path) {
            return self.conclude(path, fault.into());
        }
        let question = self.next_number();
        self.enter(path, Phase::Asking { question, survey });
    }

    pub(crate) fn decided(&mut self, path: &StepPath, ending: &Ending) {
        if self.state.clock.has_passed(self.node(path).deadline) { self.woke(path) } else { self.settle(path, ending) }
    }

    /// Questions are numbered with launches, so that no number is used twice in a run.
    fn next_number(&mut self) -> u64 {
        self.state.last_number += 1;
        self.state.last_number
    }
}

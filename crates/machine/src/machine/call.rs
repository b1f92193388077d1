//! Nodes that do work themselves: launches, their continuations, and questions to people.

use rondo_spec::activity::Kind;
use rondo_spec::config::HostName;
use rondo_spec::job::{Body, Continue};
use serde_json::Value;

use super::state::{Phase, Role};
use crate::{
    Code, Continuation, Ending, Failure, Launch, LaunchRecord, Machine, Outcome, Pause, Payload, Reason, StepPath,
    StepResult, Usage, Work,
};

/// How often one attempt may ask again for a usable reply.
const MAX_REPAIRS: u32 = 2;
/// How often one attempt is launched again after its process died, so that a step that kills it cannot go on for ever.
const MAX_CUT_OFFS: u32 = 5;

impl Machine {
    /// Launches the node's work, unless it is out of time, tokens or budget.
    pub(crate) fn launch(&mut self, path: &StepPath, continuation: Option<Continuation>) {
        if let Some(fault) = self.barred(path).or_else(|| self.out_of_tokens(path)) {
            return self.conclude(path, fault.into());
        }
        if self.overspent().is_some() {
            return self.park(path, None, continuation);
        }
        let continuation = continuation.map(|continuation| self.for_whoever_is_next(path, continuation));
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
            checkpoint: None,
            evidence: Vec::new(),
            host: None,
            needs: None,
        });
        self.enter(path, Phase::Launched { id, continuation });
    }

    /// All that an executor needs to carry out the node's open launch.
    pub(crate) fn describe_launch(&self, path: &StepPath, id: u64, continuation: Option<Continuation>) -> Launch {
        let node = self.node(path);
        let work = match (&node.role, self.activity_of(path)) {
            (Role::Part(part), _) => Work::Loop(self.loop_work(path, part.clone())),
            (Role::Chore(chore), _) => Work::Chore(chore.clone()),
            (_, Some(activity)) if activity.kind == Kind::Approval => Work::RecordFiles,
            (_, Some(activity)) => Work::Activity(activity),
            (_, None) => Work::Worktree,
        };
        let mail = self.mail_of(path);
        let heard = match &work {
            Work::Activity(_) if work.calls_model() => self.heard_elsewhere(&mail),
            _ => Vec::new(),
        };
        let (checks, rejections) = (self.checks_for(path, &work), self.rejections_for(path, &work));
        let now = self.state.clock.run_time();
        let step = self.step_of(if let Work::Loop(work) = &work { &work.step } else { path });
        let is_for_person = matches!(continuation, Some(Continuation { reason: Reason::Opened { .. }, .. }));
        Launch {
            id,
            path: path.clone(),
            attempt: node.attempts,
            input: self.launch_input(path),
            timeout_ms: node
                .deadline
                .filter(|_| !node.comes_after_work() && !is_for_person)
                .map(|deadline| (deadline.0 - now.0).max(1).unsigned_abs()),
            continuation,
            work,
            worktree: self.inherited_worktree(path).cloned().map(Box::new),
            keeps_conversation: self.conversation_id(path).is_some(),
            continues: self.continue_of(path).and_then(Continue::required_step),
            mail,
            heard,
            checks,
            rejections,
            follows_repair: node.spent.send_backs > 0,
            must_pass: step.as_ref().is_some_and(|step| self.job().must_pass.contains(&step.id)),
            has_own_input: step
                .as_ref()
                .is_some_and(|step| matches!(&step.body, Body::Call(call) if call.input.is_some())),
            secrets: step.map(|step| step.secrets().to_vec()).unwrap_or_default(),
        }
    }

    /// The input of the node's launches: its own, or else the nearest around it.
    pub(crate) fn launch_input(&self, path: &StepPath) -> Payload {
        let nearest = self.state.nodes.lineage(path).find_map(|(_, node)| node.input.as_ref());
        nearest.or(self.state.input.as_ref()).cloned().unwrap_or_else(|| Payload::inline(&Value::Null))
    }

    /// The worker that took the step's last launch to be taken by one, and whether that launch is the one under way.
    /// Before its first, it is the worker that has the conversation which the step goes on in.
    pub fn last_host(&self, path: &StepPath) -> Option<(&str, bool)> {
        let mut launches = self.state.nodes.get(path)?.launches.iter().rev();
        let own = launches.find_map(|launch| Some((launch.host.as_deref()?, launch.finished_at.is_none())));
        own.or_else(|| Some((self.earlier_conversation(path)?.host.as_deref()?, false)))
    }

    /// Changes the record of the node's latest launch.
    pub(crate) fn note_launch(&mut self, path: &StepPath, note: impl FnOnce(&mut LaunchRecord)) {
        if let Some(launch) = self.node_mut(path).launches.last_mut() {
            note(launch);
        }
    }

    /// Notes what a launch lacks a worker for, or that it has one. That wait counts against no timeout.
    pub(crate) fn set_needs(&mut self, path: &StepPath, needs: Option<String>) {
        if self.node(path).launches.last().is_some_and(|launch| launch.needs.is_some() != needs.is_some()) {
            self.state.note_parked(path, needs.is_some());
        }
        self.note_launch(path, |launch| launch.needs = needs);
    }

    /// Records the end of a launch and what it spent, and moves the node on.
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
            launch.checkpoint.clone_from(&outcome.checkpoint);
            launch.evidence.clone_from(&outcome.evidence);
            launch.facts = outcome.facts.clone().or(launch.facts.take());
            launch.error = match &outcome.ending {
                Ending::Failed { error, .. } => Some(error.message.clone()),
                _ => None,
            };
        }
        for evidence in &outcome.evidence {
            self.note_evidence(path, evidence);
        }
        self.keep_checks(path, outcome);
        if let (Some(change), Ending::Done(_)) = (&outcome.folder, &outcome.ending) {
            self.change_folder(path, change);
        }
        if let Some(conversation) = &outcome.conversation {
            self.keep_conversation(path, conversation, &outcome.ending);
        }
        if self.close_interface(path, &outcome.ending) {
            return;
        }
        let is_approval = self.activity_of(path).is_some_and(|activity| activity.kind == Kind::Approval);
        // An approval that asks again, and a delivery that asks at all, may show files that a person has changed.
        if matches!(outcome.ending, Ending::Ask(_)) || (is_approval && self.node(path).launches.len() > 1) {
            self.outdate_checks(path);
        }
        match &outcome.ending {
            Ending::Done(files) if is_approval => self.ask(path, Some(files.clone())),
            ending => self.settle(path, ending),
        }
    }

    /// Ends the attempt, or continues it, as `ending` says.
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
            Ending::Ask(files) => self.ask(path, Some(files.clone())),
            Ending::AskHosts(hosts) => self.ask_hosts(path, hosts.clone()),
            Ending::Wait(awaited) => self.wait(path, awaited),
        }
    }

    /// Launches a continuation, unless the attempt has used up those of its kind.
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
            Reason::Quota(pause) => return self.park(path, Some(pause.clone()), Some(continuation)),
            Reason::Asked(asked) => return self.consult(path, asked.clone(), continuation.conversation.clone()),
            reason => {
                match reason {
                    Reason::Repair(_) => spent.repairs += 1,
                    Reason::CutOff => spent.cut_offs += 1,
                    _ => {}
                }
                return self.launch(path, Some(continuation));
            }
        };
        self.conclude(path, StepResult::failed(path, failure));
    }

    /// Takes back a launch that never began, and waits until its provider has quota again.
    pub(crate) fn deferred(&mut self, path: &StepPath, pause: Pause) {
        let Phase::Launched { continuation, .. } = self.node(path).phase.clone() else { return };
        self.set_needs(path, None);
        self.node_mut(path).launches.pop();
        self.park(path, Some(pause), continuation);
    }

    /// Holds a launch back: for quota or, without a pause, for budget.
    fn park(&mut self, path: &StepPath, pause: Option<Pause>, continuation: Option<Continuation>) {
        if self.node(path).stopping {
            return self.end(path, StepResult::failed(path, Failure::cancelled()));
        }
        self.enter(path, Phase::Parked { pause, continuation });
    }

    /// Tries again a launch that was held back.
    pub(crate) fn unpark(&mut self, path: &StepPath) {
        let (Phase::Parked { continuation, .. } | Phase::AskingHosts { continuation, .. }) =
            self.node(path).phase.clone()
        else {
            return;
        };
        // It gets its time back as it leaves the phase, which must be before its deadline is looked at.
        self.enter(path, Phase::Starting);
        self.launch(path, continuation);
    }

    /// Tries again each launch that waits for its provider.
    pub(crate) fn lift_pauses(&mut self) {
        let nodes = self.state.nodes.iter();
        let paused = nodes.filter(|(_, node)| matches!(node.phase, Phase::Parked { pause: Some(_), .. }));
        for path in paused.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.unpark(&path);
        }
    }

    /// Handles a timer: the next attempt begins, a held launch is tried, or a question times out.
    pub(crate) fn woke(&mut self, path: &StepPath) {
        match self.node(path).phase {
            Phase::BackingOff { .. } => self.begin_attempt(path),
            Phase::Parked { .. } => self.unpark(path),
            Phase::Waiting { .. } => self.end_wait(path),
            _ => {
                self.leave_wait(path);
                self.conclude(path, StepResult::failed(path, Failure::new(Code::Timeout, "nobody decided in time")));
            }
        }
    }

    /// Opens a question to a person.
    pub(crate) fn ask(&mut self, path: &StepPath, files: Option<Payload>) {
        if let Some(fault) = self.barred(path) {
            return self.conclude(path, fault.into());
        }
        let question = self.next_number();
        self.enter(path, Phase::Asking { question, files });
    }

    /// Holds the launch that has just ended back until a person has decided on `hosts`. That counts against no timeout.
    fn ask_hosts(&mut self, path: &StepPath, hosts: Vec<HostName>) {
        if let Some(fault) = self.barred(path) {
            return self.conclude(path, fault.into());
        }
        let continuation = match &self.node(path).phase {
            Phase::Launched { continuation, .. } => continuation.clone(),
            _ => None,
        };
        let question = self.next_number();
        self.enter(path, Phase::AskingHosts { question, hosts, continuation });
    }

    /// Takes a person's answer. One that comes after the deadline is a timeout.
    pub(crate) fn decided(&mut self, path: &StepPath, ending: &Ending) {
        if matches!(self.node(path).phase, Phase::AskingHosts { .. }) {
            return self.unpark(path);
        }
        if matches!(self.node(path).phase, Phase::Consulting { .. }) {
            if let Ending::Done(decision) = ending {
                return self.answered(path, decision);
            }
            self.leave_wait(path);
            return self.settle(path, ending);
        }
        if self.state.clock.has_passed(self.node(path).deadline) {
            return self.woke(path);
        }
        let is_action = self.activity_of(path).is_some_and(|activity| matches!(activity.kind, Kind::Action(_)));
        let asking = self.node(path).phase.clone();
        self.leave_wait(path);
        match (&asking, ending) {
            // An action that asked has yet to do its work.
            (Phase::Asking { files, .. }, Ending::Done(_)) if is_action => {
                self.launch(path, Some(Continuation { reason: Reason::Approved, conversation: files.clone() }));
            }
            _ => self.settle(path, ending),
        }
    }

    /// The number for a new launch or question. They share one count, so that no number is used twice in a run.
    pub(crate) fn next_number(&mut self) -> u64 {
        self.state.last_number += 1;
        self.state.last_number
    }
}

//! A node as it is seen from outside: its command, its wait and its record.

use std::sync::Arc;

use super::state::{Node, Phase, Role};
use crate::{Command, Fault, Machine, StepKind, StepPath, StepRecord, StepResult, StepStatus, Wait};

impl Machine {
    /// The command whose answer the node waits for.
    pub(super) fn command_for(&self, path: &StepPath) -> Option<Command> {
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
    pub(super) fn wait_of(&self, node: &Node) -> Option<Wait> {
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
    pub(super) fn record_of(&self, path: &StepPath) -> Option<StepRecord> {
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

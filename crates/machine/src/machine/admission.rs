//! Which events the machine takes.

use super::state::{Node, Phase};
use crate::{Command, Entry, Event, Machine, StepPath, Wait};

impl Machine {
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
    pub(super) fn allows(&self, entry: &Entry) -> bool {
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
}

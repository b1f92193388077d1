//! `continue`: an agent goes on in the conversation that it had in the previous pass of the loop around it.

use rondo_spec::job::{Body, Continue};

use super::blocks::Progress;
use crate::{Continuation, Machine, Payload, Reason, StepPath};

impl Machine {
    /// The step's `continue`.
    pub(crate) fn continue_of(&self, path: &StepPath) -> Option<Continue> {
        match &self.step_of(path)?.body {
            Body::Call(call) => call.continues.clone(),
            _ => None,
        }
    }

    /// The conversation that the step is to go on in, if it has had one in its loop.
    pub(crate) fn earlier_conversation(&self, path: &StepPath) -> Option<&Payload> {
        let passes = self.state.nodes.lineage(path).find_map(|(_, node)| match &node.progress {
            Progress::Passes(passes) => Some(passes),
            _ => None,
        });
        passes?.conversations.get(path.name())
    }

    /// Keeps the step's conversation for the next pass.
    pub(crate) fn keep_conversation(&mut self, path: &StepPath, conversation: &Payload) {
        let around = self.state.nodes.lineage(path).find(|(_, node)| matches!(node.progress, Progress::Passes(_)));
        if let Some(around) = around.map(|(path, _)| path.clone())
            && let Progress::Passes(passes) = &mut self.node_mut(&around).progress
        {
            passes.conversations.insert(path.name().into(), conversation.clone());
        }
    }

    /// How each attempt of the step begins, unless it begins afresh.
    pub(crate) fn follow_up(&self, path: &StepPath) -> Option<Continuation> {
        let reason = Reason::FollowUp(self.node(path).follow_up.clone()?);
        Some(Continuation { reason, conversation: self.earlier_conversation(path).cloned() })
    }
}

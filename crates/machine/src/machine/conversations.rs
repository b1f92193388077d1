//! `continue`: an agent goes on in an earlier step's conversation, or in its own of the previous pass.
//!
//! Steps that continue one another share one conversation, which is kept under the id of the step that began it. The
//! check of a job sees to it that they never run at the same time.

use rondo_spec::job::Continue;

use super::blocks::Progress;
use crate::{Code, Continuation, Ending, Failure, Machine, Message, Payload, Reason, StepPath};

/// A conversation as its latest step left it.
#[derive(Debug)]
pub(crate) struct KeptConversation {
    pub conversation: Payload,
    /// The worker that has its session.
    pub host: Option<String>,
    /// What people have said in it, for a new conversation that has to stand in for it.
    pub messages: Vec<Message>,
}

impl Machine {
    /// The step's `continue`.
    pub(crate) fn continue_of(&self, path: &StepPath) -> Option<Continue> {
        self.step_of(path)?.continues().cloned()
    }

    /// The id under which the step's conversation is kept, if any step goes on in it.
    pub(crate) fn conversation_id(&self, path: &StepPath) -> Option<&str> {
        self.program.conversation_of(&self.step_of(path)?.id)
    }

    /// The conversation that the step is to go on in, if there is one by now.
    pub(crate) fn earlier_conversation(&self, path: &StepPath) -> Option<&KeptConversation> {
        if self.continue_of(path)?.step.is_none() {
            let passes = self.state.nodes.lineage(path).find_map(|(_, node)| match &node.progress {
                Progress::Passes(passes) => Some(passes),
                _ => None,
            });
            if !passes?.have_conversed.contains(path.name()) {
                return None;
            }
        }
        let (_, owner) = self.state.nodes.lineage(path).find(|(_, node)| self.keeps_results(node))?;
        owner.conversations.get(self.conversation_id(path)?)
    }

    /// Keeps the conversation of a launch that has ended so, for the steps and passes that go on in it.
    pub(crate) fn keep_conversation(&mut self, path: &StepPath, conversation: &Payload, ending: &Ending) {
        let Some(id) = self.conversation_id(path).map(str::to_owned) else { return };
        let host = self.node(path).launches.last().and_then(|launch| launch.host.clone());
        let owner = self.state.nodes.lineage(path).find(|(_, node)| self.keeps_results(node));
        if let Some(owner) = owner.map(|(path, _)| path.clone()) {
            let messages = self.mail_of(path).delivered;
            let kept = KeptConversation { conversation: conversation.clone(), host, messages };
            self.node_mut(&owner).conversations.insert(id, kept);
        }
        // A first pass that fails is tried again as a first pass.
        let around = self.state.nodes.lineage(path).find(|(_, node)| matches!(node.progress, Progress::Passes(_)));
        if let (Some(around), Ending::Done(_)) = (around.map(|(path, _)| path.clone()), ending)
            && let Progress::Passes(passes) = &mut self.node_mut(&around).progress
        {
            passes.have_conversed.insert(path.name().into());
        }
    }

    /// How each attempt of the step begins, unless it begins afresh. Fails if it lacks another step's conversation.
    pub(crate) fn follow_up(&self, path: &StepPath) -> Result<Option<Continuation>, Failure> {
        let conversation = self.earlier_conversation(path).map(|kept| kept.conversation.clone());
        if conversation.is_none()
            && let Some(other) = self.continue_of(path).and_then(Continue::required_step)
        {
            let hint = format!(
                "`{other}` was skipped, failed before its agent began, or ran before `continue` was added; give this \
                 step a `when`, or remove `continue`"
            );
            return Err(Failure::new(Code::Setup, format!("`{other}` has no conversation to continue")).with_hint(hint));
        }
        let message = self.node(path).follow_up.clone();
        Ok(message.map(|message| Continuation { reason: Reason::FollowUp(message), conversation }))
    }
}

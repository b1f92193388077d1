//! A person takes over an agent's conversation.
//!
//! The agent is told to pause. In place of its next turn comes a launch that opens the conversation for the person, and
//! then that turn. So the person's time with it is placed, confined, paid for and checkpointed as any launch is.

use super::state::Phase;
use crate::{Attachment, Continuation, Ending, Machine, Reason, StepPath};

impl Machine {
    /// Has the node pause for a person or, with none, no longer.
    pub(crate) fn set_attachment(&mut self, path: &StepPath, attachment: Option<Attachment>) {
        self.node_mut(path).attachment = attachment;
        self.tell(path);
    }

    /// What the node's next launch goes on from. That is for a person, if one waits and there is a conversation to open.
    pub(crate) fn for_whoever_is_next(&self, path: &StepPath, continuation: Continuation) -> Continuation {
        // A launch that was put off may have been for a person who has left since.
        let reason = match continuation.reason {
            Reason::Opened { then, .. } => *then,
            reason => reason,
        };
        let reason = match &self.node(path).attachment {
            Some(Attachment { id, .. }) if continuation.conversation.is_some() => {
                Reason::Opened { attachment: id.clone(), then: Box::new(reason) }
            }
            _ => reason,
        };
        Continuation { reason, conversation: continuation.conversation }
    }

    /// Lets the agent go on, if the launch that has just ended was for a person. Gives whether it was. However that
    /// ended, it is no failure of the step.
    pub(crate) fn close_interface(&mut self, path: &StepPath, ending: &Ending) -> bool {
        let Phase::Launched { continuation: Some(opened), .. } = &self.node(path).phase else { return false };
        let Continuation { reason: Reason::Opened { attachment, then }, conversation } = opened.clone() else {
            return false;
        };
        let conversation = match ending {
            Ending::Again(as_left) => as_left.conversation.clone(),
            _ => conversation,
        };
        self.node_mut(path).attachment.take_if(|held| held.id == attachment);
        // It gets its time back as it leaves the phase, which must be before its deadline is looked at.
        self.enter(path, Phase::Starting);
        self.launch(path, Some(Continuation { reason: *then, conversation }));
        true
    }
}

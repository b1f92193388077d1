//! People and an agent that is under way: their messages, its questions, and taking over its conversation.

use rondo_spec::activity::Kind;

use super::state::{Phase, Role};
use crate::{
    AgentQuestion, Command, Continuation, HumanDecision, Launch, Machine, Mail, Message, MessageRecord, Payload,
    Reason, StepPath,
};

impl Machine {
    /// What a person gets who has attached to the step, once it has paused: the launch that it would go on with.
    pub fn paused_launch(&self, path: &StepPath) -> Option<Launch> {
        let node = self.state.nodes.get(path)?;
        let Phase::Attached { continuation } = &node.phase else { return None };
        Some(self.describe_launch(path, node.launches.last()?.id, continuation.clone()))
    }

    /// Whether the node is an agent's step or turn that has begun and not ended.
    pub(crate) fn is_agent_under_way(&self, path: &StepPath) -> bool {
        let Some(node) = self.state.nodes.get(path) else { return false };
        let is_agent = match &node.role {
            Role::Part(part) => part.agent().is_some(),
            _ => self.activity_of(path).is_some_and(|activity| matches!(activity.kind, Kind::Agent(_))),
        };
        is_agent && node.attempts > 0 && node.result().is_none()
    }

    /// Whether a message is new to the node, and meant for it. Each attempt of a hook is about another failure.
    pub(crate) fn takes_message(&self, path: &StepPath, attempt: u32, message: &Message) -> bool {
        let node = self.node(path);
        let is_meant = !matches!(node.role, Role::Hook { .. }) || node.attempts == attempt;
        is_meant && node.messages.iter().all(|known| known.message.id != message.id)
    }

    /// Whether the message with this id waits for the node's agent.
    pub(crate) fn has_queued(&self, path: &StepPath, id: &str) -> bool {
        let mut messages = self.state.nodes.get(path).into_iter().flat_map(|node| &node.messages);
        messages.any(|known| known.message.id == id && known.delivered_at.is_none())
    }

    pub(crate) fn mail_of(&self, path: &StepPath) -> Mail {
        let node = self.node(path);
        let mut mail = Mail { must_pause: node.attached_by.is_some(), ..Mail::default() };
        for MessageRecord { message, delivered_at, .. } in &node.messages {
            if delivered_at.is_some() {
                mail.delivered.push(message.clone())
            } else {
                mail.queued.push(message.clone())
            }
        }
        mail
    }

    /// The command that brings the node's open launch up to date, if it has one.
    pub(crate) fn tell_command(&self, path: &StepPath) -> Option<Command> {
        let Phase::Launched { id, .. } = self.node(path).phase else { return None };
        Some(Command::Tell { path: path.clone(), launch: id, mail: Box::new(self.mail_of(path)) })
    }

    fn tell(&mut self, path: &StepPath) {
        if !self.replaying {
            self.commands.extend(self.tell_command(path));
        }
    }

    pub(crate) fn queue_message(&mut self, path: &StepPath, message: Message) {
        let queued_at = self.state.clock.now;
        self.node_mut(path).messages.push(MessageRecord { message, queued_at, delivered_at: None });
        self.tell(path);
    }

    pub(crate) fn note_delivered(&mut self, path: &StepPath, id: &str) {
        let now = self.state.clock.now;
        if let Some(known) = self.node_mut(path).messages.iter_mut().find(|known| known.message.id == id) {
            known.delivered_at = Some(now);
        }
    }

    /// Has the node pause for the person `by` or, with none, go on.
    pub(crate) fn set_attached(&mut self, path: &StepPath, by: Option<String>) {
        let goes_on = by.is_none() && matches!(self.node(path).phase, Phase::Attached { .. });
        self.node_mut(path).attached_by = by;
        if goes_on { self.unpark(path) } else { self.tell(path) }
    }

    /// Holds the agent back until a person has answered it. That counts against no timeout.
    pub(crate) fn consult(&mut self, path: &StepPath, asked: AgentQuestion, conversation: Option<Payload>) {
        if let Some(fault) = self.barred(path) {
            return self.conclude(path, fault.into());
        }
        let question = self.next_number();
        self.enter(path, Phase::Consulting { question, asked, conversation });
    }

    /// Launches the agent again with its answer, which is the comment of `decision`. That payload is never a blob.
    pub(crate) fn answered(&mut self, path: &StepPath, decision: &Payload) {
        let Phase::Consulting { question, asked, conversation } = self.node(path).phase.clone() else { return };
        self.leave_wait(path);
        if let Payload::Json(text) = decision
            && let Ok(HumanDecision { comment, decided_by, .. }) = serde_json::from_str(text.get())
        {
            let (id, answers) = (format!("answer.{question}"), Some(asked.question.clone()));
            self.queue_message(path, Message { id, by: decided_by, text: comment, answers });
        }
        self.launch(path, Some(Continuation { reason: Reason::Asked(asked), conversation }));
    }
}

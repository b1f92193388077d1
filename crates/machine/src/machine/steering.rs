//! People and an agent that is under way: their messages, and its questions.

use rondo_spec::activity::Kind;

use super::blocks::Progress;
use super::state::{Phase, Role};
use crate::{
    AgentQuestion, Command, Continuation, Heard, HumanDecision, Machine, Mail, Message, MessageRecord, Payload, Reason,
    StepPath,
};

impl Machine {
    /// Whether the node is an agent's step or turn that has begun and not ended.
    pub(crate) fn is_agent_under_way(&self, path: &StepPath) -> bool {
        let Some(node) = self.state.nodes.get(path) else { return false };
        let is_agent = match &node.role {
            Role::Part(part) => part.agent().is_some(),
            _ => self.activity_of(path).is_some_and(|activity| matches!(activity.kind, Kind::Agent(_))),
        };
        is_agent && node.attempts > 0 && node.result().is_none()
    }

    /// The loops that take a message for the next pass of their agent, with the attempt of each.
    pub fn loops_that_take_messages(&self) -> Vec<(StepPath, u32)> {
        let loops = self.state.nodes.iter().filter(|(path, _)| self.returning_agent(path).is_some());
        loops.map(|(path, node)| (path.clone(), node.attempts)).collect()
    }

    /// The id of the one step whose conversation goes on from pass to pass, if `path` is such a loop and has not ended.
    pub(crate) fn returning_agent(&self, path: &StepPath) -> Option<&str> {
        let node = self.state.nodes.get(path).filter(|node| node.result().is_none())?;
        let Progress::Passes(passes) = &node.progress else { return None };
        passes.have_conversed.first().filter(|_| passes.have_conversed.len() == 1).map(String::as_str)
    }

    /// The loop that holds the messages which came between the passes of the step at `path`.
    fn holding_loop(&self, path: &StepPath) -> Option<&StepPath> {
        let mut around = self.state.nodes.lineage(path).skip(1);
        let (nearest, _) = around.find(|(_, node)| matches!(node.progress, Progress::Passes(_)))?;
        (self.returning_agent(nearest) == Some(path.name())).then_some(nearest)
    }

    /// The messages that are meant for the agent at `path`.
    pub(crate) fn messages_for(&self, path: &StepPath) -> impl Iterator<Item = &MessageRecord> + use<'_> {
        let held = self.holding_loop(path).map(|around| self.node(around));
        held.into_iter().chain(self.state.nodes.get(path)).flat_map(|node| &node.messages)
    }

    /// What people have told the run's agents, but for what is in `mail`.
    pub(crate) fn heard_elsewhere(&self, mail: &Mail) -> Vec<Heard> {
        self.state.heard.iter().filter(|heard| !mail.delivered.contains(&heard.message)).cloned().collect()
    }

    /// Whether a message is new to the node, and meant for it. Each attempt of a hook is about another failure.
    pub(crate) fn takes_message(&self, path: &StepPath, attempt: u32, message: &Message) -> bool {
        let node = self.node(path);
        let is_meant = !matches!(node.role, Role::Hook { .. }) || node.attempts == attempt;
        is_meant && node.messages.iter().all(|known| known.message.id != message.id)
    }

    /// Whether the message with this id waits for the node's agent.
    pub(crate) fn has_queued(&self, path: &StepPath, id: &str) -> bool {
        self.messages_for(path).any(|known| known.message.id == id && known.delivered_at.is_none())
    }

    pub(crate) fn mail_of(&self, path: &StepPath) -> Mail {
        let delivered = self.earlier_conversation(path).map(|kept| kept.messages.clone()).unwrap_or_default();
        let mut mail = Mail { queued: Vec::new(), delivered, must_pause: self.node(path).attachment.is_some() };
        for MessageRecord { message, delivered_at, .. } in self.messages_for(path) {
            if delivered_at.is_none() {
                mail.queued.push(message.clone());
            } else if !mail.delivered.contains(message) {
                mail.delivered.push(message.clone());
            }
        }
        mail
    }

    /// The command that brings the node's open launch up to date, if it has one.
    pub(crate) fn tell_command(&self, path: &StepPath) -> Option<Command> {
        let Phase::Launched { id, .. } = self.node(path).phase else { return None };
        Some(Command::Tell { path: path.clone(), launch: id, mail: Box::new(self.mail_of(path)) })
    }

    pub(crate) fn tell(&mut self, path: &StepPath) {
        if !self.replaying {
            self.commands.extend(self.tell_command(path));
        }
    }

    pub(crate) fn queue_message(&mut self, path: &StepPath, message: Message) {
        let queued_at = self.state.clock.now;
        self.node_mut(path).messages.push(MessageRecord { message, queued_at, delivered_at: None });
        self.tell(path);
        // A loop's next pass may have begun while the message was on its way.
        for inner in self.state.nodes.inside(path) {
            if self.holding_loop(&inner) == Some(path) {
                self.tell(&inner);
            }
        }
    }

    pub(crate) fn note_delivered(&mut self, path: &StepPath, id: &str) {
        let now = self.state.clock.now;
        let is_own = self.node(path).messages.iter().any(|known| known.message.id == id);
        let holder = self.holding_loop(path).filter(|_| !is_own).unwrap_or(path).clone();
        let Some(known) = self.node_mut(&holder).messages.iter_mut().find(|known| known.message.id == id) else {
            return;
        };
        known.delivered_at = Some(now);
        let message = known.message.clone();
        // A message to a turn of a loop activity is for that turn alone.
        if !matches!(self.node(path).role, Role::Part(_)) {
            let heard = Heard { step: path.clone(), input: self.launch_input(path), message };
            self.state.heard.push(heard);
        }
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

//! What an agent is told.

use rondo_machine::{Facts, Message, Reason};
use rondo_spec::activity::{Access, Agent};
use rondo_spec::config::Crew;
use rondo_spec::policy::{ASK, Effective};
use rondo_spec::schema::Schema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conversation::Conversation;

/// The key of a task in the envelope that lists what people have told other agents about it.
pub const DIRECTIONS: &str = "directions";

const HAS_DIRECTIONS: &str = "\
A task's `directions` are what people who oversee this run have told its other agents, oldest first. They amend the \
task: do not fault or undo what they order.";
const PREAMBLE: &str = "\
You are carrying out one step of a Rondo workflow, and nobody can answer questions. Do what `instruction` and any \
`prompt` in the envelope below ask. `input` and `tasks` are the material to work on.";
const PREAMBLE_WITH_PERSON: &str = "\
You are carrying out one step of a Rondo workflow, and only `orbit.ask` gets a question answered. Do what `instruction` \
and any `prompt` in the envelope below ask. `input` and `tasks` are the material to work on.";
const WAS_STEERED: &str = "\
A person has sent you a message. A tool call that was under way was cut off for it; nobody refused that call.";
const WAS_ATTACHED: &str = "\
A person paused you to take over this conversation, and has now left it. A tool call that was under way was cut off; \
nobody refused it. Files may have changed.";
const MAY_EDIT: &str = "\
Work in the current folder and leave your changes there. Rondo commits them: do not stage, commit, push or switch \
branches yourself.";
const MAY_NOT_EDIT: &str = "This step is read-only: change no file in the current folder. Rondo does all committing.";
const HAS_TOOLS: &str = "\
The tools named in `tools` are served by the MCP server `rondo`, with underscores in place of dots. Rondo refuses any \
other of its tools.";
const HOW_TO_FAIL: &str = r#"If the work cannot be done, make your final message exactly this, with the reason filled in: {"schemaVersion":1,"status":"failed","error":{"message":"..."}}"#;

/// The crew, tools and tasks that dispatch resolved for an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentCall {
    pub crew_name: String,
    pub crew: Crew,
    /// The crew whose step this one takes, because that one's quota is used up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback_for: Option<String>,
    pub policy: Effective,
    /// The step's tasks, as the envelope shows them.
    pub tasks: Vec<Value>,
}

impl AgentCall {
    /// What the journal records about this choice.
    pub fn facts(&self) -> Facts {
        Facts {
            crew: Some(self.crew_name.clone()),
            fallback_for: self.fallback_for.clone(),
            provider: Some(self.crew.provider.name().into()),
            model: self.crew.model.clone(),
            effort: self.crew.effort.map(|effort| effort.name().into()),
            tools: self.policy.tools.clone(),
            notes: self.policy.notes.clone(),
            ..Facts::default()
        }
    }
}

/// The request for one turn of an agent.
pub struct Envelope<'a> {
    pub agent: &'a Agent,
    pub dispatch: &'a AgentCall,
    pub run_id: &'a str,
    /// The path of the step.
    pub step: &'a str,
    /// The step's input.
    pub input: &'a Value,
    /// The whole request of a loop's turn. A model reads it in place of the envelope's fields.
    pub prompt: Option<&'a str>,
    /// What the answer must satisfy.
    pub schema: Option<&'a Schema>,
    /// Why an earlier turn is continued, if one is.
    pub reason: Option<&'a Reason>,
    /// The other step in whose conversation the agent must go on.
    pub continues: Option<&'a str>,
}

/// What marks a message in a conversation.
pub(crate) fn tag(message: &Message) -> String {
    format!("[message {}]", message.id)
}

/// A person's message as a model reads it.
pub(crate) fn worded(message: &Message) -> String {
    let (tag, Message { by, text, .. }) = (tag(message), message);
    match &message.answers {
        Some(question) => format!("{tag} You asked: {question}\n{by} answers: {text}"),
        None => format!("{tag} {by}, who oversees this run, says: {text}"),
    }
}

impl Envelope<'_> {
    /// The request as a `command` provider reads it.
    pub fn to_json(&self, conversation: &Conversation, messages: &[Message]) -> Value {
        let mut envelope = self.fields();
        if let Some(reason) = self.repair() {
            envelope["repair"] = json!({"reason": reason, "previous": conversation.last_reply});
        }
        if let Some(message) = &conversation.follow_up {
            envelope["follow_up"] = json!({"message": message, "previous": conversation.last_reply});
        }
        if !messages.is_empty() {
            envelope["messages"] = json!(messages);
        }
        envelope
    }

    /// The request as a model reads it, followed by people's `messages`.
    pub fn to_prompt(&self, conversation: &Conversation, messages: &[Message]) -> String {
        Vec::from_iter([self.lead(conversation)].into_iter().chain(messages.iter().map(worded))).join("\n\n")
    }

    /// What a turn is for. One that goes on in a session leaves out what the session already holds.
    fn lead(&self, conversation: &Conversation) -> String {
        let go_on = |why: &str| format!("{why} Go on from where the work stands. {}", self.format());
        match (self.reason, &conversation.session) {
            (Some(Reason::FollowUp(message)), _) => return self.follow_up(message, conversation),
            (Some(Reason::Steered), Some(_)) => return go_on(WAS_STEERED),
            (Some(Reason::Asked(_)), Some(_)) => return go_on("Your question has been answered."),
            (Some(Reason::Attached), Some(_)) => return go_on(WAS_ATTACHED),
            _ => {}
        }
        let ask_again = |reason| match self.reason {
            Some(Reason::LeftOut(_)) => {
                format!("{reason}\nDo not redo finished work. Then give your final message again.")
            }
            _ => {
                format!("That final message cannot be used: {reason}\nDo not redo finished work. Give a corrected one.")
            }
        };
        match (self.repair(), &conversation.session, &conversation.last_reply) {
            (Some(reason), Some(_), _) => [ask_again(reason), self.format().into()].join("\n"),
            (Some(reason), None, previous) => format!(
                "{}\n\nAn earlier turn worked on this, and its final message was:\n{}\n\n{}",
                self.request(),
                previous.as_deref().unwrap_or_default(),
                ask_again(reason)
            ),
            // The request is given again, as the session may have been cut off before it was written down.
            (None, ..) if self.reason.is_some() => format!(
                "You were interrupted. So was any tool call or background work of yours; nobody refused it. \
                 Go on from where the work stands, and do not redo what is finished.\n\n{}",
                self.request()
            ),
            (None, ..) => self.request(),
        }
    }

    /// What an agent is told as it goes on from an earlier step or pass. Without a session it gets its request again.
    fn follow_up(&self, message: &str, conversation: &Conversation) -> String {
        match (&conversation.session, message) {
            (Some(_), "") => self.request(),
            (Some(_), message) if self.continues.is_some() => format!("{}\n{message}", self.request()),
            (Some(_), message) => format!("{message}\n\nGo on from where the work stands. {}", self.format()),
            (None, message) => format!(
                "{}\n\nAn earlier turn worked on this, and its final message was:\n{}\n\n{message}",
                self.request(),
                conversation.last_reply.as_deref().unwrap_or_default(),
            ),
        }
    }

    /// What was wrong with the last answer or its files, if this turn is to mend it.
    fn repair(&self) -> Option<&str> {
        match self.reason? {
            Reason::Repair(reason) | Reason::LeftOut(reason) => Some(reason),
            _ => None,
        }
    }

    /// The whole request as text, with the rules that apply to it.
    fn request(&self) -> String {
        let access = if self.agent.access == Access::Write { MAY_EDIT } else { MAY_NOT_EDIT };
        match (self.prompt, self.schema) {
            (Some(prompt), None) => format!("{prompt}\n\n{access}"),
            (Some(prompt), Some(schema)) => {
                format!("{prompt}\n\n{access}\n{}\noutput_schema: {}", self.format(), schema.as_json())
            }
            (None, _) => {
                let may_ask = self.dispatch.policy.callable.iter().any(|tool| tool == ASK);
                let mut rules = vec![if may_ask { PREAMBLE_WITH_PERSON } else { PREAMBLE }, access];
                if !self.dispatch.policy.callable.is_empty() {
                    rules.push(HAS_TOOLS);
                }
                if self.dispatch.tasks.iter().any(|task| task[DIRECTIONS].is_array()) {
                    rules.push(HAS_DIRECTIONS);
                }
                rules.extend([self.format(), HOW_TO_FAIL]);
                format!("{}\n\nExecution envelope:\n{}\n", rules.join("\n"), self.fields_once())
            }
        }
    }

    /// The rule for the final message. The CLIs' own schema flags are not used: they refuse ordinary schemas, and add
    /// retries that Rondo cannot bound.
    fn format(&self) -> &'static str {
        match self.schema {
            Some(_) => "Your final message must be one JSON value that satisfies `output_schema`, and nothing else.",
            None => "Your final message is the step's result.",
        }
    }

    /// The envelope without the fields that repeat others, since a model is paid for each word that it reads.
    fn fields_once(&self) -> Value {
        let mut fields = self.fields();
        let has_prompt = self.input["prompt"].is_string();
        if has_prompt && let Some(input) = fields["input"].as_object_mut() {
            input.shift_remove("prompt");
        }
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|key, _| key != "task" && (key != "prompt" || has_prompt));
        }
        fields
    }

    /// The envelope as a JSON object.
    fn fields(&self) -> Value {
        let Self { agent, dispatch, input, .. } = self;
        let prompt = self.prompt.or(input["prompt"].as_str());
        let mut fields = json!({
            "schemaVersion": 1,
            "instruction": agent.instruction,
            "prompt": prompt.map_or_else(|| input.to_string(), str::to_owned),
            "input": input,
            "run_id": self.run_id,
            "step": self.step,
            "model": dispatch.crew.model,
            "effort": dispatch.crew.effort,
            "tools": dispatch.policy.tools,
            "required_tools": dispatch.policy.required_tools,
            "tasks": dispatch.tasks,
            "output_schema": self.schema,
        });
        if let [task] = &dispatch.tasks[..] {
            fields["task"] = task.clone();
        }
        fields
    }
}

//! What an agent is told, and the envelope in which it may respond.

use rondo_machine::{Code, Failure, Reason};
use rondo_spec::activity::{Access, Agent};
use rondo_spec::schema::Schema;
use serde_json::{Value, json};

use super::conversation::Conversation;
use crate::{AgentCall, Context};

const PREAMBLE: &str = "\
You are carrying out one step of a Rondo workflow, and nobody can answer questions. Do what `instruction` and `prompt` \
in the envelope below ask. `input` and `tasks` are the material to work on.";
const MAY_EDIT: &str = "\
Work in the current folder and leave your changes there. Rondo commits them: do not stage, commit, push or switch \
branches yourself.";
const MAY_NOT_EDIT: &str = "This step is read-only: change no file in the current folder. Rondo does all committing.";
const HAS_TOOLS: &str = "\
The tools named in `tools` are served by the MCP server `rondo`, with underscores in place of dots. Rondo refuses any \
other of its tools.";
const HOW_TO_FAIL: &str = r#"If the work cannot be done, make your final message exactly this, with the reason filled in: {"schemaVersion":1,"status":"failed","error":{"message":"..."}}"#;

pub struct Envelope<'a> {
    pub context: &'a Context,
    pub agent: &'a Agent,
    pub dispatch: &'a AgentCall,
    /// Set for a loop's turn, which brings its own prompt.
    pub prompt: Option<&'a str>,
    pub schema: Option<&'a Schema>,
}

impl Envelope<'_> {
    /// As a `command` provider reads it.
    pub fn to_json(&self, conversation: &Conversation) -> Value {
        let mut envelope = self.fields();
        if let Some(reason) = self.repair() {
            envelope["repair"] = json!({"reason": reason, "previous": conversation.last_reply});
        }
        envelope
    }

    /// As a model reads it. A session that is repaired already holds the request.
    pub fn to_prompt(&self, conversation: &Conversation) -> String {
        let ask_again = |reason| {
            format!("That final message cannot be used: {reason}\nDo not redo finished work. Give a corrected one.")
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
            (None, ..) if self.context.request.launch.continuation.is_some() => format!(
                "You were interrupted. Go on from where the work stands, and do not redo what is finished.\n\n{}",
                self.request()
            ),
            (None, ..) => self.request(),
        }
    }

    fn repair(&self) -> Option<&str> {
        match &self.context.request.launch.continuation.as_ref()?.reason {
            Reason::Repair(reason) => Some(reason),
            _ => None,
        }
    }

    fn request(&self) -> String {
        let access = if self.agent.access == Access::Write { MAY_EDIT } else { MAY_NOT_EDIT };
        match (self.prompt, self.schema) {
            (Some(prompt), None) => format!("{prompt}\n\n{access}"),
            (Some(prompt), Some(schema)) => {
                format!("{prompt}\n\n{access}\n{}\noutput_schema: {}", self.format(), schema.as_json())
            }
            (None, _) => {
                let tools = (!self.dispatch.policy.callable.is_empty()).then_some(HAS_TOOLS);
                let rules = [Some(PREAMBLE), Some(access), tools, Some(self.format()), Some(HOW_TO_FAIL)];
                let rules: Vec<_> = rules.into_iter().flatten().collect();
                format!("{}\n\nExecution envelope:\n{}\n", rules.join("\n"), self.fields())
            }
        }
    }

    /// The CLIs' own schema flags are not used: they refuse ordinary schemas, and add retries that Rondo cannot bound.
    fn format(&self) -> &'static str {
        match self.schema {
            Some(_) => "Your final message must be one JSON value that satisfies `output_schema`, and nothing else.",
            None => "Your final message is the step's result.",
        }
    }

    fn fields(&self) -> Value {
        let Self { context, agent, dispatch, .. } = self;
        let prompt = self.prompt.or(context.input["prompt"].as_str());
        let mut fields = json!({
            "schemaVersion": 1,
            "instruction": agent.instruction,
            "prompt": prompt.map_or_else(|| context.input.to_string(), str::to_owned),
            "input": context.input,
            "run_id": context.request.run_id,
            "step": context.request.launch.path,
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

/// A response envelope.
pub struct Response<'a>(&'a Value);

impl<'a> Response<'a> {
    pub fn read(value: &'a Value) -> Option<Self> {
        (value["schemaVersion"] == 1 && value["status"].is_string()).then_some(Self(value))
    }

    pub fn into_result(self) -> Result<Value, Failure> {
        let Self(response) = self;
        let code = match response["status"].as_str().unwrap_or_default() {
            "success" if response["result"].is_null() => return Ok(json!({})),
            "success" => return Ok(response["result"].clone()),
            "failed" => Code::Failed,
            "timeout" => Code::Timeout,
            other => {
                let failure = Failure::new(Code::InvalidOutput, format!("the agent's status `{other}` is unknown"));
                return Err(failure.with_hint("respond with the status `success` or `failed`"));
            }
        };
        let error = &response["error"];
        let said: Vec<_> = [error, &error["code"], &error["message"]].into_iter().filter_map(Value::as_str).collect();
        let said = if said.is_empty() { "it gave no reason".into() } else { said.join(": ") };
        Err(Failure::new(code, format!("the agent failed: {said}")))
    }
}

//! `orbit.ask`: notes an agent's question, which a person is asked once the agent's turn has ended.

use rondo_machine::{AgentQuestion, Code, Failure, Message};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Tool, schema_of};
use crate::launch_folder::LaunchFolder;
use crate::{Context, actions};

pub const NAME: &str = rondo_spec::policy::ASK;
const MAX_OPTIONS: usize = 10;
const MAX_OPTION_CHARS: usize = 500;
const END_YOUR_TURN: &str = "Call no more tools, and end your turn now with one short line, in any format. The answer will be your next message.";

/// `orbit.ask`, which the gate serves itself.
pub fn tool() -> Tool {
    Tool {
        name: NAME.into(),
        description: "Ask a person what you cannot safely decide yourself. Your step waits for the answer, perhaps \
                      for hours. End your turn after the call: the answer comes as your next message."
            .into(),
        input_schema: schema_of::<Arguments>(),
    }
}

/// What an agent gives `orbit.ask`. It reads the comments on the fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// With all that a person needs who has not followed your work
    question: String,
    /// The answers that you see. The person may give another
    options: Option<Vec<String>>,
}

/// Carries out a call. A turn has one question.
pub fn call(context: &Context, arguments: &Value) -> Result<Value, Failure> {
    let Arguments { question, options } = actions::read(arguments, "the arguments")?;
    let options = options.unwrap_or_default();
    let fits = |text: &String, most| !text.trim().is_empty() && text.chars().count() <= most;
    if !fits(&question, Message::MAX_CHARS) {
        return Err(Failure::new(Code::InvalidInput, "`question` must have from 1 to 4,000 characters"));
    }
    if options.len() > MAX_OPTIONS || !options.iter().all(|option| fits(option, MAX_OPTION_CHARS)) {
        return Err(Failure::new(Code::InvalidInput, "`options` takes up to 10 texts of 1 to 500 characters"));
    }
    let masked = |text: &String| context.secrets.mask_text(text.trim()).into_owned();
    let asked = AgentQuestion { question: masked(&question), options: options.iter().map(masked).collect() };
    if context.found.question.set(asked.clone()).is_err() {
        let message = "only the first question of a turn is asked; ask this one after its answer";
        return Err(Failure::new(Code::InvalidInput, message).with_hint(END_YOUR_TURN));
    }
    LaunchFolder::at(&context.dir).save_question(&asked)?;
    Ok(json!({"asked": true, "next": END_YOUR_TURN}))
}

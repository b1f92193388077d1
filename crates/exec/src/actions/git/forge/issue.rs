//! `issue_get`: reads as much of an issue as may reach an agent.

use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::forge_of;
use super::watch::{Next, patiently};
use crate::actions::git::given;
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    issue: Value,
    #[serde(deserialize_with = "given")]
    label: Option<String>,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { issue, label } = actions::input(context)?;
    let named = match issue {
        Value::Number(number) => number.to_string(),
        Value::String(text) => text,
        _ => return Err(Failure::new(Code::InvalidInput, "`issue` must be the number of an issue, or its address")),
    };
    patiently(context, |repo, _, _| {
        let (forge, number) = forge_of(context, repo)?.for_issue(&named)?;
        Ok(Next::Done(json!(forge.issue(number, label.as_deref())?)))
    })
}

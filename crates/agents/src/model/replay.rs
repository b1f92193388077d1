//! Replies from a file: a JSON list of rounds, each an object of replies by agent.

use std::fs;

use rondo_machine::{Code, Failure};
use rondo_spec::Object;
use serde_json::Value;

use super::{ModelReply, ModelRequest};

/// The recorded reply for the request's round and agent.
pub(super) fn reply(request: &ModelRequest) -> Result<ModelReply, Failure> {
    let ModelRequest { round, agent, .. } = *request;
    let file = &request.endpoint.name;
    let failure = |why: String| Failure::new(Code::Setup, format!("cannot replay {file}: {why}"));
    let bytes = fs::read(file).map_err(|error| failure(error.to_string()))?;
    let rounds: Vec<Object> = serde_json::from_slice(&bytes).map_err(|error| failure(error.to_string()))?;
    let text = match rounds.get(round - 1).and_then(|replies| replies.get(agent)) {
        Some(Value::String(text)) => text.clone(),
        Some(answer) => format!("{answer:#}"),
        None => return Err(failure(format!("it has no reply for `{agent}` in round {round}"))),
    };
    Ok(ModelReply { text, cut_off: None, note: Some("the reply came from a file".into()) })
}

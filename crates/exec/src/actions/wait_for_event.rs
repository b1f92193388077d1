//! `wait_for_event`: waits for what `rondo signal` or the API brings.

use rondo_machine::{Awaited, Code, Ending, Failure, check_event_key};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::Value;

use super::{ActionDef, Files, Place};
use crate::Context;

pub const ACTION: ActionDef = ActionDef {
    info: ActionInfo::plain("wait_for_event"),
    place: Place::Engine { is_instant: |_| true },
    files: Files::Untouched,
    takes_folder_alone: false,
    run,
};

#[derive(Deserialize)]
struct Input {
    key: String,
}

fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { key } = super::input(context)?;
    check_event_key(&key).map_err(|why| Failure::new(Code::InvalidInput, format!("`key` {why}")))?;
    Ok(Ending::Wait(Awaited::Event { key }))
}

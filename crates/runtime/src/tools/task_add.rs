//! `orbit.task.add`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use rondo_spec::task::NewTask;
use serde_json::{Value, json};

use super::arguments::read;
use super::{Session, ToolDef, Trust};
use crate::{Result, tasks};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.add",
    description: "File a new task. It stays proposed until a person approves it. Search for a duplicate first.",
    open_to: Trust::Agent,
    input_schema: schema_of::<NewTask>,
    call,
};

/// Orbit's tasks have these fields, so instructions written for it send them. Here they become tags.
const KEPT_AS_TAGS: [&str; 2] = ["type", "complexity"];

fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let tags = KEPT_AS_TAGS.map(|key| Some(format!("{key}:{}", arguments.shift_remove(key)?.as_str()?)));
    let mut new: NewTask = read(arguments)?;
    new.tags.extend(tags.into_iter().flatten());
    Ok(json!(tasks::add(&session.caller, &session.workspace, new, session.once.as_deref())?))
}

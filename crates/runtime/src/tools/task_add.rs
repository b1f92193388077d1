//! `orbit.task.add`.

use rondo_spec::Object;
use rondo_spec::task::NewTask;
use serde_json::{Value, json};

use super::arguments::{object, read, task_fields, texts};
use super::{Session, ToolDef, Trust};
use crate::Result;

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.add",
    description: "File a new task. It stays proposed until a person approves it. Search for a duplicate first.",
    open_to: Trust::Agent,
    input_schema: || {
        let tools = texts("Exact names of tools that its agent needs. They cannot be changed later");
        object(&["title"], [task_fields(), json!({"required_tools": tools})])
    },
    call,
};

/// Orbit's tasks have these fields, so instructions written for it send them. Here they become tags.
const KEPT_AS_TAGS: [&str; 2] = ["type", "complexity"];

fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let tags = KEPT_AS_TAGS.map(|key| Some(format!("{key}:{}", arguments.shift_remove(key)?.as_str()?)));
    let mut new: NewTask = read(arguments)?;
    new.tags.extend(tags.into_iter().flatten());
    Ok(json!(session.runtime.add_task(&session.workspace, new, &session.actor, session.once.as_deref())?))
}

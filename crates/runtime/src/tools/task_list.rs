//! `orbit.task.list`.

use rondo_spec::Object;
use rondo_spec::task::{Priority, Status, Task};
use serde_json::{Value, json};

use super::arguments::{limit, object, one_of, read, take_limit, texts};
use super::{Session, ToolDef, Trust};
use crate::Result;

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.list",
    description: "List this workspace's tasks, newest first.",
    open_to: Trust::Agent,
    input_schema: || object(&[], [filters(), limit()]),
    call,
};

pub(super) fn filters() -> Value {
    json!({
        "status": {"type": "array", "items": one_of(&Status::ALL.map(Status::name)), "description": "Any of these"},
        "priority": one_of(&Priority::ALL.map(Priority::name)),
        "tags": texts("All of these"),
    })
}

pub(super) fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let limit = take_limit(&mut arguments)?;
    let tasks = session.runtime.tasks(&session.workspace, &read(arguments)?)?;
    let shown: Vec<_> = tasks.iter().take(limit as usize).map(Task::summary).collect();
    Ok(json!({"tasks": shown, "total": tasks.len()}))
}

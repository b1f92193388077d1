//! `orbit.task.list`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use rondo_spec::task::{Priority, Status, Task};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{DEFAULT_LIMIT, read};
use super::{Session, ToolDef, Trust};
use crate::Result;
use crate::tasks::{self, TaskFilter};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.list",
    description: "List this workspace's tasks, newest first.",
    open_to: Trust::Agent,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Arguments {
    /// A few distinctive words, in any order and letter case
    query: Option<String>,
    /// Any of these
    status: Vec<Status>,
    priority: Option<Priority>,
    /// All of these
    tags: Vec<String>,
    /// The most to return; 50 by default
    limit: Option<u32>,
}

pub(super) fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { query, status, priority, tags, limit } = read(arguments)?;
    let tasks = tasks::list(&session.caller, &session.workspace, &TaskFilter { status, priority, tags, query })?;
    let shown: Vec<_> = tasks.iter().take(limit.unwrap_or(DEFAULT_LIMIT) as usize).map(Task::summary).collect();
    Ok(json!({"tasks": shown, "total": tasks.len()}))
}

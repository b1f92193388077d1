//! `orbit.task.update`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use rondo_spec::task::TaskPatch;
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::arguments::{read, take_id};
use super::{Session, ToolDef, Trust};
use crate::{Result, tasks};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.update",
    description: "Change a task or comment on it. A list replaces the old one. Only a person can approve or close a \
        task, and one that you reword needs approval again.",
    open_to: Trust::Agent,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(JsonSchema)]
struct Arguments {
    /// A task's id, such as TASK-1
    id: String,
    #[serde(flatten)]
    patch: TaskPatch,
}

fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let arguments = Arguments { id: take_id(&mut arguments, "task_id")?, patch: read(arguments)? };
    Ok(json!(tasks::update(&session.caller, &session.workspace, &arguments.id, arguments.patch)?))
}

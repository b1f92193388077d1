//! `orbit.task.delete`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use serde_json::{Value, json};

use super::arguments::TaskId;
use super::{Session, ToolDef, Trust};
use crate::{Result, tasks};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.delete",
    description: "Delete a task for good, and return it as it was.",
    open_to: Trust::Person,
    input_schema: schema_of::<TaskId>,
    call,
};

fn call(session: &Session, arguments: Object) -> Result<Value> {
    Ok(json!(tasks::delete(&session.caller, &session.workspace, &TaskId::read(arguments)?.id)?))
}

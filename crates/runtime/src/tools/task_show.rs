//! `orbit.task.show`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use serde_json::{Value, json};

use super::arguments::TaskId;
use super::{Session, ToolDef, Trust};
use crate::{Result, tasks};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.show",
    description: "Read one task whole, with its comments and history.",
    open_to: Trust::Agent,
    input_schema: schema_of::<TaskId>,
    call,
};

fn call(session: &Session, arguments: Object) -> Result<Value> {
    Ok(json!(tasks::get(&session.caller, &session.workspace, &TaskId::read(arguments)?.id)?))
}

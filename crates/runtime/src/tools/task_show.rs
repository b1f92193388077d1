//! `orbit.task.show`.

use serde_json::json;

use super::arguments::{object, only_task_id, task_id};
use super::{ToolDef, Trust};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.show",
    description: "Read one task whole, with its comments and history.",
    open_to: Trust::Agent,
    input_schema: || object(&["id"], [task_id()]),
    call: |session, arguments| Ok(json!(session.runtime.task(&session.workspace, &only_task_id(arguments)?)?)),
};

//! `orbit.task.delete`.

use serde_json::json;

use super::arguments::{object, only_task_id, task_id};
use super::{ToolDef, Trust};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.delete",
    description: "Delete a task for good, and return it as it was.",
    open_to: Trust::Person,
    input_schema: || object(&["id"], [task_id()]),
    call: |session, arguments| Ok(json!(session.runtime.delete_task(&session.workspace, &only_task_id(arguments)?)?)),
};

//! `orbit.task.update`.

use rondo_spec::Object;
use rondo_spec::task::Status;
use serde_json::{Value, json};

use super::arguments::{object, one_of, read, take_id, task_fields, task_id, text};
use super::{Session, ToolDef, Trust};
use crate::Result;

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.task.update",
    description: "Change a task or comment on it. A list replaces the old one. Only a person can approve or close a \
        task, and one that you reword needs approval again.",
    open_to: Trust::Agent,
    input_schema: || {
        let own = json!({
            "status": one_of(&Status::ALL.map(Status::name)),
            "execution_summary": text("What was done, and how it was verified"),
            "comment": text("Added to its comments"),
        });
        object(&["id"], [task_id(), task_fields(), own])
    },
    call,
};

fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let id = take_id(&mut arguments, "task_id")?;
    Ok(json!(session.runtime.update_task(&session.workspace, &id, read(arguments)?, &session.actor)?))
}

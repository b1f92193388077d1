//! `orbit.search`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use serde_json::{Value, json};

use super::{Session, ToolDef, Trust, task_list};
use crate::{Error, Result};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.search",
    description: "Find the tasks, open or closed, whose text, comments or context files hold every word of a query.",
    open_to: Trust::Agent,
    input_schema,
    call,
};

/// The arguments of `orbit.task.list`, of which `query` must be given.
fn input_schema() -> Value {
    let mut schema = schema_of::<task_list::Arguments>();
    schema["required"] = json!(["query"]);
    schema
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    if !arguments.contains_key("query") {
        return Err(Error::invalid("the input needs a `query`"));
    }
    task_list::call(session, arguments)
}

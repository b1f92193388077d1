//! `orbit.search`.

use serde_json::json;

use super::arguments::{limit, object, text};
use super::{ToolDef, Trust, task_list};
use crate::Error;

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.search",
    description: "Find the tasks, open or closed, whose text, comments or context files hold every word of a query.",
    open_to: Trust::Agent,
    input_schema: || {
        let query = json!({"query": text("A few distinctive words, in any order and letter case")});
        object(&["query"], [query, task_list::filters(), limit()])
    },
    call: |session, arguments| match arguments.contains_key("query") {
        true => task_list::call(session, arguments),
        false => Err(Error::invalid("the input needs a `query`")),
    },
};

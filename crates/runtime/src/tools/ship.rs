//! `orbit.workflow.ship`.

use rondo_spec::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{object, one_of, read, text, texts};
use super::{Session, ToolDef, Trust};
use crate::{Delivery, Error, Result, RunSummary, ShipOptions};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.ship",
    description: "Ship approved tasks in the background, one run each: implement, check, review, commit, and then \
                  merge (mode local) or open a pull request (mode pr). Follow a run with orbit.workflow.run.show.",
    open_to: Trust::Agent,
    input_schema: || {
        let properties = json!({
            "task_ids": texts("Tasks in the backlog"),
            "mode": one_of(&["local", "pr"]),
            "base": text("The branch to deliver to; the workspace's by default"),
            "crew": text("The crew for its agents"),
        });
        object(&["task_ids"], [properties])
    },
    call,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    task_ids: Vec<String>,
    mode: Option<Delivery>,
    base: Option<String>,
    crew: Option<String>,
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { task_ids, mode, base, crew } = read(arguments)?;
    if task_ids.is_empty() {
        return Err(Error::invalid("`task_ids` must name at least one task"));
    }
    let options = ShipOptions { mode, base, crew, created_by: session.actor.to_string() };
    let shipped = session.runtime.shipper(&session.workspace, options)?.detach(&task_ids)?;
    let runs: Vec<_> = shipped.runs.iter().map(RunSummary::from).collect();
    Ok(json!({"runs": runs, "not_started": shipped.errors.iter().map(ToString::to_string).collect::<Vec<_>>()}))
}

//! `orbit.workflow.ship`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::read;
use super::{Session, ToolDef, Trust};
use crate::backlog::{Delivery, ShipOptions, Shipper};
use crate::runs::RunSummary;
use crate::{Error, Result};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.ship",
    description: "Ship approved tasks in the background, one run each: implement, check, review, commit, and then \
                  merge (mode local) or open a pull request (mode pr). Follow a run with orbit.workflow.run.show.",
    open_to: Trust::Agent,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Tasks in the backlog
    task_ids: Vec<String>,
    mode: Option<Delivery>,
    /// The branch to deliver to; the workspace's by default
    base: Option<String>,
    /// The crew for its agents
    crew: Option<String>,
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { task_ids, mode, base, crew } = read(arguments)?;
    if task_ids.is_empty() {
        return Err(Error::invalid("`task_ids` must name at least one task"));
    }
    let shipper =
        Shipper::new(&session.caller, &session.workspace, ShipOptions { mode, base, crew, ..ShipOptions::default() })?;
    let shipped = shipper.detach(&task_ids)?;
    let runs: Vec<_> = shipped.runs.iter().map(RunSummary::from).collect();
    Ok(json!({"runs": runs, "not_started": shipped.errors.iter().map(ToString::to_string).collect::<Vec<_>>()}))
}

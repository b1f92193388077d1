//! `orbit.workflow.run.list`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{DEFAULT_LIMIT, read};
use super::{Session, ToolDef, Trust};
use crate::runs::{self, RunSummary};
use crate::{Result, RunFilter, RunStatus};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.run.list",
    description: "List this workspace's runs, newest first.",
    open_to: Trust::Agent,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Arguments {
    /// Only this job's runs
    job: Option<String>,
    status: Vec<RunStatus>,
    /// The most to return; 50 by default
    limit: Option<u32>,
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { job, status, limit } = read(arguments)?;
    let (workspace, limit) = (Some(session.workspace.id.clone()), Some(limit.unwrap_or(DEFAULT_LIMIT)));
    let runs =
        runs::list(&session.caller, &RunFilter { workspace, job, statuses: status, limit, ..RunFilter::default() })?;
    Ok(json!({"runs": runs.iter().map(RunSummary::from).collect::<Vec<_>>()}))
}

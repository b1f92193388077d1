//! `orbit.workflow.run.list`.

use rondo_spec::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{limit, object, one_of, read, take_limit, text};
use super::{Session, ToolDef, Trust};
use crate::{Result, RunFilter, RunStatus, RunSummary};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.run.list",
    description: "List this workspace's runs, newest first.",
    open_to: Trust::Agent,
    input_schema: || {
        let status = json!({"type": "array", "items": one_of(&RunStatus::ALL.map(RunStatus::name))});
        object(&[], [json!({"job": text("Only this job's runs"), "status": status}), limit()])
    },
    call,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Arguments {
    job: Option<String>,
    status: Vec<RunStatus>,
}

fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let limit = Some(take_limit(&mut arguments)?);
    let Arguments { job, status } = read(arguments)?;
    let workspace = Some(session.workspace.id.clone());
    let runs = session.runtime.runs(&RunFilter { workspace, job, statuses: status, limit, ..RunFilter::default() })?;
    Ok(json!({"runs": runs.iter().map(RunSummary::from).collect::<Vec<_>>()}))
}

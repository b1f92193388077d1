//! `orbit.workflow.run.start`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::read;
use super::{Session, ToolDef, Trust};
use crate::Result;
use crate::runs::{self, Input, NewRun, RunSummary};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.run.start",
    description: "Start a job in the background and return its run. Follow it with orbit.workflow.run.show.",
    open_to: Trust::Mcp,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A job's name, or activity:NAME
    job: String,
    /// Laid over the job's default input
    #[serde(default)]
    input: Object,
    /// The tasks that its agents work on
    #[serde(default)]
    task_ids: Vec<String>,
    /// The crew for its agents
    crew: Option<String>,
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { job, input, task_ids, crew } = read(arguments)?;
    let input = Input { values: input, text: Vec::new() };
    let new = NewRun { source: job, input, tasks: task_ids, crew, once: session.once.clone(), ..NewRun::default() };
    let created = runs::create(&session.caller, &session.workspace, &new)?;
    let mut run = json!(RunSummary::from(&created.handle.detach()?));
    run["warnings"] = created.diagnostics.iter().map(ToString::to_string).chain(created.warnings).collect();
    Ok(run)
}

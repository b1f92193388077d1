//! `orbit.workflow.run.start`.

use rondo_spec::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{object, read, text, texts};
use super::{Session, ToolDef, Trust};
use crate::{Input, NewRun, Result, RunSummary};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.run.start",
    description: "Start a job in the background and return its run. Follow it with orbit.workflow.run.show.",
    open_to: Trust::Mcp,
    input_schema: || {
        let properties = json!({
            "job": text("A job's name, or activity:NAME"),
            "input": {"type": "object", "description": "Laid over the job's default input"},
            "task_ids": texts("The tasks that its agents work on"),
            "crew": text("The crew for its agents"),
        });
        object(&["job"], [properties])
    },
    call,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    job: String,
    #[serde(default)]
    input: Object,
    #[serde(default)]
    task_ids: Vec<String>,
    crew: Option<String>,
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { job, input, task_ids, crew } = read(arguments)?;
    let input = Input { values: input, text: Vec::new() };
    let created_by = session.actor.to_string();
    let once = session.once.clone();
    let new = NewRun { source: job, input, tasks: task_ids, crew, created_by, once, ..NewRun::default() };
    let created = session.runtime.create_run(&session.workspace, &new)?;
    let mut run = json!(RunSummary::from(&created.handle.detach()?));
    run["warnings"] = created.diagnostics.iter().map(ToString::to_string).chain(created.warnings).collect();
    Ok(run)
}

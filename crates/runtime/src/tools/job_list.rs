//! `orbit.workflow.job.list`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use rondo_spec::catalog::DefinitionKind;
use serde_json::{Value, json};

use super::{Session, ToolDef, Trust};
use crate::{Result, definitions};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.job.list",
    description: "List the jobs that can be started in this workspace, with the input that each takes.",
    open_to: Trust::Mcp,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(schemars::JsonSchema)]
struct Arguments {}

fn call(session: &Session, _: Object) -> Result<Value> {
    let catalog = definitions::catalog(&session.caller, &session.workspace, &[])?;
    let mut jobs = Vec::new();
    for definition in catalog.list(DefinitionKind::Job) {
        match catalog.job(&definition.name) {
            Ok(job) if job.disabled || job.subroutine => {}
            Ok(job) => jobs.push(json!({
                "name": job.name, "description": job.description,
                "default_input": job.default_input, "input_schema": job.input_schema,
            })),
            Err(error) => jobs.push(json!({"name": definition.name, "error": error.to_string()})),
        }
    }
    Ok(json!({"jobs": jobs}))
}

//! `orbit.workflow.run.show`.

use std::time::{Duration, Instant};

use rondo_exec::gate::schema_of;
use rondo_machine::StepStatus;
use rondo_spec::Object;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{read, take_id};
use super::{Session, ToolDef, Trust};
use crate::lock::POLL;
use crate::{Error, Result, Subject, runs};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.run.show",
    description: "Read a run's status, output and steps, and what it is asking a person. Only a person can answer.",
    open_to: Trust::Agent,
    input_schema: schema_of::<Arguments>,
    call,
};

/// MCP clients commonly give up after a minute.
const MAX_WAIT_SECONDS: u64 = 50;
/// The result goes into a model's context.
const MAX_STEPS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A run's id, or `last`
    id: String,
    /// A step's path: return that step alone, with its whole input and output
    step: Option<String>,
    /// Wait up to this long, at most 50, for it to end or to need a person
    #[serde(default)]
    wait_seconds: u64,
}

fn call(session: &Session, mut arguments: Object) -> Result<Value> {
    let Session { caller, workspace, .. } = session;
    let id = take_id(&mut arguments, "run_id")?;
    arguments.insert("id".into(), id.into());
    let Arguments { id, step, wait_seconds } = read(arguments)?;
    let mut run = runs::find(caller, workspace, &id)?;
    if run.workspace != workspace.id {
        return Err(Error::not_found(Subject::Run, &id).with_hint("a tool sees only the runs of its own workspace"));
    }
    let until = Instant::now() + Duration::from_secs(wait_seconds.min(MAX_WAIT_SECONDS));
    while run.status.needs_engine() && Instant::now() < until {
        std::thread::sleep(POLL);
        run = runs::get(caller, &run.id)?;
    }
    let mut view = runs::view(caller, &run)?;
    // A stranger chooses their own login, so that is a stranger's text too.
    view.pull_requests.iter_mut().for_each(|pull_request| pull_request.ignored.clear());
    let mut steps = std::mem::take(&mut view.steps);
    if let Some(path) = step {
        let found = steps.iter().find(|step| step.path.as_str() == path);
        return Ok(json!(found.ok_or_else(|| Error::not_found(Subject::Step, &path))?));
    }
    let mut shown = json!(view);
    if steps.len() > MAX_STEPS {
        shown["steps_left_out"] = (steps.len() - MAX_STEPS).into();
        steps.sort_by_key(|step| step.status == StepStatus::Completed);
    }
    let brief = steps.into_iter().take(MAX_STEPS).map(|step| {
        json!({
            "id": step.id, "path": step.path, "status": step.status, "attempts": step.attempts,
            "output": rondo_exec::gate::abridged(&step.output), "error": step.error,
        })
    });
    shown["steps"] = brief.collect();
    shown["questions"] = json!(runs::questions(caller, &run)?);
    Ok(shown)
}

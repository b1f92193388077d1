//! `orbit.workflow.ship`.

use rondo_exec::gate::schema_of;
use rondo_spec::Object;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::read;
use super::{Session, ToolDef, Trust};
use crate::backlog::{Delivery, ShipOptions, Shipper, Until};
use crate::runs::RunSummary;
use crate::{Error, Result};

pub(super) const TOOL: ToolDef = ToolDef {
    name: "orbit.workflow.ship",
    description: "Ship approved tasks in the background, one run each: implement, check, review, commit, and then \
                  merge (mode local) or open a pull request (mode pr), which it can see through until it is green or \
                  merged. Follow a run with orbit.workflow.run.show.",
    open_to: Trust::Agent,
    input_schema: schema_of::<Arguments>,
    call,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Tasks in the backlog
    #[serde(default)]
    task_ids: Vec<String>,
    /// The number or the address of an issue to file as a task and ship
    issue: Option<IssueName>,
    /// The label that somebody with write permission has put on that issue. A stranger's issue needs one
    label: Option<String>,
    mode: Option<Delivery>,
    /// The branch to deliver to; the workspace's by default
    base: Option<String>,
    /// The crew for its agents
    crew: Option<String>,
    /// How far to take the pull request
    until: Option<Until>,
    /// Take up each task's open pull request, in place of new work
    #[serde(default, rename = "continue")]
    continues: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum IssueName {
    Number(u64),
    Text(String),
}

fn call(session: &Session, arguments: Object) -> Result<Value> {
    let Arguments { mut task_ids, issue, label, mode, base, crew, until, continues } = read(arguments)?;
    if task_ids.is_empty() && issue.is_none() {
        return Err(Error::invalid("`task_ids` must name at least one task, unless `issue` is given"));
    }
    if label.is_some() && (issue.is_none() || !task_ids.is_empty()) {
        return Err(Error::invalid("`label` goes only with `issue`, and without `task_ids`"));
    }
    let options =
        ShipOptions { mode, base, crew, until: until.unwrap_or_default(), continues, label, ..ShipOptions::default() };
    let shipper = Shipper::new(&session.caller, &session.workspace, options)?;
    match issue {
        Some(IssueName::Number(number)) => task_ids.push(shipper.file_issue(&number.to_string())?.id),
        Some(IssueName::Text(text)) => task_ids.push(shipper.file_issue(&text)?.id),
        None => {}
    }
    let shipped = shipper.detach(&task_ids)?;
    let runs: Vec<_> = shipped.runs.iter().map(RunSummary::from).collect();
    Ok(json!({"runs": runs, "not_started": shipped.errors.iter().map(ToString::to_string).collect::<Vec<_>>()}))
}

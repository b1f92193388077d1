//! What steps and agents can ask of Rondo: its tools, and the [`actions`] on the store. A new tool is a file and a line
//! in [`ALL`].

mod actions;
mod arguments;
mod host;
mod job_list;
mod run_list;
mod run_show;
mod run_start;
mod search;
mod session;
mod ship;
mod step;
mod task_add;
mod task_delete;
mod task_list;
mod task_show;
mod task_update;

use std::sync::Arc;

use rondo_exec::gate::{self, Tool};
use rondo_machine::AuditEvent;
use rondo_spec::Object;
use rondo_spec::policy::ToolInfo;
use rondo_spec::suggest::choices;
use serde::Serialize;
use serde_json::Value;

pub use self::host::StepHost;
pub use self::session::Session;
pub use self::step::local_host;
use crate::access::Role;
use crate::audit::{self, Origin};
use crate::runtime::Registry;
use crate::{Caller, Error, Result, Subject, Workspace, definitions};

pub(crate) static REGISTRY: Registry = Registry {
    tools: || {
        names().map(|(name, open_to)| ToolInfo { name, agent_facing: open_to == Trust::Agent, active: true }).collect()
    },
    actions: actions::infos,
    host: |runtime, workspace, run, launch| Arc::new(StepHost::new(runtime.clone(), workspace.clone(), run, launch)),
};

const ALL: &[ToolDef] = &[
    search::TOOL,
    task_add::TOOL,
    task_delete::TOOL,
    task_list::TOOL,
    task_show::TOOL,
    task_update::TOOL,
    job_list::TOOL,
    run_list::TOOL,
    run_show::TOOL,
    run_start::TOOL,
    ship::TOOL,
];

struct ToolDef {
    name: &'static str,
    description: &'static str,
    /// The least trusted who may call it.
    open_to: Trust,
    input_schema: fn() -> Value,
    call: fn(&Session, Object) -> Result<Value>,
}

/// How far a caller of tools is trusted, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// A step of a run.
    Agent,
    /// A person's own agent, through `rondo mcp`.
    Mcp,
    Person,
}

/// A tool as a list shows it.
#[derive(Debug, Clone, Serialize)]
pub struct ToolView {
    #[serde(flatten)]
    pub tool: Tool,
    pub agent_facing: bool,
    pub open_to: Trust,
    pub active: bool,
}

impl ToolDef {
    fn tool(&self) -> Tool {
        Tool { name: self.name.into(), description: self.description.into(), input_schema: (self.input_schema)() }
    }
}

fn find(name: &str) -> Option<&'static ToolDef> {
    ALL.iter().find(|tool| tool.name == name)
}

/// Every tool's name, with who may call it. An agent's gate serves some itself.
fn names() -> impl Iterator<Item = (&'static str, Trust)> + Clone {
    ALL.iter().map(|tool| (tool.name, tool.open_to)).chain(gate::OWN_TOOLS.map(|name| (name, Trust::Agent)))
}

fn unknown(name: &str) -> Error {
    Error::not_found(Subject::Tool, name).with_hint(choices(name, names().map(|(name, _)| name)))
}

/// Every tool, with who may call it and whether it is active.
pub fn list(caller: &Caller) -> Result<Vec<ToolView>> {
    caller.require(Role::Viewer, "this")?;
    let view = |(ToolInfo { name, agent_facing, active }, (_, open_to))| {
        let tool = find(name).map(ToolDef::tool).or_else(|| gate::own_tool(name))?;
        Some(ToolView { tool, agent_facing, open_to, active })
    };
    Ok(definitions::tool_registry(&caller.runtime)?.into_iter().zip(names()).filter_map(view).collect())
}

/// Switches a tool on or off in every workspace, from the next launch on. `workspace` is where that is audited.
pub fn set_active(caller: &Caller, workspace: &Workspace, name: &str, active: bool) -> Result<ToolView> {
    caller.check_unlimited("switch tools")?;
    let view = list(caller)?.into_iter().find(|view| view.tool.name == name).ok_or_else(|| unknown(name))?;
    caller.runtime.store.set_tool_active(name, active)?;
    let (tool, by) = (name.into(), caller.name());
    let event = if active { AuditEvent::ToolEnabled { tool, by } } else { AuditEvent::ToolDisabled { tool, by } };
    audit::record(&caller.runtime, Origin { workspace: &workspace.id, run: None, step: None }, &event)?;
    Ok(ToolView { active, ..view })
}

/// A tool's description and input schema.
pub fn describe(name: &str) -> Option<(String, Value)> {
    find(name).map(|tool| (tool.description.into(), (tool.input_schema)()))
}

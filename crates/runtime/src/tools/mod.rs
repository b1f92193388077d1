//! Rondo's tools. A new one is a file and a line in [`ALL`].

mod arguments;
mod job_list;
mod run_list;
mod run_show;
mod run_start;
mod search;
mod session;
mod ship;
mod task_add;
mod task_delete;
mod task_list;
mod task_show;
mod task_update;

use rondo_exec::gate::{self, Tool};
use rondo_machine::Failure;
use rondo_spec::Object;
use rondo_spec::policy::ToolInfo;
use rondo_spec::suggest::choices;
use rondo_spec::task::Actor;
use rondo_store::AuditEntry;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::session::Session;
use crate::host::StepHost;
use crate::{Error, Result, Runtime, Workspace, now};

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

/// Every tool's name, with who may call it. An agent's gate serves `proc.spawn` itself.
fn names() -> impl Iterator<Item = (&'static str, Trust)> + Clone {
    ALL.iter().map(|tool| (tool.name, tool.open_to)).chain([(gate::SPAWN_TOOL, Trust::Agent)])
}

fn unknown(name: &str) -> Error {
    Error::not_found("tool", name).with_hint(choices(name, names().map(|(name, _)| name)))
}

pub fn registry(runtime: &Runtime) -> Result<Vec<ToolInfo>> {
    let disabled = runtime.store.disabled_tools()?;
    let info = |(name, open_to)| ToolInfo {
        name,
        agent_facing: open_to == Trust::Agent,
        active: !disabled.iter().any(|off| off == name),
    };
    Ok(names().map(info).collect())
}

impl Runtime {
    pub fn tools(&self) -> Result<Vec<ToolView>> {
        let view = |(ToolInfo { name, agent_facing, active }, (_, open_to))| {
            let tool = find(name).map_or_else(gate::spawn_tool, ToolDef::tool);
            ToolView { tool, agent_facing, open_to, active }
        };
        Ok(registry(self)?.into_iter().zip(names()).map(view).collect())
    }

    /// Applies to every workspace, from the next launch on. `workspace` is where it is audited.
    pub fn set_tool_active(&self, workspace: &Workspace, name: &str, active: bool, by: &str) -> Result<ToolView> {
        let view = self.tools()?.into_iter().find(|view| view.tool.name == name).ok_or_else(|| unknown(name))?;
        self.store.set_tool_active(name, active)?;
        self.store.audit(&AuditEntry {
            at: now(),
            workspace: workspace.id.clone(),
            run: None,
            step: None,
            event: if active { "tool.enabled" } else { "tool.disabled" }.into(),
            detail: json!({"tool": name, "by": by}),
        })?;
        Ok(ToolView { active, ..view })
    }
}

/// Why no job could ever call `name`, if none could.
pub(crate) fn denial_to_jobs(name: &str) -> Option<Error> {
    session::denial(name, Trust::Agent, &[])
}

pub(crate) fn describe(name: &str) -> Option<(String, Value)> {
    find(name).map(|tool| (tool.description.into(), (tool.input_schema)()))
}

/// For a call that the step's gate has admitted, or that one of Rondo's own actions makes.
pub(crate) fn call_from_step(host: &StepHost, name: &str, arguments: Value) -> Result<Value, Failure> {
    let mut session = Session::of_step(&host.runtime, &host.workspace, &host.run_id, host.step.as_str());
    session.once.clone_from(&host.once);
    if !host.serves_agent {
        session.actor = Actor::Engine(host.run_id.clone());
    }
    Ok(session.run(name, arguments)?)
}

//! Calls that have no activity's policy: a person's, those through `rondo mcp`, and a job's own.

use rondo_exec::gate::{self, Tool, Tools};
use rondo_machine::{Code, Failure};
use rondo_spec::json::check_fields;
use rondo_spec::task::Actor;
use rondo_store::AuditEntry;
use serde_json::{Value, json};

use super::{ALL, ToolDef, Trust, find, unknown};
use crate::{Error, Result, Runtime, Workspace, now};

/// Who calls tools, and in which workspace.
#[derive(Debug, Clone)]
pub struct Session {
    pub(super) runtime: Runtime,
    pub(super) workspace: Workspace,
    pub actor: Actor,
    trust: Trust,
    /// The run and the step that calls.
    place: Option<(String, String)>,
    /// Set when the call may be repeated after a crash, and must not take effect twice.
    pub(crate) once: Option<String>,
}

impl Session {
    pub fn of_person(runtime: &Runtime, workspace: &Workspace, name: &str) -> Self {
        let (runtime, workspace) = (runtime.clone(), workspace.clone());
        Self { runtime, workspace, actor: Actor::Person(name.into()), trust: Trust::Person, place: None, once: None }
    }

    /// The agent of the person `name`. To tasks it is an agent like any other.
    pub fn of_mcp(runtime: &Runtime, workspace: &Workspace, name: &str) -> Self {
        let actor = Actor::Agent(format!("mcp:{name}"));
        Self { actor, trust: Trust::Mcp, ..Self::of_person(runtime, workspace, name) }
    }

    pub fn of_step(runtime: &Runtime, workspace: &Workspace, run: &str, step: &str) -> Self {
        let (actor, place) = (Actor::Agent(format!("{run}/{step}")), Some((run.into(), step.into())));
        Self { actor, trust: Trust::Agent, place, ..Self::of_person(runtime, workspace, run) }
    }

    /// Admits or denies the call, and gives `audit` the record of it.
    pub(crate) fn call_audited(
        &self,
        name: &str,
        arguments: Value,
        audit: impl Fn(&str, Value) -> Result<(), Failure>,
    ) -> Result<Value, Failure> {
        let mut detail = json!({"tool": name, "arguments": gate::abridged(&arguments), "by": self.actor.to_string()});
        if let Some(denial) = denial(name, self.trust, &self.runtime.store.disabled_tools()?) {
            detail["reason"] = denial.message.as_str().into();
            audit("tool.denied", detail)?;
            return Err(Failure { code: Code::Policy, ..denial.into() });
        }
        audit("tool.called", detail)?;
        self.run(name, arguments).or_else(|error| {
            audit("tool.failed", json!({"tool": name, "error": error.message}))?;
            Err(error.into())
        })
    }

    pub(super) fn run(&self, name: &str, arguments: Value) -> Result<Value> {
        let tool = find(name).ok_or_else(|| unknown(name))?;
        let Value::Object(mut arguments) = arguments else {
            return Err(Error::invalid(format!("the arguments of `{name}` must be a JSON object")));
        };
        check_fields(&arguments).map_err(|fault| Error::invalid(format!("an argument of `{name}` {fault}")))?;
        // Models write null for what they mean to leave out, and one value for a list of one.
        arguments.retain(|_, value| !value.is_null());
        let schema = (tool.input_schema)();
        for (key, value) in &mut arguments {
            if schema["properties"][key]["type"] == "array" && !value.is_array() {
                *value = json!([value.take()]);
            }
        }
        (tool.call)(self, arguments)
    }
}

pub(super) fn denial(name: &str, trust: Trust, disabled: &[String]) -> Option<Error> {
    let deny = |why: &str, hint: String| Some(Error::refused(format!("denied: `{name}` {why}")).with_hint(hint));
    match find(name) {
        None if name == gate::SPAWN_TOOL => {
            deny("is served only to an agent in a step", "run the program itself, or in a `local_shell` step".into())
        }
        None => Some(unknown(name)),
        Some(tool) if tool.open_to > trust => {
            deny("is not agent-facing", format!("a person can run `rondo tool call {name}`"))
        }
        Some(_) if disabled.iter().any(|off| off == name) => {
            deny("is inactive", format!("a person can run `rondo tool enable {name}`"))
        }
        Some(_) => None,
    }
}

impl Tools for Session {
    fn list(&self) -> Result<Vec<Tool>, Failure> {
        let disabled = self.runtime.store.disabled_tools()?;
        Ok(ALL.iter().filter(|tool| denial(tool.name, self.trust, &disabled).is_none()).map(ToolDef::tool).collect())
    }

    fn call(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        let name = ALL.iter().find(|tool| gate::mcp_name(tool.name) == name).map_or(name, |tool| tool.name);
        self.call_audited(name, arguments, |event, detail| {
            let (workspace, (run, step)) = (self.workspace.id.clone(), self.place.clone().unzip());
            Ok(self.runtime.store.audit(&AuditEntry {
                at: now(),
                workspace,
                run,
                step,
                event: event.into(),
                detail,
            })?)
        })
    }
}

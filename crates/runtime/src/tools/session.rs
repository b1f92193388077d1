//! Calls that have no activity's policy: a person's, those through `rondo mcp`, and a job's own.

use rondo_exec::gate::{self, Tool, Tools};
use rondo_machine::{AuditEvent, Code, Failure};
use rondo_spec::json::check_fields;
use rondo_spec::policy::{ASK, SPAWN};
use rondo_spec::task::Actor;
use serde_json::{Value, json};

use super::{ALL, ToolDef, Trust, find, unknown};
use crate::audit::{self, Origin};
use crate::{Caller, Error, Result, Runtime, Workspace};

/// Who calls tools, and in which workspace.
#[derive(Debug, Clone)]
pub struct Session {
    pub(super) caller: Caller,
    pub(super) workspace: Workspace,
    trust: Trust,
    /// The run and the step that calls.
    place: Option<(String, String)>,
    /// Set when the call may be repeated after a crash, and must not take effect twice.
    pub(super) once: Option<String>,
}

impl Session {
    /// A person's own calls.
    pub fn of_person(caller: &Caller, workspace: &Workspace) -> Self {
        Self { caller: caller.clone(), workspace: workspace.clone(), trust: Trust::Person, place: None, once: None }
    }

    /// The calls of a person's own agent. To tasks it is an agent like any other.
    pub fn of_mcp(person: &Caller, workspace: &Workspace) -> Self {
        let agent = person.acting_as(Actor::Agent(format!("mcp:{}", person.name())));
        Self { trust: Trust::Mcp, ..Self::of_person(&agent, workspace) }
    }

    /// The calls of a step, which has an agent's authority.
    pub fn of_step(runtime: &Runtime, workspace: &Workspace, run: &str, step: &str) -> Self {
        let agent = Caller::unlimited(runtime, Actor::Agent(format!("{run}/{step}")));
        Self { trust: Trust::Agent, place: Some((run.into(), step.into())), ..Self::of_person(&agent, workspace) }
    }

    /// The same session for one call that may be repeated. Of several with the same `key`, only the first takes effect.
    pub fn once(self, key: String) -> Self {
        Self { once: Some(key), ..self }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Admits or denies the call, and gives `audit` the record of it.
    pub(super) fn call_audited(
        &self,
        name: &str,
        arguments: Value,
        audit: impl Fn(AuditEvent) -> Result<(), Failure>,
    ) -> Result<Value, Failure> {
        let (tool, shown, by) = (name.to_owned(), gate::abridged(&arguments), Some(self.caller.name()));
        if let Some(denial) = denial(name, self.trust, &self.caller.runtime.store.disabled_tools()?) {
            let reason = denial.message.clone();
            audit(AuditEvent::ToolDenied { tool, arguments: shown, by, reason, on_denial: None })?;
            return Err(Failure { code: Code::Policy, ..denial.into() });
        }
        audit(AuditEvent::ToolCalled { tool, arguments: shown, by })?;
        match self.run(name, arguments) {
            Ok(result) => Ok(result),
            Err(error) => {
                audit(AuditEvent::ToolFailed { tool: name.into(), error: error.message.clone() })?;
                Err(error.into())
            }
        }
    }

    /// Carries out a call that has been admitted.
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

/// Why a caller with this trust may not call the tool, if they may not.
pub(super) fn denial(name: &str, trust: Trust, disabled: &[String]) -> Option<Error> {
    let deny = |why: &str, hint: String| Some(Error::refused(format!("denied: `{name}` {why}")).with_hint(hint));
    match find(name) {
        None if name == ASK => {
            deny("is served only to an agent in a step", "ask with an `approval` or `quiz` step".into())
        }
        None if name == SPAWN => {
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
        let disabled = self.caller.runtime.store.disabled_tools()?;
        Ok(ALL.iter().filter(|tool| denial(tool.name, self.trust, &disabled).is_none()).map(ToolDef::tool).collect())
    }

    fn call(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        let name = ALL.iter().find(|tool| gate::mcp_name(tool.name) == name).map_or(name, |tool| tool.name);
        let (run, step) = self.place.as_ref().map(|(run, step)| (run.as_str(), step.as_str())).unzip();
        let origin = Origin { workspace: &self.workspace.id, run, step };
        self.call_audited(name, arguments, |event| Ok(audit::record(&self.caller.runtime, origin, &event)?))
    }
}

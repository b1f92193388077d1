//! `orbit_tool_call`: calls one of Rondo's tools from a job, with an agent's authority.

use rondo_exec::Context;
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::keys;
use rondo_spec::keys::{Key, any, defined, map_of};
use rondo_spec::vocabulary::{ActionInfo, ConfigFault};
use serde_json::{Value, json};

use super::StoreAction;
use crate::tools::StepHost;
use crate::tools::{Session, Trust, session};

pub(super) const ACTION: StoreAction =
    StoreAction { info: ActionInfo { name: "orbit_tool_call", config_keys: KEYS, check_config, writes: false }, run };

const KEYS: &[Key] = keys! {
    /// The tool to call, unless the step's input names one.
    Optional "tool_name": defined("tool"),
    /// Its arguments, unless the step's input has them.
    Optional "args": map_of(any()),
};

fn check_config(config: &Value) -> Vec<ConfigFault> {
    let mut faults = Vec::new();
    if let Some(name) = config.get("tool_name")
        && let Some(denial) = session::denial(name.as_str().unwrap_or(&name.to_string()), Trust::Agent, &[])
    {
        faults.push(ConfigFault { key: Some("tool_name"), message: denial.message, hint: denial.hint });
    }
    if config.get("args").is_some_and(|args| !args.is_object()) {
        faults.push(ConfigFault { key: Some("args"), message: "`args` must be a mapping".into(), hint: None });
    }
    faults
}

fn run(host: &StepHost, context: &Context, config: &Value) -> Result<Ending, Failure> {
    let given = |key| [&context.input[key], &config[key]].into_iter().find(|value| !value.is_null());
    let name = given("tool_name").and_then(Value::as_str).ok_or_else(|| {
        Failure::new(Code::InvalidInput, "`orbit_tool_call` needs a `tool_name`")
            .with_hint("give it in the step's `default_input` or the activity's `config`")
    })?;
    // A job often passes on what an agent wrote, so it cannot have more authority than one.
    let mut session = Session::of_step(&host.runtime, &host.workspace, &host.run_id, host.step.as_str());
    session.once = Some(context.request.step_key());
    let arguments = given("args").map_or_else(|| json!({}), Value::clone);
    context.done(&session.call_audited(name, arguments, |event| context.host.audit(event))?)
}

//! Rondo's tools.

use rondo_machine::{Code, Failure};
use rondo_spec::policy::ToolInfo;
use serde_json::Value;

use crate::host::StepHost;
use crate::{Result, Runtime};

pub fn registry(_: &Runtime) -> Result<Vec<ToolInfo>> {
    Ok(vec![ToolInfo { name: "orbit.task.show", agent_facing: true, active: true }])
}

pub(crate) fn describe(_name: &str) -> Option<(String, Value)> {
    None
}

pub(crate) fn call_from_step(_: &StepHost, name: &str, _arguments: Value) -> Result<Value, Failure> {
    Err(Failure::new(Code::Setup, format!("`{name}` is not served")))
}

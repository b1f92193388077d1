//! The envelope in which an agent may respond.

use rondo_machine::{Code, Failure};
use serde_json::{Value, json};

/// A response envelope.
pub struct Response<'a>(&'a Value);

impl<'a> Response<'a> {
    /// `value` as a response, if it has that form.
    pub fn read(value: &'a Value) -> Option<Self> {
        if value["schemaVersion"] == 1 && value["status"].is_string() { Some(Self(value)) } else { None }
    }

    /// Its `result`, or the failure that it reports.
    pub fn into_result(self) -> Result<Value, Failure> {
        let Self(response) = self;
        let code = match response["status"].as_str().unwrap_or_default() {
            "success" if response["result"].is_null() => return Ok(json!({})),
            "success" => return Ok(response["result"].clone()),
            "failed" => Code::Failed,
            "timeout" => Code::Timeout,
            other => {
                let failure = Failure::new(Code::InvalidOutput, format!("the agent's status `{other}` is unknown"));
                return Err(failure.with_hint("respond with the status `success` or `failed`"));
            }
        };
        let error = &response["error"];
        let said: Vec<_> = [error, &error["code"], &error["message"]].into_iter().filter_map(Value::as_str).collect();
        let said = if said.is_empty() { "it gave no reason".into() } else { said.join(": ") };
        Err(Failure::new(code, format!("the agent failed: {said}")))
    }
}

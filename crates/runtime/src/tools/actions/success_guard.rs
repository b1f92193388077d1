//! `pipeline_success_guard`: turns child runs that did not succeed into a failure.

use rondo_exec::Context;
use rondo_exec::actions::input;
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use crate::tools::StepHost;

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain("pipeline_success_guard"), run };

#[derive(Deserialize)]
struct Guard {
    result: Option<Value>,
    results: Option<Vec<Value>>,
    context: Option<String>,
}

fn run(_: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let guard: Guard = input(context)?;
    if guard.result.is_none() && guard.results.is_none() {
        return Err(Failure::new(Code::InvalidInput, "`pipeline_success_guard` needs `result` or `results`"));
    }
    let results: Vec<_> = guard.result.iter().chain(guard.results.iter().flatten()).collect();
    let failed: Vec<_> =
        results.iter().filter(|result| !matches!(result["status"].as_str(), Some("succeeded" | "success"))).collect();
    let Some(first) = failed.first() else {
        return context.done(&json!({ "succeeded": true, "checked_count": results.len() }));
    };
    let text = |key: &str, missing| first[key].as_str().unwrap_or(missing);
    let message = format!(
        "{}: {} of {} did not succeed; the first, {}, is {}: {}",
        guard.context.as_deref().unwrap_or("child runs"),
        failed.len(),
        results.len(),
        text("run_id", "which has no id"),
        text("status", "without a status"),
        text("error", "no reason given"),
    );
    Err(Failure::new(Code::Failed, message))
}

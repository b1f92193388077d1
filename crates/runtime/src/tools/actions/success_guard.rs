//! `pipeline_success_guard`: turns child runs that did not succeed into a failure. Tried again, it resumes them.

use std::time::Duration;

use rondo_exec::Context;
use rondo_exec::actions::input;
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::frozen::GUARD;
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use super::invoke::{Followed, Memo, follow};
use crate::lock::POLL;
use crate::runs::{self, Resume};
use crate::tools::StepHost;
use crate::{Run, RunStatus, engine};

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain(GUARD), run };

#[derive(Deserialize)]
struct Guard {
    result: Option<Value>,
    results: Option<Vec<Value>>,
    context: Option<String>,
}

fn run(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let guard: Guard = input(context)?;
    if guard.result.is_none() && guard.results.is_none() {
        return Err(Failure::new(Code::InvalidInput, "`pipeline_success_guard` needs `result` or `results`"));
    }
    let mut results: Vec<_> = guard.result.into_iter().chain(guard.results.into_iter().flatten()).collect();
    if let Some(waiting) = bring_up_to_date(host, context, &mut results)? {
        return Ok(waiting);
    }
    let failed: Vec<_> = results.iter().filter(|result| !has_succeeded(result)).collect();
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

fn has_succeeded(result: &Value) -> bool {
    matches!(result["status"].as_str(), Some("succeeded" | "success"))
}

/// Takes the present result of each of this run's children that had not succeeded. On a later attempt those are resumed
/// first, since nothing else could make it end differently. Gives the launch's ending if one of them is waiting.
fn bring_up_to_date(host: &StepHost, context: &Context, results: &mut [Value]) -> Result<Option<Ending>, Failure> {
    let (runtime, caller) = (&host.runtime, host.engine());
    let resumes = context.request.launch.attempt > 1 && Memo::of(context)?.is_none();
    let mut children = Vec::new();
    for result in results.iter_mut().filter(|result| !has_succeeded(result)) {
        let child = result["run_id"].as_str().map(|id| runtime.store.run(id)).transpose()?.flatten();
        let Some(child) = child.filter(|child| child.parent.as_ref() == Some(&host.run_id)) else { continue };
        if resumes && child.status != RunStatus::Completed {
            runs::resume(&caller, &child, Resume::default())?.detach()?;
        }
        children.push((result, child.id));
    }
    for (result, id) in children {
        let child = match follow(host, context, engine::current(runtime, &id)?, Duration::MAX)? {
            Followed::Ended(child) | Followed::Late(child) => child,
            Followed::Waits(ending) => return Ok(Some(ending)),
        };
        if child.status == RunStatus::Completed && runs::objection_to(runtime, &child)?.is_none() {
            revise(host, context, &child)?;
            result["status"] = "succeeded".into();
        } else if context.request.launch.attempt > 1 {
            *result = runs::child_result(&caller, &child, child.status.name())?;
        }
    }
    Ok(None)
}

/// Gives the run a child's later result, and waits until it has that, so that no step after this one reads the earlier.
fn revise(host: &StepHost, context: &Context, child: &Run) -> Result<(), Failure> {
    let (runtime, run) = (&host.runtime, host.runtime.stored_run(&host.run_id)?);
    let event = runs::revision(&host.engine(), child)?;
    runtime.store.post(run.key, std::slice::from_ref(&event), true, runtime.now())?;
    engine::wake(runtime, &run)?;
    while runtime.store.signals(run.key)?.iter().any(|signal| signal.entry.event == event) {
        context.stop.sleep(POLL)?;
    }
    Ok(())
}

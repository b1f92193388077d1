//! A child run's result as its parent reads it, also when that result has changed since the parent took it.

use rondo_machine::{Event, Payload};
use serde_json::{Value, json};

use crate::{Caller, Result, Run, RunFilter, RunStatus};

/// The output of `invoke_and_wait` for a child that has ended. `status` is its word for how.
pub(crate) fn child_result(caller: &Caller, child: &Run, status: &str) -> Result<Value> {
    let view = super::view_without_steps(caller, child)?;
    let (status, error) = match super::objection_to(&caller.runtime, child)? {
        Some(objection) => ("failed", Some(objection.message)),
        None => (status, view.summary.error.map(|error| error.message)),
    };
    Ok(json!({
        "run_id": child.id,
        "status": status,
        "finished_at": view.summary.finished_at,
        "duration_ms": child.finished_at.map(|at| at - child.created_at),
        "error": error,
        "skipped": false,
        "output": view.output,
    }))
}

/// The event that gives a parent the result of a child which has completed after all.
pub(crate) fn revision(caller: &Caller, child: &Run) -> Result<Event> {
    let output = Payload::store(&child_result(caller, child, "succeeded")?, &caller.runtime.store.blobs)?;
    Ok(Event::Revised { run: child.id.clone(), output })
}

/// A [`revision`] for each child that has completed since `parent` ended.
pub(super) fn revisions(caller: &Caller, parent: &Run) -> Result<Vec<Event>> {
    let filter =
        RunFilter { parent: Some(parent.id.clone()), statuses: vec![RunStatus::Completed], ..RunFilter::default() };
    let children = caller.runtime.store.runs(&filter)?;
    let mut events = Vec::new();
    for child in children.iter().filter(|child| child.finished_at > parent.finished_at) {
        if super::objection_to(&caller.runtime, child)?.is_none() {
            events.push(revision(caller, child)?);
        }
    }
    Ok(events)
}

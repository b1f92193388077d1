//! Events from outside, for a run's `wait_for_event` steps.

use std::collections::BTreeSet;

use rondo_machine::{Payload, Wait, check_event_key};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::Role;
use crate::{Caller, Error, Result, Run, RunStatus, Runtime, engine};

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutsideEvent {
    /// The `key` of the step that it is for.
    pub key: String,
    #[serde(default)]
    pub payload: Value,
    /// Tells it from other events with that key. Without one, an event with the same payload is a repeat.
    #[serde(default)]
    pub id: Option<String>,
}

/// What became of an event.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Delivery {
    pub run_id: String,
    pub key: String,
    /// The run has had it before, so it was dropped.
    pub is_repeat: bool,
    /// The keys that steps were waiting for when it came. If its own is not among them, it is kept for a later step.
    pub awaited_keys: Vec<String>,
    /// When the run goes on, if it could not be taken up at once.
    pub note: Option<String>,
}

/// Puts an event in the run's inbox, where it is kept until a step waits for it. A waiting run goes on in the background.
pub fn signal(caller: &Caller, run: &Run, OutsideEvent { key, payload, id }: OutsideEvent) -> Result<Delivery> {
    caller.check(Role::Operator, &run.workspace)?;
    let runtime = &caller.runtime;
    let id = id.unwrap_or_else(|| {
        let mut sorted = payload.clone();
        sorted.sort_all_objects();
        rondo_store::digest(sorted.to_string().as_bytes())
    });
    for (name, text) in [("key", &key), ("id", &id)] {
        check_event_key(text).map_err(|why| Error::field(name, format!("it {why}")))?;
    }
    // A sender that tries again is told that its event arrived, also if that event let the run complete.
    if run.status == RunStatus::Completed && !runtime.store.has_event(run.key, &key, &id)? {
        return Err(Error::refused(format!("run {} has already completed", run.id)));
    }
    let output = Payload::store(&json!({"key": key, "payload": payload}), &runtime.store.blobs)?;
    let awaited_keys = awaited_keys(runtime, run)?;
    let is_new = runtime.store.post_once(run.key, &key, &id, output, runtime.now())?;
    engine::wake(runtime, run)?;
    Ok(Delivery {
        run_id: run.id.clone(),
        key,
        is_repeat: !is_new,
        awaited_keys,
        note: engine::why_left(runtime, &run.id)?,
    })
}

/// When a run goes on that has been signalled and that nothing has taken up. `None` for any other run.
pub fn why_left(caller: &Caller, run: &Run) -> Result<Option<String>> {
    caller.check(Role::Viewer, &run.workspace)?;
    engine::why_left(&caller.runtime, &run.id)
}

fn awaited_keys(runtime: &Runtime, run: &Run) -> Result<Vec<String>> {
    let keys = runtime.waits(run)?.into_iter().filter_map(|wait| match wait {
        Wait::Event { key, about: None, .. } => Some(key),
        _ => None,
    });
    Ok(Vec::from_iter(BTreeSet::from_iter(keys)))
}

//! How a definition's `spec` maps to the fields that changelogs record and the API shows.
//!
//! A file keeps the settings of an `agent_loop` or `deterministic` directly in its `spec`. Here they are its `config`.
//! A stored pipeline is a job whose steps name activities by id.

use rondo_spec::Object;
use rondo_spec::catalog::DefinitionKind;
use rondo_spec::job::Edge;
use serde_json::{Value, json};

use super::{DefinitionRecord, DefinitionStatus};

/// The keys of an activity's spec that are never part of `config`.
pub const OUTER_KEYS: [&str; 4] = ["type", "description", "harness", "model_id"];
/// What a step's `target` has before the name or id of its activity.
pub const TARGET_PREFIX: &str = "activity:";

/// Whether an activity keeps its settings directly in its spec.
pub fn is_flat(spec: &Value) -> bool {
    spec["type"] == "agent_loop" || spec["type"] == "deterministic"
}

/// An activity's spec, with its settings under `config` whatever its type.
pub fn activity_fields(spec: &Value) -> Object {
    let all = spec.as_object().cloned().unwrap_or_default();
    if !is_flat(spec) {
        return all;
    }
    let (mut outer, config): (Object, Object) =
        all.into_iter().partition(|(key, _)| OUTER_KEYS.contains(&key.as_str()));
    outer.insert("config".into(), config.into());
    outer
}

/// The top-level steps in a job's spec.
pub fn steps_of(spec: &Value) -> impl Iterator<Item = &Value> {
    spec["steps"].as_array().into_iter().flatten()
}

/// The name or id of the activity that a step calls.
pub fn target_of(step: &Value) -> Option<&str> {
    step["target"].as_str()?.strip_prefix(TARGET_PREFIX)
}

/// The ids of the steps that a step depends on, each with how it must end.
pub fn dependencies_of(step: &Value) -> impl Iterator<Item = (&str, Edge)> {
    step["depends_on"].as_array().into_iter().flatten().filter_map(|edge| {
        let condition = if edge["condition"] == "failure" { Edge::Failure } else { Edge::Success };
        Some((edge["step"].as_str()?, condition))
    })
}

/// The fields that a changelog compares.
pub(super) fn fields(record: &DefinitionRecord) -> Object {
    let mut fields = Object::from_iter([("name".into(), json!(record.name)), ("status".into(), json!(record.status))]);
    fields.extend(match record.kind {
        DefinitionKind::Activity => activity_fields(&record.spec),
        DefinitionKind::Job if record.origin.layer.is_stored() => pipeline_fields(record),
        _ => record.spec.as_object().cloned().unwrap_or_default(),
    });
    fields
}

fn pipeline_fields(record: &DefinitionRecord) -> Object {
    let step = |step: &Value| {
        let edges = dependencies_of(step).map(|(id, condition)| json!({ "activity": id, "condition": condition }));
        json!({ "name": step["id"], "activity_id": target_of(step), "dependsOn": Value::from_iter(edges) })
    };
    let copied = ["description", "harness", "model_id"].map(|key| (key.into(), record.spec[key].clone()));
    let mut fields = Object::from_iter(copied);
    fields.insert("enabled".into(), (record.status == DefinitionStatus::Active).into());
    fields.insert("steps".into(), steps_of(&record.spec).map(step).collect());
    fields
}

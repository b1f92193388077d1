//! A run's input: what was given, laid over the job's defaults.

use rondo_spec::Object;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Body;
use rondo_spec::json::{self, JsonError};
use rondo_spec::schema::Schema;
use serde_json::Value;

use crate::{Error, Result};

/// The input that a caller gives.
#[derive(Debug, Clone, Default)]
pub struct Input {
    pub values: Object,
    /// `--input K=V`. Each takes the type that the job's schema or default gives its key, and wins over `values`.
    pub text: Vec<(String, String)>,
}

/// Whether the input says `commit_mode: forbid`.
pub fn forbids_commits(input: &Object) -> Result<bool> {
    match input.get("commit_mode") {
        None | Some(Value::Null) => Ok(false),
        Some(mode) if mode == "allow" || mode == "forbid" => Ok(mode == "forbid"),
        Some(other) => Err(Error::invalid(format!("`commit_mode` is `allow` or `forbid`, not {other}"))),
    }
}

/// The job's schema, and those of activities that are sure to get the run's input as it stands.
fn input_schemas(frozen: &FrozenJob) -> impl Iterator<Item = (&str, &Schema)> {
    let unconditional = frozen.job.steps.iter().filter(|step| step.when.is_none() && step.depends_on.is_empty());
    let direct = unconditional.filter(|step| !step.continue_on_error).filter_map(|step| match &step.body {
        Body::Call(call) if call.input.is_none() => frozen.activity(&call.target),
        _ => None,
    });
    let own = frozen.job.input_schema.iter().map(|schema| (frozen.job.name.as_str(), schema));
    own.chain(direct.filter_map(|activity| Some((activity.name.as_str(), activity.input_schema.as_ref()?))))
}

/// The run's whole input: the job's defaults, then its tasks, then what was given. It is checked against the schemas.
pub fn merge_input(frozen: &FrozenJob, given: &Input, crew: Option<&str>, tasks: &[String]) -> Result<Object> {
    let mut input = frozen.job.default_input.clone();
    // Jobs written for tasks read them from these keys, in templates and in schemas.
    let declared = |key: &str| {
        frozen.job.default_input.contains_key(key)
            || input_schemas(frozen).any(|(_, schema)| schema.as_json()["properties"].get(key).is_some())
    };
    let is_closed = input_schemas(frozen).any(|(_, schema)| schema.as_json()["additionalProperties"] == false);
    if let [task] = tasks
        && (declared("task_id") || !is_closed)
    {
        input.insert("task_id".into(), task.as_str().into());
    }
    if !tasks.is_empty() && (declared("task_ids") || !is_closed) {
        input.insert("task_ids".into(), tasks.into());
    }
    input.extend(given.values.clone());
    for (key, text) in &given.text {
        input.insert(key.clone(), typed(frozen, key, text)?);
    }
    // Otherwise a `crew` among the defaults would reach steps as their own, and win over the flag.
    if let (Some(crew), Some(slot)) = (crew, input.get_mut("crew")) {
        *slot = crew.into();
    }
    let whole = Value::Object(input);
    for (name, schema) in input_schemas(frozen) {
        schema.validate(&whole).map_err(|why| {
            Error::invalid(format!("the input does not fit the schema of `{name}`: {why}"))
                .with_hint("give input with `--input KEY=VALUE` or `--input-json`")
        })?;
    }
    let Value::Object(input) = whole else { unreachable!("it was made an object") };
    Ok(input)
}

/// Reads the text of `--input KEY=TEXT` as the type that the job's schema or default gives the key.
fn typed(frozen: &FrozenJob, key: &str, text: &str) -> Result<Value> {
    let declared = input_schemas(frozen).find_map(|(_, schema)| schema.as_json()["properties"][key].get("type"));
    let types: Vec<&str> = match (declared, frozen.job.default_input.get(key)) {
        (Some(Value::Array(names)), _) => names.iter().filter_map(Value::as_str).collect(),
        (Some(name), _) => name.as_str().into_iter().collect(),
        (None, Some(default)) if !default.is_null() => vec![type_of(default)],
        (None, _) => Vec::new(),
    };
    if types.is_empty() || types.contains(&"string") {
        return Ok(text.into());
    }
    let parsed = match json::parse_text(text) {
        Err(fault @ (JsonError::TooDeep { .. } | JsonError::TooMany | JsonError::Inexact(_))) => {
            return Err(Error::invalid(format!("input `{key}` {fault}")));
        }
        parsed => parsed.ok(),
    };
    let fits = |value: &Value| types.contains(&type_of(value)) || (value.is_number() && types.contains(&"integer"));
    parsed.filter(fits).ok_or_else(|| {
        let example = match types[0] {
            "array" => r#"'["a", "b"]'"#,
            "object" => r#"'{"a": 1}'"#,
            "boolean" => "true",
            _ => "3",
        };
        Error::invalid(format!("input `{key}` must be of type {}, and `{text}` is not", types.join(" or ")))
            .with_hint(format!("write it as JSON, such as `--input {key}={example}`"))
    })
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

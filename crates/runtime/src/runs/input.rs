//! A run's input: what was given, laid over the job's defaults.

use rondo_spec::Object;
use rondo_spec::catalog::{Catalog, Runnable};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Body;
use rondo_spec::json::{self, JsonError};
use rondo_spec::loops::Scope;
use rondo_spec::schema::Schema;
use serde_json::Value;

use crate::{Caller, Error, Result, Workspace, definitions};

/// The input that a caller gives.
#[derive(Debug, Clone, Default)]
pub struct Input {
    pub values: Object,
    /// `--input K=V`. Each takes the type that the job's schema or default gives its key, and wins over `values`.
    pub text: Vec<(String, String)>,
}

/// One key of a run's input.
#[derive(Debug, Clone, serde::Serialize)]
pub struct InputField {
    pub key: String,
    pub description: Option<String>,
    /// The JSON types that it may have. With none, it is taken as text.
    pub types: Vec<String>,
    /// The only values that it may have, if they are listed.
    pub choices: Vec<Value>,
    pub default: Option<Value>,
    pub is_required: bool,
    /// Whether it is a list of strings, which may also be given with commas between them.
    #[serde(skip)]
    pub lists_strings: bool,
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
    let fields = if given.text.is_empty() { Vec::new() } else { fields_of_frozen(frozen) };
    for (key, text) in &given.text {
        input.insert(key.clone(), typed(&fields, key, text).map_err(|error| error.about(&format!("input.{key}")))?);
    }
    // Otherwise a `crew` among the defaults would reach steps as their own, and win over the flag.
    if let (Some(crew), Some(slot)) = (crew, input.get_mut("crew")) {
        *slot = crew.into();
    }
    let whole = Value::Object(input);
    for (name, schema) in input_schemas(frozen) {
        schema.validate(&whole).map_err(|why| {
            let error = Error::invalid(format!("the input does not fit the schema of `{name}`: {why}"))
                .with_hint("give input with `--input KEY=VALUE` or `--input-json`");
            match schema.faulty_key(&whole) {
                Some((key, reason)) => error.about(&format!("input.{key}")).detail("reason", reason),
                None => error.about("input"),
            }
        })?;
    }
    let Value::Object(input) = whole else { unreachable!("it was made an object") };
    Ok(input)
}

/// The keys that a run of the job with this id is known to take, for a form that asks for them.
pub fn input_fields(caller: &Caller, workspace: &Workspace, catalog: &Catalog, id: &str) -> Result<Vec<InputField>> {
    let (config, job) = (definitions::config(caller, workspace)?, catalog.job(id)?);
    // A job may be frozen only once the form has named a harness or a model. Its own schema is then all that is known.
    Ok(match catalog.freeze(Runnable::named(id), &Scope::default(), &config) {
        Ok((frozen, _)) => fields_of_frozen(&frozen),
        Err(_) => fields(&job.default_input, &Vec::from_iter(&job.input_schema), &[]),
    })
}

fn fields_of_frozen(frozen: &FrozenJob) -> Vec<InputField> {
    let sure = Vec::from_iter(input_schemas(frozen).map(|(_, schema)| schema));
    let likely = frozen.job.steps.iter().filter_map(|step| match &step.body {
        Body::Call(call) if call.input.is_none() => frozen.activity(&call.target)?.input_schema.as_ref(),
        _ => None,
    });
    fields(&frozen.job.default_input, &sure, &Vec::from_iter(likely))
}

/// The keys that the schemas and `defaults` name. The input is `sure` to be checked against some schemas, and is
/// `likely` to reach the steps of the others.
fn fields(defaults: &Object, sure: &[&Schema], likely: &[&Schema]) -> Vec<InputField> {
    fn required(schema: &Schema) -> impl Iterator<Item = &str> {
        schema.as_json()["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }
    fn named<'a>(schema: &&'a Schema) -> impl Iterator<Item = &'a str> + use<'a> {
        let properties = schema.as_json()["properties"].as_object().into_iter().flat_map(Object::keys);
        properties.map(String::as_str).chain(required(schema))
    }
    let mut fields: Vec<InputField> = Vec::new();
    for key in
        sure.iter().flat_map(named).chain(defaults.keys().map(String::as_str)).chain(likely.iter().flat_map(named))
    {
        if fields.iter().any(|field| field.key == key) {
            continue;
        }
        let default = defaults.get(key).filter(|default| !default.is_null());
        let schemas = sure.iter().chain(likely.iter().filter(|_| default.is_none()));
        let find = |keyword: &str| schemas.clone().find_map(|schema| schema.as_json()["properties"][key].get(keyword));
        let types: Vec<&str> = match (find("type"), default) {
            (Some(Value::Array(names)), _) => names.iter().filter_map(Value::as_str).collect(),
            (Some(name), _) => name.as_str().into_iter().collect(),
            (None, default) => Vec::from_iter(default.map(type_of)),
        };
        let is_list = types.contains(&"array");
        fields.push(InputField {
            key: key.into(),
            description: find("description").and_then(Value::as_str).map(String::from),
            types: types.into_iter().map(String::from).collect(),
            choices: find("enum").and_then(Value::as_array).cloned().unwrap_or_default(),
            default: default.cloned(),
            lists_strings: is_list && find("items").is_some_and(|items| items["type"] == "string"),
            is_required: sure.iter().any(|schema| required(schema).any(|name| name == key)),
        });
    }
    fields
}

/// Reads the text of `--input KEY=TEXT` as the choice or the type that the job's schemas or default give the key.
fn typed(fields: &[InputField], key: &str, text: &str) -> Result<Value> {
    let Some(field) = fields.iter().find(|field| field.key == key) else { return Ok(text.into()) };
    if !field.choices.iter().any(|choice| choice == text)
        && let Some(choice) = json::parse_text(text).ok().filter(|parsed| field.choices.contains(parsed))
        && !choice.is_string()
    {
        return Ok(choice);
    }
    let types = Vec::from_iter(field.types.iter().map(String::as_str));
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
    let listed = || if field.lists_strings { comma_list(text) } else { None };
    parsed.filter(fits).or_else(listed).ok_or_else(|| {
        let example = match types[0] {
            "array" => r#"'["a", "b"]'"#,
            "object" => r#"'{"a": 1}'"#,
            "boolean" => "true",
            _ => "3",
        };
        Error::invalid(format!("input `{key}` must be of type {}, and `{text}` is not", types.join(" or ")))
            .with_hint(format!("write it as JSON, such as `--input {key}={example}`"))
            .detail(
                "reason",
                format!("it must be of type {}, such as {}", types.join(" or "), example.trim_matches('\'')),
            )
    })
}

/// `a,b` as a list. Text with an empty item, or with the signs of JSON, is more likely a mistake.
fn comma_list(text: &str) -> Option<Value> {
    let items = Vec::from_iter(text.split(',').map(str::trim));
    if text.contains(['[', ']', '{', '}', '"']) || items.contains(&"") { None } else { Some(items.into()) }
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

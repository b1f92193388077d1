//! What several tools' arguments have in common.

use rondo_spec::Object;
use rondo_spec::task::Priority;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Error, Result};

pub const DEFAULT_LIMIT: u32 = 50;

pub fn read<T: DeserializeOwned>(arguments: Object) -> Result<T> {
    Ok(rondo_exec::actions::read(&arguments.into(), "the input")?)
}

/// Removes the `id` of a task or run, which may also be called `alias`.
pub fn take_id(arguments: &mut Object, alias: &str) -> Result<String> {
    match arguments.shift_remove("id").or_else(|| arguments.shift_remove(alias)) {
        Some(Value::String(id)) => Ok(id),
        Some(other) => Ok(other.to_string()),
        None => Err(Error::invalid("the input needs an `id`")),
    }
}

/// The id of a task, when nothing else may be given.
pub fn only_task_id(mut arguments: Object) -> Result<String> {
    let id = take_id(&mut arguments, "task_id")?;
    arguments.keys().next().map_or(Ok(id), |key| Err(Error::invalid(format!("this tool takes `id`, and no `{key}`"))))
}

pub fn take_limit(arguments: &mut Object) -> Result<u32> {
    let limit = arguments.shift_remove("limit");
    Ok(limit.map_or(Ok(DEFAULT_LIMIT), |limit| rondo_exec::actions::read(&limit, "`limit`"))?)
}

/// The schema of an object with the properties of all `groups`.
pub fn object(required: &[&str], groups: impl IntoIterator<Item = Value>) -> Value {
    let groups = groups.into_iter().filter_map(|group| group.as_object().cloned());
    json!({"type": "object", "required": required, "properties": groups.flatten().collect::<Object>()})
}

pub fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub fn texts(description: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": description})
}

pub fn one_of(names: &[&str]) -> Value {
    json!({"type": "string", "enum": names})
}

pub fn task_id() -> Value {
    json!({"id": text("A task's id, such as TASK-1")})
}

pub fn limit() -> Value {
    json!({"limit": {"type": "integer", "description": format!("The most to return; {DEFAULT_LIMIT} by default")}})
}

/// The fields that a task can be given both when it is added and later.
pub fn task_fields() -> Value {
    json!({
        "title": text("One line"),
        "description": text("What is wanted and why, for a reader who has not seen this conversation"),
        "acceptance_criteria": texts("Statements that can be checked, and that all hold when it is done"),
        "priority": one_of(&Priority::ALL.map(Priority::name)),
        "tags": texts("Labels to filter by"),
        "plan": text("How to carry it out"),
        "context_files": texts("What it touches, from the repository's root: file:PATH, dir:PATH or symbol:PATH#NAME"),
        "dependencies": texts("The ids of tasks that must be done first"),
        "crew": text("The crew that should work on it"),
    })
}

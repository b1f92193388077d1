//! What several tools' arguments have in common.

use rondo_spec::Object;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// How many items a list has at most, unless the call says otherwise.
pub const DEFAULT_LIMIT: u32 = 50;

/// The arguments of a tool that takes only a task.
#[derive(JsonSchema)]
pub struct TaskId {
    /// A task's id, such as TASK-1
    pub id: String,
}

impl TaskId {
    pub fn read(mut arguments: Object) -> Result<Self> {
        let id = take_id(&mut arguments, "task_id")?;
        match arguments.keys().next() {
            Some(key) => Err(Error::invalid(format!("this tool takes `id`, and no `{key}`"))),
            None => Ok(Self { id }),
        }
    }
}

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

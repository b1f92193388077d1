//! Which tasks a step works on.

use rondo_spec::task::Task;
use serde_json::Value;

use crate::{Error, Result, Runtime, Workspace};

/// The tasks that a step's input names, or else those of its run.
pub(crate) fn of_step(runtime: &Runtime, workspace: &Workspace, input: &Value, of_run: &[String]) -> Result<Vec<Task>> {
    named_by(input, of_run, |id| super::stored(runtime, workspace, id))
}

/// The tasks that a step's input names, or else those of its run, each once and as `find` gives it.
pub fn named_by(input: &Value, of_run: &[String], mut find: impl FnMut(&str) -> Result<Task>) -> Result<Vec<Task>> {
    let named = ids_in(input)?;
    let ids = if named.is_empty() { of_run } else { &named };
    let mut tasks: Vec<Task> = Vec::new();
    for id in ids {
        let task = find(id)?;
        if tasks.iter().all(|other| other.id != task.id) {
            tasks.push(task);
        }
    }
    Ok(tasks)
}

/// The ids in a step's `task_id`, or else its `task.id`, or else its `task_ids`.
pub fn ids_in(input: &Value) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for named in [&input["task_id"], &input["task"]["id"], &input["task_ids"]] {
        let values = match named {
            Value::Array(values) => values,
            one => std::slice::from_ref(one),
        };
        for value in values {
            match value {
                Value::Null => {}
                Value::Number(number) => ids.push(number.to_string()),
                Value::String(text) => ids.extend(text.replace(',', " ").split_whitespace().map(String::from)),
                other => return Err(Error::invalid(format!("a task's id is text such as `TASK-1`, not {other}"))),
            }
        }
        if !ids.is_empty() {
            break;
        }
    }
    Ok(ids)
}

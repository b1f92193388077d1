//! Tasks.

use rondo_spec::task::Task;
use serde_json::Value;

use crate::{Error, Result, Runtime, Workspace};

/// The tasks that a step's input names, or else those of its run.
pub(crate) fn of_step(_: &Runtime, _: &Workspace, _input: &Value, of_run: &[String]) -> Result<Vec<Task>> {
    of_run.first().map_or(Ok(Vec::new()), |id| Err(Error::not_found("task", id)))
}

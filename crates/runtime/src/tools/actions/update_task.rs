//! `update_task`.

use rondo_exec::{Context, actions};
use rondo_machine::{Ending, Failure};
use rondo_spec::task::{Actor, Status, TaskPatch};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use crate::tasks::rules;
use crate::tools::StepHost;
use crate::{Error, Subject};

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain("update_task"), run };

#[derive(Deserialize)]
struct Input {
    task_id: String,
    status: Option<Status>,
    note: Option<String>,
    execution_summary: Option<String>,
}

fn run(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { task_id, status, note, execution_summary } = actions::input(context)?;
    let by = Actor::Engine(host.run_id.clone());
    let task = host.runtime.store.write_tasks(&host.workspace.id, |table| {
        let task = table.get(&task_id)?.ok_or_else(|| Error::not_found(Subject::Task, &task_id))?;
        // A step that is repeated after a crash does not say the same thing twice.
        let last = task.comments.iter().rfind(|comment| comment.by == by);
        let comment = note.clone().filter(|note| last.is_none_or(|last| last.text != *note));
        let patch = TaskPatch { status, comment, execution_summary, ..TaskPatch::default() };
        rules::patch_unless_borrowed(table, &task, patch, &by, host.runtime.timestamp())
    })?;
    context.done(&json!({"task_id": task.id, "status": task.status, "note": note}))
}

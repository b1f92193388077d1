//! `list_backlog_tasks`.

use rondo_exec::{Context, actions};
use rondo_machine::{Ending, Failure};
use rondo_spec::task::{Status, Task};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use crate::tasks::{self, board::Board};
use crate::tools::StepHost;

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain("list_backlog_tasks"), run };

#[derive(Deserialize)]
struct Input {
    max_tasks: Option<usize>,
}

fn run(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { max_tasks } = actions::input(context)?;
    let named = tasks::of_step(&host.runtime, &host.workspace, &context.input, &[])?;
    let board = Board::of(&host.runtime, &host.workspace)?;
    let exclusion = |task: &Task, reason: String| json!({"id": task.id, "reason": reason});
    let elsewhere = named.iter().filter(|task| task.status != Status::Backlog);
    let mut excluded: Vec<_> = elsewhere.map(|task| exclusion(task, format!("is `{}`", task.status))).collect();
    let mut ready = Vec::new();
    for task in board.backlog().into_iter().filter(|task| named.is_empty() || named.iter().any(|it| it.id == task.id)) {
        match board.obstacles(task).first() {
            Some(obstacle) => excluded.push(exclusion(task, obstacle.to_string())),
            None => ready.push(task),
        }
    }
    ready.truncate(max_tasks.unwrap_or(usize::MAX));
    context.done(&json!({
        "task_count": ready.len(),
        "task_ids": ready.iter().map(|task| &task.id).collect::<Vec<_>>(),
        "bundles": ready.iter().map(|task| [&task.id]).collect::<Vec<_>>(),
        "tasks": ready.iter().map(|task| task.envelope()).collect::<Vec<_>>(),
        "excluded": excluded,
    }))
}

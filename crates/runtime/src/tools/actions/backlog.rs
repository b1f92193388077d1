//! `list_backlog_tasks`.

use rondo_exec::{Context, actions};
use rondo_machine::{Ending, Failure, Work};
use rondo_spec::task::{Status, Task};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use crate::tasks;
use crate::tasks::board::{Board, Obstacle};
use crate::tools::StepHost;

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain("list_backlog_tasks"), run };

/// The tags that give a task its `type`.
const TYPES: [&str; 4] = ["feature", "bug", "refactor", "chore"];

#[derive(Deserialize)]
struct Input {
    max_tasks: Option<usize>,
}

/// The tasks to start, and an entry for each that was passed over.
#[derive(Default)]
struct Listing<'a> {
    ready: Vec<&'a Task>,
    excluded: Vec<Value>,
}

fn run(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { max_tasks } = actions::input(context)?;
    let named = tasks::of_step(&host.runtime, &host.workspace, &context.input, &[])?;
    let board = Board::of(&host.runtime, &host.workspace)?;
    let Listing { mut ready, excluded } =
        if wants_reason_codes(context) { for_gate(&board, &named) } else { ready_now(&board, &named) };
    ready.truncate(max_tasks.unwrap_or(usize::MAX));
    context.done(&json!({
        "task_count": ready.len(),
        "task_ids": ready.iter().map(|task| &task.id).collect::<Vec<_>>(),
        "bundles": ready.iter().map(|task| [&task.id]).collect::<Vec<_>>(),
        "tasks": ready.iter().map(|task| with_type(task)).collect::<Vec<_>>(),
        "excluded": excluded,
    }))
}

/// The tasks that could start now. Each other one is excluded, with the reason in words.
fn ready_now<'a>(board: &'a Board, named: &[Task]) -> Listing<'a> {
    let exclusion = |task: &Task, reason: String| json!({"id": task.id, "reason": reason});
    let mut listing = Listing::default();
    for task in named.iter().filter(|task| task.status != Status::Backlog) {
        listing.excluded.push(exclusion(task, format!("is `{}`", task.status)));
    }
    for task in board.backlog().into_iter().filter(|task| named.is_empty() || named.iter().any(|it| it.id == task.id)) {
        match board.obstacles(task).first() {
            Some(obstacle) => listing.excluded.push(exclusion(task, obstacle.to_string())),
            None => listing.ready.push(task),
        }
    }
    listing
}

/// Whether the activity's output schema lists the values of an exclusion's `reason`, as Orbit's does.
fn wants_reason_codes(context: &Context) -> bool {
    let Work::Activity(activity) = &context.request.launch.work else { return false };
    let codes = "/properties/excluded/items/properties/reason/enum";
    activity.output_schema.as_ref().is_some_and(|schema| schema.as_json().pointer(codes).is_some())
}

/// The listing that Orbit's jobs expect. They have a gate that waits for each task, so named tasks are all listed.
/// Its codes have no word for a task that waits for another, which is in neither list.
fn for_gate<'a>(board: &'a Board, named: &'a [Task]) -> Listing<'a> {
    let mut listing = Listing { ready: named.iter().collect(), ..Listing::default() };
    for task in board.backlog().into_iter().filter(|_| named.is_empty()) {
        let obstacles = board.obstacles(task);
        if task.tags.iter().any(|tag| tag == "epic") {
            listing.excluded.push(json!({"id": task.id, "reason": "epic_root", "conflicts": []}));
        } else if obstacles.is_empty() {
            listing.ready.push(task);
        } else if !obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Dependency(_))) {
            let conflicts: Vec<_> = obstacles.iter().flat_map(|obstacle| conflicts(board, task, obstacle)).collect();
            listing.excluded.push(json!({"id": task.id, "reason": "context_lock_conflict", "conflicts": conflicts}));
        }
    }
    listing
}

/// An entry for each file of `task` that the obstacle holds.
fn conflicts(board: &Board, task: &Task, obstacle: &Obstacle) -> Vec<Value> {
    let holder = board.tasks.iter().find(|other| other.id == obstacle.task());
    let held = holder.map(|holder| holder.context_files.as_slice()).unwrap_or_default();
    let shared = task.context_files.iter().filter(|file| held.iter().any(|other| file.overlaps(other)));
    shared.map(|file| json!({"requested_file": file.to_string(), "locking_task_id": obstacle.task()})).collect()
}

fn with_type(task: &Task) -> Value {
    let mut shown = task.envelope();
    shown["type"] = task.tags.iter().map(String::as_str).find(|tag| TYPES.contains(tag)).unwrap_or("task").into();
    shown
}

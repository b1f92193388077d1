//! `worktree_gc`: removes the workspace's worktrees whose tasks have been settled.

use std::path::{Path, PathBuf};

use rondo_exec::{Context, WorktreeName, actions};
use rondo_git::Repo;
use rondo_machine::{Ending, Failure, Millis};
use rondo_spec::task::{Status, Task};
use rondo_spec::vocabulary::ActionInfo;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::StoreAction;
use crate::runs::{Fate, Sweep, reclaim_worktree};
use crate::tools::StepHost;
use crate::{Result, Run, RunStatus, engine, entries, tasks};

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain("worktree_gc"), run };

const HOUR: Millis = 3_600_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    older_than_hours: u32,
    run_id: String,
    dry_run: bool,
}

/// What became of one worktree.
#[derive(Serialize)]
struct Report {
    path: PathBuf,
    run_id: String,
    run_state: RunStatus,
    task_id: Option<String>,
    task_status: Option<Status>,
    action: &'static str,
    reason: Option<String>,
    bytes_reclaimed: u64,
}

fn run(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let input: Input = actions::input(context)?;
    // A step's input has the id of its own run unless it is given another.
    let only = Some(input.run_id.as_str()).filter(|id| !id.is_empty() && *id != host.run_id);
    let mut reports = Vec::new();
    for path in entries(&host.runtime.home().worktrees()).into_iter().filter(|path| !rondo_git::is_set_aside(path)) {
        let Some(owner) = host.runtime.store.run(WorktreeName::of_path(&path).run_id())? else { continue };
        if owner.workspace == host.workspace.id && only.is_none_or(|id| id == owner.id) {
            reports.push(reap(host, &input, path, engine::as_it_reads(&host.runtime, owner)?));
        }
    }
    let bytes: u64 = reports.iter().map(|report| report.bytes_reclaimed).sum();
    context.done(&json!({"dry_run": input.dry_run, "bytes_reclaimed": bytes, "reports": reports}))
}

/// Removes one worktree if it may. One that is damaged stays, and does not stop the others.
fn reap(host: &StepHost, input: &Input, path: PathBuf, owner: Run) -> Report {
    let (task, fate) = match deciding_task(host, &path, &owner) {
        Ok(task) => (task.clone(), fate(host, input, &path, &owner, task.as_ref())),
        Err(error) => (None, Err(error)),
    };
    let (action, reason, bytes_reclaimed) = match fate.unwrap_or_else(|error| Fate::Kept { reason: error.message }) {
        Fate::Removed { bytes } => ("removed", None, bytes),
        Fate::Kept { reason } => ("kept", Some(reason), 0),
    };
    let (task_id, task_status) = task.map(|task| (task.id, task.status)).unzip();
    Report { path, run_id: owner.id, run_state: owner.status, task_id, task_status, action, reason, bytes_reclaimed }
}

/// The first of the worktree's tasks that is not settled, or else the first of all.
fn deciding_task(host: &StepHost, path: &Path, owner: &Run) -> Result<Option<Task>> {
    let mut ids = Repo::find(path)?.map(|repo| repo.assigned_tasks()).transpose()?.unwrap_or_default();
    if ids.is_empty() {
        ids.clone_from(&owner.setup.tasks);
    }
    let found: Result<Vec<_>> = ids.iter().map(|id| tasks::stored(&host.runtime, &host.workspace, id)).collect();
    Ok(found?.into_iter().min_by_key(is_settled))
}

fn fate(host: &StepHost, input: &Input, path: &Path, owner: &Run, task: Option<&Task>) -> Result<Fate> {
    let hours = input.older_than_hours;
    let reason = match task {
        None => "it was made for no task".to_owned(),
        Some(task) if !is_settled(task) => format!("{} is `{}`", task.id, task.status),
        Some(_) if owner.finished_at.is_some_and(|at| at > host.runtime.now() - Millis::from(hours) * HOUR) => {
            format!("run {} ended less than {hours} hours ago", owner.id)
        }
        Some(_) => {
            let sweep = Sweep { dry_run: input.dry_run, older_than_days: Some(0), include_failed: true };
            return reclaim_worktree(&host.runtime, path, sweep);
        }
    };
    Ok(Fate::Kept { reason })
}

fn is_settled(task: &Task) -> bool {
    task.status.is_terminal() || task.status == Status::Rejected
}

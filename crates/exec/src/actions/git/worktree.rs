//! `worktree_setup` and `worktree_remove`.

use std::path::Path;

use rondo_git::{Deletion, Removal, remove_worktree};
use rondo_machine::{AuditEvent, Code, Ending, Failure, FolderChange, Worktree};
use rondo_spec::task::{Status, Task};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Base, given, tasks};
use crate::worktrees::prepare_worktree;
use crate::{Context, Request, WorktreeName, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    run_id: Option<String>,
    #[serde(deserialize_with = "given")]
    branch_prefix: Option<String>,
}

/// The name of the folder that `worktree_setup` makes with this input. Items and branches each get their own.
pub fn worktree_name(request: &Request, input: &Value) -> WorktreeName {
    let run_id = input["run_id"].as_str().filter(|id| !id.trim().is_empty()).unwrap_or(&request.run_id);
    if request.launch.path.depth() == 0 && run_id == request.run_id {
        return WorktreeName::of_run(run_id);
    }
    WorktreeName::of_step(&request.run_id, &format!("{}\n{run_id}", request.launch.path))
}

pub fn setup(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let (input, request): (Input, _) = (actions::input(context)?, &context.request);
    let tasks = tasks::named(context)?;
    let checkout = context.open_repo(&request.workspace)?;
    let mut base = Base::synced(context, &checkout)?;
    if let Some(earlier) = request.earlier_worktree.as_ref().filter(|it| it.base.as_ref() == Some(&base.name)) {
        base.sha.clone_from(&earlier.base_sha);
    }
    let run_id = input.run_id.unwrap_or_else(|| request.run_id.clone());
    let name = worktree_name(request, &context.input);
    let planned = Worktree {
        path: request.worktrees_root.join(&name),
        branch: format!("{}/{name}", input.branch_prefix.as_deref().unwrap_or("orbit")),
        base: Some(base.name),
        base_sha: base.sha,
    };
    // First, so that nothing is made for a task that another run has.
    let taken = |task: &Task| task.status == Status::InProgress && task.job_run_id.as_ref() == Some(&request.run_id);
    for task in tasks.iter().filter(|task| !taken(task)) {
        tasks::update(context, json!({"id": task.id, "status": "in-progress"}))?;
    }
    let repo = prepare_worktree(context, &planned)?;
    // An earlier attempt may have made it, from where the base was then.
    let branch = repo.branch()?.unwrap_or(planned.branch);
    let worktree = Worktree { base_sha: repo.fork(&branch)?.unwrap_or(planned.base_sha), branch, ..planned };
    context.found.folder_change.get_or_init(|| FolderChange::Entered(worktree.clone()));
    context.host.audit(AuditEvent::WorktreeCreated(worktree.clone()))?;
    repo.assign_tasks(&tasks::ids(&tasks))?;
    context.done(&json!({
        "job_run_id": run_id,
        "batch_id": run_id,
        "workspace_path": request.folder_in(&worktree.path),
        "head_ref": worktree.branch,
        "base": worktree.base,
        "base_ref": base.reference,
        "base_sha": worktree.base_sha,
        "check": request.workflow.check,
    }))
}

pub fn remove(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let (request, folder) = (&context.request, &context.request.folder);
    let all = request.worktrees_root.canonicalize().ok();
    let is_worktree =
        |root: &&Path| all.is_some() && root.parent().and_then(|parent| parent.canonicalize().ok()) == all;
    let root = folder.ancestors().find(is_worktree).filter(|root| root == folder || request.folder_in(root) == *folder);
    let Some(root) = root else {
        return Err(Failure::new(
            Code::InvalidInput,
            format!("{} is not a worktree that Rondo made", folder.display()),
        )
        .with_hint("give the step the `workspace_path` that `worktree_setup` gave"));
    };
    context.found.folder_change.get_or_init(|| FolderChange::Left(root.into()));
    context.done(&match remove_worktree(root, Deletion::InBackground)? {
        Removal::Removed => json!({"removed": true}),
        Removal::Kept(reason) => {
            context.activity(&format!("{} stays, since {reason}", root.display()));
            json!({"removed": false, "reason": reason})
        }
    })
}

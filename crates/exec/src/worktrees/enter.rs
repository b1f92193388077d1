//! Makes sure that a launch's worktree is there and set up before the launch begins.

use std::fs::{self, File};
use std::path::Path;

use rondo_git::{Repo, linked_git_dir};
use rondo_machine::{Checkpoint, Code, Failure, Work};

use super::setup::{Made, is_set_up, set_up};
use crate::{Context, WorktreeName};

/// The actions that make and remove worktrees, and so must find them as they are.
const OWN_ACTIONS: [&str; 2] = ["worktree_setup", "worktree_remove"];

/// Brings the launch's worktree to this host, or back from its last checkpoint if it has been deleted. A launch that is
/// `in_process` keeps no logs, so it leaves `setup` to the next.
pub(crate) fn enter(context: &Context, in_process: bool) -> Result<(), Failure> {
    let request = &context.request;
    if let Some(worktree) = request.hosted_worktree() {
        return worktree.enter(context);
    }
    let needs_files = match &request.launch.work {
        Work::Activity(activity) if let Some(action) = activity.action_name() => {
            !in_process && !OWN_ACTIONS.contains(&action)
        }
        Work::Worktree => false,
        Work::Chore(chore) => chore.lane().is_none(),
        _ => true,
    };
    let Some(root) = request.worktree_root().filter(|_| needs_files) else { return Ok(()) };
    let is_pruned = linked_git_dir(&root).is_some_and(|git_dir| !git_dir.exists());
    if root.exists() && !is_pruned && (in_process || is_set_up(&root)) {
        return Ok(());
    }
    // The items of a fan-out all find it missing at once.
    fs::create_dir_all(&request.worktrees_root)?;
    let all = File::open(&request.worktrees_root)?;
    all.lock()?;
    let checkout = context.open_repo(&request.workspace)?;
    checkout.take_back_pruned(&root, WorktreeName::of_path(&root).as_str())?;
    let repo = match checkout.at(&root) {
        Some(repo) if !is_half_built(&root) => repo,
        None if root.join(".git").exists() && !is_half_built(&root) => return Ok(()),
        _ => rebuild(context, &checkout, &root)?,
    };
    let made = if is_pruned { Made::BySteps } else { Made::ByGit };
    if in_process { Ok(()) } else { set_up(context, &checkout, &repo, made) }
}

/// Whether a rebuild began at `root` and was cut off. A file beside the folder says so.
fn is_half_built(root: &Path) -> bool {
    root.with_added_extension("rebuilding").exists()
}

fn rebuild(context: &Context, checkout: &Repo, root: &Path) -> Result<Repo, Failure> {
    let name = WorktreeName::of_path(root);
    let lost = |why: String| {
        let hint = format!(
            "bring it back with `git worktree add '{}' BRANCH` and resume the run. `rondo show {}` names the branch",
            root.display(),
            context.request.run_id
        );
        Failure::new(Code::Setup, format!("the run's worktree was removed, and {why}")).with_hint(hint)
    };
    let mut from = checkout.last_checkpoint(name.as_str())?.ok_or_else(|| lost("it has no checkpoint".into()))?;
    let branch = from.branch.clone().unwrap_or_else(|| name.branch());
    if let Some(tip) = checkout.tip(&branch)?
        && tip != from.head
        && !is_half_built(root)
    {
        if checkout.has_uncommitted(&from)? {
            return Err(lost(format!(
                "`{branch}` has moved since the checkpoint {} of its uncommitted work",
                from.commit.unwrap_or_default()
            )));
        }
        // Somebody has gone on with the branch, which a person must see before it is delivered.
        if let Some(changed) = &mut from.cautions.changed_since_asked {
            changed.extend(checkout.changed_files(&from.head, &tip)?);
        }
        from = Checkpoint { tree: checkout.tree_of(&tip)?, head: tip, ..from };
    }
    context.activity("rebuilding the worktree from its last checkpoint");
    let marker = root.with_added_extension("rebuilding");
    File::create(&marker)?;
    let repo = checkout.rebuild_worktree(&from, root, &branch)?;
    context.track(repo.clone())?.start_from(&from)?;
    fs::create_dir_all(context.request.folder_in(root))?;
    fs::remove_file(marker)?;
    Ok(repo)
}

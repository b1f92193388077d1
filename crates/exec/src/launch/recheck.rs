//! Before a delivery, runs the job's own checks again on files that a person has changed since they passed.

use std::sync::Arc;

use rondo_git::{Author, Tracker, Writer};
use rondo_machine::{Code, Failure, StepCheck};

use crate::context::with_run_id;
use crate::landing::clean::DEFAULT_TIMEOUT;
use crate::{Context, folder_check, step_secrets};

/// The one delivery that does not run `[workflow] check` itself.
const COMMIT: &str = "git_commit";

/// Runs the launch's outdated checks, and gives the failure of the first that the files do not pass. `action` is the
/// delivery.
pub fn run_outdated(context: &Context, action: &str) -> Result<Option<Failure>, Failure> {
    for check in &context.request.launch.outdated_checks {
        let is_run_anyway = action != COMMIT && context.request.workflow.check.as_ref() == Some(&check.command);
        let tracker = context.tracker()?;
        if is_run_anyway || tracker.checkpoint()?.checkpoint.tree == check.tree {
            continue;
        }
        let Some(as_step) = as_its_step(context, tracker, check)? else { continue };
        let author = if check.reads_input { folder_check::Author::Step } else { folder_check::Author::Workspace };
        // What the check leaves behind is no part of the change.
        let writing = tracker.begin(Writer { author: Author::Check, is_agent: false })?;
        let report = folder_check::run(
            &*as_step.with_whole_input()?,
            &check.command,
            author,
            Some(DEFAULT_TIMEOUT),
            writing.seen(),
        );
        if let Some(refusal) = writing.end()?.refusal {
            return Err(refusal);
        }
        if let Some(report) = report? {
            let message = format!("the files were changed after `{}` passed, and now fail that check", check.step);
            let run = &context.request.run_id;
            let hint = format!(
                "nothing was delivered; `rondo resume {run}` asks again, and `rondo approve {run} --edit` then lets you mend them"
            );
            return Ok(Some(Failure::new(Code::Failed, message).with_stderr(report).with_hint(hint)));
        }
    }
    Ok(None)
}

/// `context` with the input, secrets and folder that the check had. `None` if that was about another working tree.
fn as_its_step(context: &Context, tracker: &Tracker, check: &StepCheck) -> Result<Option<Context>, Failure> {
    let mut as_step = context.clone();
    as_step.input = Arc::new(with_run_id(check.input.load(&*context.host)?, &context.request.run_id));
    let root = context.request.worktree_root().unwrap_or_else(|| tracker.repo().root().into());
    let inside = as_step.input["workspace_path"].as_str().unwrap_or_default();
    let folder = context.request.folder_in(&root).join(inside);
    let real_root = root.canonicalize()?;
    if !folder.canonicalize().map_or_else(|_| folder.starts_with(&root), |real| real.starts_with(real_root)) {
        return Ok(None);
    }
    as_step.request.folder = folder.components().collect();
    as_step.request.launch.secrets.clone_from(&check.secrets);
    step_secrets::require(&as_step.request)?;
    Ok(Some(as_step))
}

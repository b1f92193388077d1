//! Runs the checks of a job's steps again for a delivery, in the working folder and as their steps did. There they find
//! the ignored files that the job has made, which a clean folder lacks.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use rondo_git::{Author, Tracker, Writer};
use rondo_machine::{Code, Failure, StepCheck};

use crate::context::with_run_id;
use crate::{Context, folder_check, step_secrets};

/// The launch's checks with a command of the job's own. The clean folder runs only `[workflow] check`.
pub(crate) fn own(context: &Context) -> impl Iterator<Item = &StepCheck> {
    let of_workspace = context.request.workflow.check.as_ref();
    context.request.launch.checks.iter().filter(move |check| check.reads_input && of_workspace != Some(&check.command))
}

/// Whether `tree` has passed `check`, in its step or in this launch.
pub(crate) fn has_passed(context: &Context, check: &StepCheck, tree: &str) -> bool {
    let repeated = context.found.repeated_checks.lock().unwrap_or_else(PoisonError::into_inner);
    repeated.iter().chain([check]).any(|known| known.has_passed && known.tree == tree && known.is_same(check))
}

/// Whether `tree` has yet to pass one of the job's [`own`] checks.
pub(crate) fn are_due(context: &Context, tree: &str) -> bool {
    own(context).any(|check| !has_passed(context, check, tree))
}

/// One of the job's own checks that a delivery has run, and that has failed.
pub(crate) struct Failed<'a> {
    pub check: &'a StepCheck,
    pub report: String,
}

impl Failed<'_> {
    /// The failure where the job's own files fail it. The change may be broken or the check may be about a stage of the
    /// work, and an agent that is told to satisfy such a check would undo the work.
    pub fn on_own_files(self, context: &Context) -> Result<Failure, Failure> {
        let (step, root) = (&self.check.step, context.tracker()?.repo().root().display());
        let message = if self.check.has_passed {
            format!("the change passed `{step}`, but fails that check as the job left it, so nothing was delivered")
        } else {
            format!("the change still fails the check of `{step}`, so nothing was delivered")
        };
        let run = &context.request.run_id;
        let hint = format!(
            "if the change is broken, mend it in {root}, then `rondo resume {run}`. If that check is only about a stage \
             of the work, add `stage: true` beside the `run` of its `until` or beside its `command`, then \
             `rondo resume {run} --reload`"
        );
        Ok(Failure::new(Code::Failed, message).with_stderr(self.report).with_hint(hint))
    }

    /// The failure where the job's own files have passed it, and a rebase or a repair has changed them since.
    pub fn after_rebase(self, context: &Context) -> Result<Failure, Failure> {
        let (step, root) = (&self.check.step, context.tracker()?.repo().root().display());
        let message = format!(
            "the change passed `{step}`, but fails that check on the new base or after a repair, so nothing was delivered"
        );
        let hint = format!("mend it in {root}, then resume the run");
        Ok(Failure::new(Code::Failed, message).with_stderr(self.report).with_hint(hint))
    }
}

/// Fails unless the files pass the job's [`own`] checks as its steps left them. It comes before all that may be sent back
/// for repair, so that a later failure is known to be the doing of a rebase or of a repair.
pub(crate) fn require_of_own_files(context: &Context, timeout: Duration) -> Result<(), Failure> {
    if context.request.launch.follows_repair || own(context).next().is_none() {
        return Ok(());
    }
    let tracker = context.tracker()?;
    let now = tracker.checkpoint()?.checkpoint;
    if !are_due(context, &now.tree) || tracker.repo().changed_files(&now.fork, &now.tree)?.is_empty() {
        return Ok(());
    }
    match run_due(context, &now.tree, timeout)? {
        Some(failed) => Err(failed.on_own_files(context)?),
        None => Ok(()),
    }
}

/// Runs the job's [`own`] checks that `tree`, which the folder holds, has yet to pass. Gives the first that it does not
/// pass.
pub(crate) fn run_due<'a>(context: &'a Context, tree: &str, timeout: Duration) -> Result<Option<Failed<'a>>, Failure> {
    for check in own(context).filter(|check| !has_passed(context, check, tree)) {
        if let Some(report) = repeat(context, check, tree, timeout)? {
            return Ok(Some(Failed { check, report }));
        }
    }
    Ok(None)
}

/// Runs `check` on `tree`, which the folder holds, and gives the report of a failure.
pub(crate) fn repeat(
    context: &Context,
    check: &StepCheck,
    tree: &str,
    timeout: Duration,
) -> Result<Option<String>, Failure> {
    let report = run_as_its_step(context, check, timeout)?;
    if report.is_none() {
        let passed = StepCheck { tree: tree.into(), has_passed: true, ..check.clone() };
        context.found.repeated_checks.lock().unwrap_or_else(PoisonError::into_inner).push(passed);
    }
    Ok(report)
}

fn run_as_its_step(context: &Context, check: &StepCheck, timeout: Duration) -> Result<Option<String>, Failure> {
    let tracker = context.tracker()?;
    let Some(as_step) = as_its_step(context, tracker, check)? else { return Ok(None) };
    let as_step = as_step.with_whole_input()?;
    let author = if check.reads_input { folder_check::Author::Step } else { folder_check::Author::Workspace };
    // What the check leaves behind is no part of the change.
    let writing = tracker.begin(Writer { author: Author::Check, is_agent: false })?;
    let report = folder_check::run(&as_step, &check.command, author, Some(timeout), writing.seen());
    writing.end()?.refusal.map_or(report, Err)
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

#[cfg(test)]
mod tests {
    use rondo_spec::frozen::DELIVERING;

    use crate::actions::{self, Files};

    #[test]
    fn the_machine_gives_checks_to_exactly_the_actions_that_deliver() {
        for action in actions::all() {
            assert_eq!(action.files == Files::Delivers, DELIVERING.contains(&action.info.name), "{}", action.info.name);
        }
    }
}

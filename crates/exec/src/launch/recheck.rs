//! Before a delivery, runs the job's own checks again on files that a person has changed since they passed.

use rondo_machine::{Code, Failure};

use crate::landing::clean::DEFAULT_TIMEOUT;
use crate::{Context, step_checks};

/// The one delivery that does not run `[workflow] check` itself.
const COMMIT: &str = "git_commit";

/// Runs the launch's outdated checks, and gives the failure of the first that the files do not pass. `action` is the
/// delivery.
pub fn run_outdated(context: &Context, action: &str) -> Result<Option<Failure>, Failure> {
    for check in context.request.launch.checks.iter().filter(|check| check.has_passed && check.is_outdated) {
        let is_run_anyway = action != COMMIT && context.request.workflow.check.as_ref() == Some(&check.command);
        if is_run_anyway {
            continue;
        }
        let tree = context.tracker()?.checkpoint()?.checkpoint.tree;
        if tree != check.tree
            && let Some(report) = step_checks::repeat(context, check, &tree, DEFAULT_TIMEOUT)?
        {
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

//! Keeps files that a review has rejected from being merged or pushed as they are.

use rondo_machine::{Code, Failure, Rejection};

use crate::Context;

/// Fails if the files are those of one of the launch's rejections. `action` is the delivery.
pub fn refuse(context: &Context, action: &str) -> Result<(), Failure> {
    let rejections = &context.request.launch.rejections;
    let is_unfinished_work = action == "git_push" && context.input["skip_check"] == true;
    if rejections.is_empty() || is_unfinished_work {
        return Ok(());
    }
    let tracker = context.tracker()?;
    let now = tracker.checkpoint()?.checkpoint.tree;
    let Some(Rejection { step, findings, .. }) = rejections.iter().find(|it| it.trees.contains(&now)) else {
        return Ok(());
    };
    let message = format!(
        "the review `{step}` rejected these files and no later edit is known to be an agent's or a person's, so nothing was delivered"
    );
    let hint = format!(
        "mend them in {}, then `rondo resume {}`. To go on all the same, edit the job that has the review: have a \
         `when` decide on `steps.{}.output.approved`, or give that step `continue_on_error: true`",
        tracker.repo().root().display(),
        context.request.run_id,
        step.name()
    );
    Err(Failure::new(Code::Rejected, message).with_stderr(findings.join("\n")).with_hint(hint))
}

//! Runs a check in the step's folder, for the action `workflow_check` and for loop activities.

use std::time::Duration;

use rondo_machine::{CheckEvidence, CheckPlace, Evidence, Failure};
use rondo_sandbox::process::{End, Options};

use crate::Context;

/// How much of the output goes into an agent's prompt. The logs have all of it.
const KEPT_BYTES: usize = 32 * 1024;

/// Runs `command`, and records what came of it. Gives the report of a check that failed, for an agent to read.
pub(crate) fn run(context: &Context, command: &str, timeout: Option<Duration>) -> Result<Option<String>, Failure> {
    // The run may have been resumed from another shell than the one that set its worktree up.
    if let Some(root) = context.request.worktree_root() {
        context.toolchain_in(&root).refuse_leading_back()?;
    }
    // A check may edit files, and has then said nothing about the result of its edits.
    let tree = context.watched()?.map(|tracker| tracker.checkpoint()).transpose()?.map(|now| now.checkpoint.tree);
    context.activity(command);
    // One stream keeps the order of what was printed, so that its end is the true one.
    let mut shell = context.command("sh");
    shell.args(["-c", r#"exec sh -c "$1" 2>&1"#, "sh", command]);
    let finished = context.run(shell, Options { keep: KEPT_BYTES, timeout, ..Options::default() })?;
    let failure = finished.failure(command).map(|failure| failure.with_stderr(finished.stdout.tail()));
    let report = match (&failure, finished.end) {
        (None, _) => None,
        (Some(failure), End::Exited(_)) => {
            context.activity(&format!("failed: {failure}"));
            Some(format!("The check {failure}.\n\n{}", finished.stdout.text).trim_end().to_owned())
        }
        (Some(failure), _) => return Err(failure.clone()),
    };
    let place = CheckPlace::WorkingFolder;
    context.record(Evidence::Check(CheckEvidence { command: command.into(), tree, place, failure, flaky: false }));
    Ok(report)
}

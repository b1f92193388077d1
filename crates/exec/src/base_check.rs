//! Runs `setup` and the check on the commit that a step's work starts from, before an agent is paid for that work.

use rondo_git::Tracker;
use rondo_machine::{CheckEvidence, CheckPlace, Code, Evidence, Failure};
use rondo_sandbox::process::Captured;

use crate::Context;
use crate::landing::clean::{self, Verdict};

/// What the check makes of the untouched base.
#[derive(Default)]
pub(crate) struct BaseCheck {
    /// Set if it fails: the command, its exit code and its output, for an agent to read.
    pub report: Option<String>,
    /// The new files that it makes, which git does not ignore.
    pub made: Vec<String>,
}

/// Checks the base of the working tree, unless its result is remembered. Fails if the check cannot start there.
pub(crate) fn run(context: &Context, tracker: &Tracker) -> Result<BaseCheck, Failure> {
    if context.request.workflow.check.is_none() {
        return Ok(BaseCheck::default());
    }
    let fork = tracker.checkpoint()?.checkpoint.fork;
    // Before a repository's first commit there is nothing to check.
    let Some(base) = tracker.repo().resolve(&fork)? else { return Ok(BaseCheck::default()) };
    let Some(checked) = clean::check_commit(context, &base)? else { return Ok(BaseCheck::default()) };
    let (report, failure) = match checked.verdict {
        Verdict::Passed => (None, None),
        Verdict::Failed { summary, output } => {
            let report = format!("The check {summary}.\n\n{output}").trim_end().to_owned();
            let printed = Captured { text: output, ..Captured::default() };
            (Some(report), Some(Failure::new(Code::Failed, summary).with_stderr(printed.tail())))
        }
        Verdict::CouldNotStart(failure) => return Err(failure),
    };
    // A remembered result has left nothing in this launch's logs.
    context.activity(report.as_deref().unwrap_or("the base passes the check"));
    let (command, tree, flaky) = (checked.command, Some(checked.tree), checked.flaky);
    context.record(Evidence::Check(CheckEvidence { command, tree, place: CheckPlace::Base, failure, flaky }));
    Ok(BaseCheck { report, made: tracker.expect_of_check(checked.made)? })
}

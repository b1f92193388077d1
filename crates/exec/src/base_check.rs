//! Runs `setup` and the check on the commit that a step's work starts from, before an agent is paid for that work.

use rondo_git::Tracker;
use rondo_machine::{CheckPlace, Failure};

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

/// Checks the base of the working tree, unless it is known to pass. Fails if the check cannot start there.
pub(crate) fn run(context: &Context, tracker: &Tracker) -> Result<BaseCheck, Failure> {
    if context.request.workflow.check.is_none() {
        return Ok(BaseCheck::default());
    }
    let fork = tracker.fork()?;
    // Before a repository's first commit there is nothing to check.
    let Some(base) = tracker.repo().resolve(&fork)? else { return Ok(BaseCheck::default()) };
    let Some(checked) = clean::check_commit(context, &base)? else { return Ok(BaseCheck::default()) };
    if let Verdict::CouldNotStart(failure) = checked.verdict {
        return Err(failure);
    }
    let report = checked.report();
    // A remembered result has left nothing in this launch's logs.
    context.activity(report.as_deref().unwrap_or("the base passes the check"));
    context.record(checked.evidence(CheckPlace::Base));
    Ok(BaseCheck { report, made: tracker.expect_of_check(checked.made)? })
}

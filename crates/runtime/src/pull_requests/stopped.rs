//! Says on a pull request that its run has stopped, so that reviewers do not wait for an answer.

use rondo_git::forge::PullState;
use rondo_machine::{Code, Wait};

use super::pace::{Poller, Urgency};
use super::record::Tracked;
use crate::{Result, Run, RunStatus, Runtime};

/// Comments, once for each stop, if the run that follows the pull request has failed or used up its budget.
pub(super) fn tell(runtime: &Runtime, poller: &Poller, row: &Tracked) -> Result<()> {
    let Some(follower) = row.follower.as_ref().filter(|it| !it.is_done && row.pull.state == PullState::Open) else {
        return Ok(());
    };
    let run = runtime.stored_run(row.run())?;
    let Some((kind, why)) = why_stopped(runtime, &run)? else { return Ok(()) };
    let key = format!("stopped-{}-{}-{kind}", run.id, follower.rounds);
    if row.told_of_stop.as_ref() == Some(&key) {
        return Ok(());
    }
    // The run's own error stays out of it, since it may hold paths and what programs have printed.
    let text =
        format!("Rondo has stopped working on this pull request: {why}. `rondo show {}` says how to go on.", run.id);
    let comment = [(key.clone(), text)];
    if poller.ask(&row.subject(), Urgency::News, |forge| forge.comment_once(row.pull.number, &comment))?.is_some() {
        row.change(runtime, |row| row.told_of_stop = Some(key))?;
    }
    Ok(())
}

/// A word for the reason, and the reason.
fn why_stopped(runtime: &Runtime, run: &Run) -> Result<Option<(&'static str, &'static str)>> {
    Ok(match (run.status, run.result.as_ref().and_then(|result| result.fault())) {
        (RunStatus::Failed, Some(fault)) if fault.failure.code == Code::Exhausted => {
            Some(("rounds", "it has used all its rounds"))
        }
        (RunStatus::Failed, _) => Some(("failed", "its run has failed")),
        (RunStatus::Waiting, _) => {
            let lacks_budget = runtime.waits(run)?.iter().any(|wait| matches!(wait, Wait::Budget(_)));
            lacks_budget.then_some(("budget", "it has used up its budget"))
        }
        _ => None,
    })
}

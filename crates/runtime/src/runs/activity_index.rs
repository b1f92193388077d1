//! Finding the steps in which an activity ran, across runs.

use rondo_machine::StepRecord;

use crate::access::Role;
use crate::{Caller, Result, Run, Workspace, engine};

/// One page of the times that an activity ran.
#[derive(Debug)]
pub struct ActivitySteps {
    /// Newest first.
    pub steps: Vec<(Run, StepRecord)>,
    /// How many there are on all pages.
    pub total: u64,
}

/// Reads a page of the steps in which the activity with this id ran.
pub fn steps(caller: &Caller, workspace: &Workspace, activity: &str, offset: u32, limit: u32) -> Result<ActivitySteps> {
    caller.check(Role::Viewer, &workspace.id)?;
    let runtime = &caller.runtime;
    let (found, total) = runtime.store.activity_runs(&workspace.id, activity, offset, limit)?;
    let mut steps = Vec::new();
    for (run, serial) in found {
        let run = engine::as_it_reads(runtime, run)?;
        // A reload may have given the step to another activity, or skipped it.
        if let Some(record) = runtime.store.step(run.key, serial)?
            && record.activity_id.as_deref() == Some(activity)
            && record.attempts > 0
        {
            steps.push((run, record));
        }
    }
    Ok(ActivitySteps { steps, total })
}

/// Indexes some of the runs that have changed, which [`steps`] would otherwise do. Gives whether more are left.
pub fn catch_up(caller: &Caller) -> Result<bool> {
    caller.check_unlimited("index runs")?;
    Ok(caller.runtime.store.index_changed_runs()?)
}

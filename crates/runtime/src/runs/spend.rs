//! What runs have spent, and how they ended, in sums.

use rondo_agents::transcript::Latest;
use rondo_machine::{Millis, StepRecord, Usage};
use rondo_store::{Endings, SpendGroup, SpendRow};

use crate::access::Role;
use crate::{Caller, Result, Run};

/// What was spent since a time in `workspace` or, with none named, in all that the caller reaches.
pub fn spend(caller: &Caller, workspace: Option<&str>, since: Millis, group: SpendGroup) -> Result<Vec<SpendRow>> {
    Ok(caller.runtime.store.spend(caller.within(workspace)?.as_deref(), since, group)?)
}

/// How the runs ended that did so since a time, in the same workspaces as for [`spend`].
pub fn endings(caller: &Caller, workspace: Option<&str>, since: Millis, group: SpendGroup) -> Result<Vec<Endings>> {
    Ok(caller.runtime.store.endings(caller.within(workspace)?.as_deref(), since, group)?)
}

/// The limit of its budget that a run which has ended went beyond, in words.
pub fn over_budget(caller: &Caller, run: &Run) -> Result<Option<String>> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.passed_limit(run)?)
}

/// Adds to the records what the launches under way have used so far, and gives the run's usage with that.
pub(super) fn add_live_usage(caller: &Caller, run: &Run, records: &mut [StepRecord]) -> Usage {
    let mut live = Vec::new();
    for record in records.iter_mut() {
        if let Some(launch) = record.launches.last_mut().filter(|launch| launch.finished_at.is_none()) {
            launch.usage = Latest::of(&caller.runtime.home.launch_dir(&run.id, launch.id)).usage;
            live.push((record.path.clone(), launch.usage));
        }
    }
    let mut total = run.usage;
    for (path, usage) in live.into_iter().filter(|(_, usage)| !usage.is_zero()) {
        total += usage;
        for record in records.iter_mut().filter(|record| path.is_within(&record.path)) {
            record.usage += usage;
        }
    }
    total
}

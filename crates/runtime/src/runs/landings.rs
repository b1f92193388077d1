//! The steps that are on their way to a base branch.

use rondo_machine::{StepKind, StepStatus};
use rondo_spec::frozen::LAND;
use rondo_store::StepFilter;

use super::StepView;
use crate::{Caller, Result, Run, RunFilter, RunStatus};

/// A step that is landing its run's change.
#[derive(Debug, Clone)]
pub struct Landing {
    pub run: Run,
    pub serial: u64,
    /// Its `doing` tells its place in the queue.
    pub step: StepView,
}

/// The run's steps that are landing now.
pub fn landings_of(caller: &Caller, run: &Run) -> Result<Vec<Landing>> {
    let job = super::frozen_job(caller, run)?;
    let mut landings = Vec::new();
    for record in super::steps(caller, run, &StepFilter::with_status(StepStatus::InProgress))? {
        let activity = record.activity_id.as_ref().and_then(|id| job.activity_by_id(id));
        let lands = activity.is_some_and(|it| it.runs(LAND) || it.runs("git_merge"));
        if lands && record.kind == StepKind::Action {
            let serial = record.serial;
            landings.push(Landing { run: run.clone(), serial, step: super::step_view(caller, run, record)? });
        }
    }
    Ok(landings)
}

/// The steps of a workspace that are landing now, in the order in which they began to. A run that cannot be read is
/// passed over.
pub fn landings(caller: &Caller, workspace: &str) -> Result<Vec<Landing>> {
    let filter =
        RunFilter { workspace: Some(workspace.into()), statuses: vec![RunStatus::InProgress], ..RunFilter::default() };
    let runs = super::list(caller, &filter)?;
    let mut all = Vec::from_iter(runs.iter().filter_map(|run| landings_of(caller, run).ok()).flatten());
    all.sort_by_key(|landing| landing.step.launches.last().map(|launch| launch.started_at));
    Ok(all)
}

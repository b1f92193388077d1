//! Work that was done more than once, to be looked at side by side: a run's forks, and the changes that it kept apart.

use rondo_machine::{StepKind, StepPath, StepRecord};
use rondo_spec::job::MergeBack;
use rondo_store::StepFilter;
use serde_json::Value;

use super::CheckView;
use super::isolation::merged_branches;
use crate::access::Role;
use crate::{Caller, Result, Run, engine};

/// An isolated step whose change stays on its branch unless it is adopted, such as an attempt of `best_of`.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub record: StepRecord,
    /// The crews that worked in it.
    pub crews: Vec<String>,
    /// The last check that it ran.
    pub check: Option<CheckView>,
    /// What its last agent said of the work.
    pub summary: Option<String>,
    /// Where its change is kept, once it has ended.
    pub branch: Option<String>,
    pub is_adopted: bool,
}

/// The first run that `run` descends from, and all forks of that, oldest first.
pub fn family(caller: &Caller, run: &Run) -> Result<Vec<Run>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let stored = caller.runtime.store.family(run)?;
    stored.into_iter().map(|run| engine::as_it_reads(&caller.runtime, run)).collect()
}

/// Whether the run's job has steps whose changes are kept apart.
pub fn has_candidates(caller: &Caller, run: &Run) -> Result<bool> {
    Ok(super::frozen_job(caller, run)?.job.all_steps().any(|step| step.isolation == Some(MergeBack::Never)))
}

/// The run's candidates that have begun, in that order.
pub fn candidates(caller: &Caller, run: &Run) -> Result<Vec<Candidate>> {
    let (runtime, frozen) = (&caller.runtime, super::frozen_job(caller, run)?);
    let is_kept_apart = |path: &StepPath| {
        frozen.job.all_steps().any(|step| step.id == path.name() && step.isolation == Some(MergeBack::Never))
    };
    let (records, adopted) = (runtime.store.steps(run.key, &StepFilter::default())?, merged_branches(runtime, run)?);
    let mut all = Vec::new();
    for record in records.iter().filter(|record| is_kept_apart(&record.path)) {
        let inside = || records.iter().filter(|inner| inner.path.is_within(&record.path));
        let output_of = |kind| -> Result<Value> {
            runtime.load(inside().rfind(|inner| inner.kind == kind).and_then(|inner| inner.output.as_ref()))
        };
        let launches = inside().flat_map(|inner| &inner.launches);
        let mut crews = Vec::from_iter(launches.filter_map(|launch| launch.facts.as_ref()?.crew.clone()));
        crews.dedup();
        let (said, change) = (output_of(StepKind::Agent)?, output_of(StepKind::Change)?);
        let branch = change["branch"].as_str().map(String::from);
        all.push(Candidate {
            record: record.clone(),
            crews,
            check: inside().rev().find_map(CheckView::of),
            summary: said["summary"].as_str().or(said["final_message"].as_str()).map(String::from),
            is_adopted: branch.as_ref().is_some_and(|branch| adopted.contains_key(branch)),
            branch,
        });
    }
    Ok(all)
}

//! Runs side by side: how each ended, what its checks and reviews said, what it took, and how much it changed.

use std::collections::BTreeMap;

use rondo_git::Changes;
use rondo_machine::{CheckPlace, CheckoutTracking, StepKind};
use rondo_store::StepFilter;
use serde::Serialize;

use super::receipt::{self, Checked, Grounds};
use super::verdict::{Standing, Verdict};
use super::{ForkView, RunSummary};
use crate::access::Role;
use crate::{Caller, Result, Run, RunStatus, engine};

/// One run of a comparison. It takes in the runs below it.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Compared {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub forked_from: Option<ForkView>,
    /// Who worked in it, without those whose steps a fork has kept.
    pub agents: Vec<ComparedAgent>,
    /// The checks of its change, without those of the untouched base.
    pub checks: Verdicts,
    pub reviews: Verdicts,
    /// What the review that speaks for it says must still change.
    pub findings: Vec<String>,
    /// For how long something was running. A fork's counts from the fork.
    pub worked_ms: u64,
    /// Null if its change is not known.
    pub diffstat: Option<Diffstat>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct ComparedAgent {
    pub crew: Option<String>,
    /// Null if the provider chose, and did not say.
    pub model: Option<String>,
}

/// How a run's checks or reviews went.
#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct Verdicts {
    pub passed: u32,
    pub failed: u32,
    /// Whether the last one passed or, after parallel work, the one that speaks for the run. Null if there was none.
    pub last_passed: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct Diffstat {
    pub files: u64,
    pub insertions: u64,
    pub deletions: u64,
}

impl Verdicts {
    /// Counts `all`, of which the one at `deciding` speaks for the run.
    fn of(all: &[Verdict], deciding: Option<usize>) -> Self {
        let passed = all.iter().filter(|verdict| verdict.passed).count();
        let last_passed = deciding.map(|at| all[at].passed);
        Self { passed: passed as u32, failed: (all.len() - passed) as u32, last_passed }
    }

    fn of_checks(checks: &[Checked], standing: &Standing) -> Self {
        let checks = checks.iter().filter(|check| check.place != CheckPlace::Base);
        let checks = Vec::from_iter(checks.map(|check| Verdict { origin: &check.origin, passed: check.passed }));
        Self::of(&checks, standing.deciding(&checks))
    }
}

/// The runs as they stand, in the order given.
pub fn compare(caller: &Caller, runs: &[Run]) -> Result<Vec<Compared>> {
    runs.iter().map(|run| compared(caller, run)).collect()
}

fn compared(caller: &Caller, run: &Run) -> Result<Compared> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let Grounds { checks, reviews, .. } = receipt::all_grounds(runtime, run)?;
    // The other columns are worth having when a branch or the repository is gone.
    let changes = own_changes(caller, run).unwrap_or_default();
    let summary = RunSummary::from(run);
    let standing = standing_of(caller, run, changes.as_deref())?;
    let mut agents = Vec::new();
    for run in engine::with_descendants(runtime, run)? {
        let last_kept = run.setup.fork.as_ref().map_or(0, |fork| fork.last_kept_launch);
        let steps = runtime.store.steps(run.key, &StepFilter::default())?;
        let launches = steps.into_iter().flat_map(|step| step.launches);
        for facts in launches.filter(|launch| launch.id > last_kept).filter_map(|launch| launch.facts) {
            let agent = ComparedAgent { crew: facts.crew, model: facts.model };
            if !agents.contains(&agent) {
                agents.push(agent);
            }
        }
    }
    let opinions = Vec::from_iter(reviews.iter().map(|it| Verdict { origin: &it.origin, passed: it.approved }));
    let deciding_review = standing.deciding(&opinions);
    Ok(Compared {
        summary,
        forked_from: ForkView::of(run),
        agents,
        checks: Verdicts::of_checks(&checks, &standing),
        reviews: Verdicts::of(&opinions, deciding_review),
        findings: deciding_review.map(|at| reviews[at].findings.clone()).unwrap_or_default(),
        worked_ms: engine::replay(runtime, run)?.machine.worked_ms(),
        diffstat: changes.and_then(|changes| diffstat(&changes).ok()),
    })
}

/// Whether a run has completed although the check that speaks for it failed. To a job, a failed check is only an answer.
pub fn last_check_failed(caller: &Caller, run: &Run) -> Result<bool> {
    caller.check(Role::Viewer, &run.workspace)?;
    let store = &caller.runtime.store;
    // Most runs have no failed step, which spares reading their journals and their files.
    if run.status != RunStatus::Completed || store.with_failed_steps(std::slice::from_ref(run))?.is_empty() {
        return Ok(false);
    }
    let checks = receipt::all_grounds(&caller.runtime, run)?.checks;
    if checks.iter().all(|check| check.passed) {
        return Ok(false);
    }
    let standing = standing_of(caller, run, own_changes(caller, run).unwrap_or_default().as_deref())?;
    Ok(Verdicts::of_checks(&checks, &standing).last_passed == Some(false))
}

/// The ids of those among `runs` whose [`last_check_failed`]. A damaged run is not among them, and hides no other.
pub fn with_failed_last_check<'a>(caller: &Caller, runs: &'a [Run]) -> Result<Vec<&'a String>> {
    let suspects = caller.runtime.store.with_failed_steps(runs)?;
    let has_failed = |run: &&Run| suspects.contains(&run.id) && matches!(last_check_failed(caller, run), Ok(true));
    Ok(runs.iter().filter(has_failed).map(|run| &run.id).collect())
}

fn standing_of(caller: &Caller, run: &Run, changes: Option<&[Changes]>) -> Result<Standing> {
    let mut blocks = BTreeMap::new();
    for run in engine::with_descendants(&caller.runtime, run)? {
        let steps = caller.runtime.store.steps(run.key, &StepFilter::default())?;
        let own = steps.iter().filter(|step| matches!(step.kind, StepKind::Parallel | StepKind::FanOut));
        blocks.insert(run.id.clone(), own.map(|step| step.path.clone()).collect());
    }
    Ok(Standing {
        run: run.id.clone(),
        is_completed: run.status == RunStatus::Completed,
        failed_in: RunSummary::from(run).error.map(|error| error.step),
        own_trees: changes.unwrap_or_default().iter().map(|changes| changes.tree().to_owned()).collect(),
        blocks,
    })
}

/// The change in each of the run's worktrees or, if it has none, in the checkout. `None` if one is not known.
fn own_changes(caller: &Caller, run: &Run) -> Result<Option<Vec<Changes>>> {
    let mut places: Vec<_> = run.setup.worktrees().map(Some).collect();
    if places.is_empty() {
        // Where nothing watched its steps, a diff holds all that anyone has done since.
        if !CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id).is_watched {
            return Ok(None);
        }
        places.push(None);
    }
    places.into_iter().map(|place| super::changes(caller, run, place)).collect()
}

fn diffstat(all: &[Changes]) -> Result<Diffstat> {
    let mut total = Diffstat::default();
    for changes in all {
        for (insertions, deletions) in changes.line_counts()? {
            total = Diffstat {
                files: total.files + 1,
                insertions: total.insertions + insertions,
                deletions: total.deletions + deletions,
            };
        }
    }
    Ok(total)
}

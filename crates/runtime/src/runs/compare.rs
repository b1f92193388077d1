//! Runs side by side: how each ended, what its checks and reviews said, what it took, and how much it changed.

use rondo_machine::{CheckPlace, CheckoutTracking};
use rondo_store::StepFilter;
use serde::Serialize;

use super::receipt::{self, Grounds};
use super::{ForkView, RunSummary};
use crate::access::Role;
use crate::{Caller, Result, Run, engine};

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
    /// What its last review says must still change.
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
    /// Whether the last one passed. Null if there was none.
    pub last_passed: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct Diffstat {
    pub files: u64,
    pub insertions: u64,
    pub deletions: u64,
}

impl FromIterator<bool> for Verdicts {
    fn from_iter<I: IntoIterator<Item = bool>>(verdicts: I) -> Self {
        let mut all = Self::default();
        for passed in verdicts {
            *if passed { &mut all.passed } else { &mut all.failed } += 1;
            all.last_passed = Some(passed);
        }
        all
    }
}

/// The runs as they stand, in the order given.
pub fn compare(caller: &Caller, runs: &[Run]) -> Result<Vec<Compared>> {
    runs.iter().map(|run| compared(caller, run)).collect()
}

fn compared(caller: &Caller, run: &Run) -> Result<Compared> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let Grounds { checks, mut reviews, .. } = receipt::all_grounds(runtime, run)?;
    let mut agents = Vec::new();
    for run in engine::with_descendants(runtime, run)? {
        let last_kept = run.setup.fork.as_ref().map_or(0, |fork| fork.last_kept_launch);
        let launches = runtime.store.steps(run.key, &StepFilter::default())?.into_iter().flat_map(|step| step.launches);
        for facts in launches.filter(|launch| launch.id > last_kept).filter_map(|launch| launch.facts) {
            let agent = ComparedAgent { crew: facts.crew, model: facts.model };
            if !agents.contains(&agent) {
                agents.push(agent);
            }
        }
    }
    Ok(Compared {
        summary: run.into(),
        forked_from: ForkView::of(run),
        agents,
        checks: checks.iter().filter(|check| check.place != CheckPlace::Base).map(|check| check.passed).collect(),
        reviews: reviews.iter().map(|review| review.approved).collect(),
        findings: reviews.pop().map(|last| last.findings).unwrap_or_default(),
        worked_ms: engine::replay(runtime, run)?.machine.worked_ms(),
        // The other columns are worth having when a branch or the repository is gone.
        diffstat: diffstat(caller, run).unwrap_or_default(),
    })
}

/// The size of the change in all of the run's worktrees or, if it has none, in the checkout.
fn diffstat(caller: &Caller, run: &Run) -> Result<Option<Diffstat>> {
    let mut places: Vec<_> = run.setup.worktrees().map(Some).collect();
    if places.is_empty() {
        // Where nothing watched its steps, a diff holds all that anyone has done since.
        if !CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id).is_watched {
            return Ok(None);
        }
        places.push(None);
    }
    let mut total = Diffstat::default();
    for place in places {
        let Some(changes) = super::changes(caller, run, place)? else { return Ok(None) };
        for (insertions, deletions) in changes.line_counts()? {
            total = Diffstat {
                files: total.files + 1,
                insertions: total.insertions + insertions,
                deletions: total.deletions + deletions,
            };
        }
    }
    Ok(Some(total))
}

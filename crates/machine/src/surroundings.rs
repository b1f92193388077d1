//! Where a step stands in its job, as far as that decides which deliveries its verdict speaks for.

use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, JoinMode, MergeBack, Step};

use crate::StepPath;

/// What the steps around a step mean for its checks and reviews.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// The step, as all its tries have it in common.
    site: Site,
    /// The innermost item or branch, whose steps follow one another. It is the root outside all of those.
    strand: StepPath,
    /// The steps with a worktree of their own, outermost first, and what becomes of their changes.
    isolated: Vec<(StepPath, MergeBack)>,
    /// The innermost step whose change is kept apart.
    apart: Option<StepPath>,
    /// Whether the job can go on without it.
    is_dispensable: bool,
}

/// A step, whichever pass of a loop without `items` runs it.
#[derive(Debug, Clone, Default, PartialEq)]
struct Site {
    job: String,
    /// The outermost step of the innermost item, be that a fan-out's or a loop's.
    item: StepPath,
    step: String,
}

impl Surroundings {
    pub fn of(job: &FrozenJob, path: &StepPath) -> Self {
        let mut lineage = Vec::from_iter(std::iter::successors(Some(path.clone()), StepPath::parent));
        lineage.pop();
        let (mut found, mut outer) = (Self::default(), None::<&Step>);
        found.site = Site { job: job.job.id.clone(), item: StepPath::default(), step: path.name().into() };
        for path in lineage.into_iter().rev() {
            let siblings = outer.map_or(&job.job.steps[..], Step::children);
            let Some(step) = siblings.iter().find(|step| step.id == path.name()) else { break };
            let join = match outer.map(|outer| &outer.body) {
                Some(Body::Parallel(parallel)) => Some(parallel.join),
                Some(Body::FanOut(fan_out)) => Some(fan_out.join),
                _ => None,
            };
            found.is_dispensable |= step.continue_on_error || join.is_some_and(|join| join.mode != JoinMode::All);
            found.isolated.extend(step.isolation.map(|merge| (path.clone(), merge)));
            if step.isolation == Some(MergeBack::Never) {
                found.apart = Some(path.clone());
            }
            if outer.is_some_and(has_items) {
                found.site.item = path.clone();
            }
            if join.is_some() {
                found.strand = path;
            }
            outer = Some(&**step);
        }
        found
    }

    /// Whether one of the two steps comes after the other, rather than beside it.
    pub(crate) fn is_in_line_with(&self, other: &Self) -> bool {
        self.strand.is_within(&other.strand) || other.strand.is_within(&self.strand)
    }

    /// Whether this step can have been told what an `earlier` one found: in its own job, or by a related run.
    pub(crate) fn may_know_of(&self, earlier: &Self) -> bool {
        self.site.job != earlier.site.job || self.is_in_line_with(earlier)
    }

    /// Whether the two are in different branches of a `parallel`, and work in one folder.
    pub(crate) fn writes_beside(&self, other: &Self) -> bool {
        self.site.job == other.site.job
            && !self.is_in_line_with(other)
            && self.strand.parent() == other.strand.parent()
            && self.strand.name() != other.strand.name()
            && self.isolated == other.isolated
    }

    /// The isolated steps that hold this one and not `step`, outermost first.
    pub(crate) fn isolated_from(&self, step: &StepPath) -> Vec<(StepPath, MergeBack)> {
        self.isolated.iter().filter(|(isolated, _)| !step.is_within(isolated)).cloned().collect()
    }

    /// Whether both are tries or passes of one step.
    pub(crate) fn is_same_step(&self, other: &Self) -> bool {
        self.site == other.site
    }

    /// Whether this step's files come to be the other's, which they do not from a change that is kept apart.
    pub(crate) fn reaches(&self, other: &Self) -> bool {
        self.apart.is_none() || self.apart == other.apart
    }

    pub(crate) fn is_apart(&self) -> bool {
        self.apart.is_some()
    }

    /// Notes that its change is no longer kept apart.
    pub(crate) fn adopt(&mut self) {
        self.apart = None;
    }

    pub(crate) fn is_dispensable(&self) -> bool {
        self.is_dispensable
    }
}

fn has_items(step: &Step) -> bool {
    match &step.body {
        Body::FanOut(_) => true,
        Body::Loop(repeat) => repeat.items.is_some(),
        Body::Call(_) | Body::Parallel(_) | Body::Sequence(_) => false,
    }
}

//! The checks that steps have run on a working tree, kept so that a delivery can hold other files to them.

use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, JoinMode, MergeBack, Step};
use serde::{Deserialize, Serialize};

use crate::{Payload, StepPath};

/// A check that a step has run, with all that is needed to run it again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepCheck {
    pub step: StepPath,
    pub command: String,
    /// The files that it ran on last.
    pub tree: String,
    pub has_passed: bool,
    /// Whether a person may have changed the files since its step.
    pub is_outdated: bool,
    /// The step's input.
    pub input: Payload,
    /// Whether the command is the step's own, and so is given that input.
    pub reads_input: bool,
    /// The names of the variables that its step alone gets.
    pub secrets: Vec<String>,
}

impl StepCheck {
    /// Whether both run the same command in the same way.
    pub fn is_same(&self, other: &Self) -> bool {
        self.command == other.command && self.input == other.input
    }
}

/// What the steps around a step mean for its checks.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// The innermost item or branch, whose steps follow one another. It is the root outside all of those.
    strand: StepPath,
    /// The innermost step whose change is kept apart.
    apart: Option<StepPath>,
    /// Whether the job can go on without it.
    is_dispensable: bool,
}

impl Surroundings {
    pub fn of(job: &FrozenJob, path: &StepPath) -> Self {
        let mut lineage = Vec::from_iter(std::iter::successors(Some(path.clone()), StepPath::parent));
        lineage.pop();
        let (mut found, mut outer) = (Self::default(), None::<&Step>);
        for path in lineage.into_iter().rev() {
            let siblings = outer.map_or(&job.job.steps[..], Step::children);
            let Some(step) = siblings.iter().find(|step| step.id == path.name()) else { break };
            let join = match outer.map(|outer| &outer.body) {
                Some(Body::Parallel(parallel)) => Some(parallel.join),
                Some(Body::FanOut(fan_out)) => Some(fan_out.join),
                _ => None,
            };
            found.is_dispensable |= step.continue_on_error || join.is_some_and(|join| join.mode != JoinMode::All);
            if step.isolation == Some(MergeBack::Never) {
                found.apart = Some(path.clone());
            }
            if join.is_some() {
                found.strand = path;
            }
            outer = Some(&**step);
        }
        found
    }

    /// Whether one of the two steps comes after the other, rather than beside it.
    fn is_in_line_with(&self, other: &Self) -> bool {
        self.strand.is_within(&other.strand) || other.strand.is_within(&self.strand)
    }
}

/// The checks that speak for one working tree.
#[derive(Debug, Default)]
pub struct KeptChecks(Vec<(StepCheck, Surroundings)>);

impl KeptChecks {
    /// Takes in a step's check. It replaces those that steps before it ran on other files: they may be about a stage that
    /// the job has left, such as a test that must fail.
    pub fn note(&mut self, check: StepCheck, around: Surroundings) {
        let is_kept = check.has_passed || !around.is_dispensable;
        self.0.retain(|(old, old_around)| {
            let is_replaced = if old_around.is_in_line_with(&around) {
                old.tree != check.tree || old.is_same(&check)
            } else {
                is_kept && old.is_same(&check)
            };
            !is_replaced || (around.apart.is_some() && around.apart != old_around.apart)
        });
        if is_kept {
            self.0.push((check, around));
        }
    }

    /// Notes that a delivery has run `command` again and that `tree` has passed, unless several checks have that command.
    pub fn note_repeated(&mut self, command: &str, tree: &str) {
        let mut same = self.0.iter_mut().filter(|(check, around)| check.command == command && around.apart.is_none());
        if let (Some((check, _)), None) = (same.next(), same.next()) {
            (check.tree, check.has_passed) = (tree.into(), true);
        }
    }

    /// Notes that a change which was kept apart has been taken in, and that the files are now `tree`.
    pub fn note_adopted(&mut self, tree: &str) {
        for (_, around) in self.0.iter_mut().filter(|(check, around)| around.apart.is_some() && check.tree == tree) {
            *around = Surroundings::default();
        }
    }

    /// Notes that a person may have changed the files.
    pub fn note_edit(&mut self) {
        for (check, _) in &mut self.0 {
            check.is_outdated = true;
        }
    }

    /// Those that a delivery in these surroundings is held to.
    pub fn for_delivery(&self, around: &Surroundings) -> Vec<StepCheck> {
        let applies =
            |own: &Surroundings| own.is_in_line_with(around) && (own.apart.is_none() || own.apart == around.apart);
        self.0.iter().filter(|(_, own)| applies(own)).map(|(check, _)| check.clone()).collect()
    }
}

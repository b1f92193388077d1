//! The reviews that have said no to a working tree's files, kept so that those files are not delivered unmended.

use std::collections::BTreeSet;

use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::{FrozenJob, RELEASING};
use serde::{Deserialize, Serialize};

use crate::{PartKind, ReviewEvidence, StepPath, Surroundings};

/// Files that a review has rejected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub step: StepPath,
    /// The files as it saw them, and all that commands, merges and rebases have since made of them.
    pub trees: BTreeSet<String>,
    pub findings: Vec<String>,
}

/// A review, and where it was given.
#[derive(Debug, Clone)]
pub struct Review {
    step: StepPath,
    evidence: ReviewEvidence,
    around: Surroundings,
}

impl Review {
    pub fn of(job: &FrozenJob, step: &StepPath, evidence: &ReviewEvidence) -> Self {
        Self { step: step.clone(), evidence: evidence.clone(), around: Surroundings::of(job, step) }
    }

    /// Whether `job` neither decides on the review at `step` nor can do without it.
    pub fn binds(job: &FrozenJob, step: &StepPath) -> bool {
        job.binding_reviews.contains(step.name()) && !Surroundings::of(job, step).is_dispensable()
    }
}

/// The files as a launch has left them.
#[derive(Debug, Clone)]
pub struct FilesLeft {
    tree: String,
    /// Whether a difference in them is the work of an agent or a person, who may have heeded a review.
    may_be_mended: bool,
    around: Surroundings,
}

impl FilesLeft {
    /// Those of a launch at `path`, which runs `activity` or is a `part` of a loop.
    pub fn of(
        job: &FrozenJob,
        path: &StepPath,
        activity: Option<&Activity>,
        part: Option<PartKind>,
        tree: &str,
    ) -> Self {
        // An approval and a delivery write nothing, so what they find changed a person has edited.
        let may_be_mended = match (part, activity) {
            // A recovery is about a failure, and has not been told of the review.
            _ if path.has_step(StepPath::RECOVERY) => false,
            (Some(part), _) => matches!(part, PartKind::Plan | PartKind::Apply),
            (None, Some(Activity { kind: Kind::Agent(_) | Kind::Approval, .. })) => true,
            (None, Some(activity)) => RELEASING.iter().any(|action| activity.runs(action)),
            (None, None) => false,
        };
        Self { tree: tree.into(), may_be_mended, around: Surroundings::of(job, path) }
    }
}

/// The rejections that speak for one working tree.
#[derive(Debug, Default)]
pub struct KeptRejections(Vec<Kept>);

#[derive(Debug)]
struct Kept {
    rejection: Rejection,
    around: Surroundings,
    /// Whether an agent or a person has edited the files since. What is made of them from then on is not rejected.
    is_answered: bool,
}

impl KeptRejections {
    /// Takes in a review. It replaces what its step has said of the same files.
    pub fn note_review(&mut self, Review { step, evidence, around }: Review) {
        let Some(tree) = evidence.tree else { return };
        self.0.retain(|old| !old.rejection.trees.contains(&tree) || !old.around.is_same_step(&around));
        if !evidence.approved {
            let rejection = Rejection { step, trees: BTreeSet::from([tree]), findings: evidence.findings };
            self.0.push(Kept { rejection, around, is_answered: false });
        }
    }

    /// Follows the files from one launch to the next.
    pub fn note_files(&mut self, left: &FilesLeft) {
        for kept in self.0.iter_mut().filter(|kept| !kept.is_answered && kept.around.reaches(&left.around)) {
            if left.may_be_mended && left.around.may_know_of(&kept.around) {
                kept.is_answered = !kept.rejection.trees.contains(&left.tree);
            } else {
                kept.rejection.trees.insert(left.tree.clone());
            }
        }
    }

    /// Notes that a change which was kept apart has been taken in, and that the files are now `tree`.
    pub fn note_adopted(&mut self, tree: &str) {
        for kept in self.0.iter_mut().filter(|kept| kept.rejection.trees.contains(tree)) {
            kept.around.adopt();
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Rejection> {
        self.0.iter().map(|kept| &kept.rejection)
    }
}

//! The reviews that have said no to a working tree's files, kept so that those files are not delivered unmended.

use std::collections::BTreeSet;

use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::{ADOPT, CHECK, FrozenJob, RELEASING};
use serde::{Deserialize, Serialize};

use crate::{Chore, PartKind, ReviewEvidence, StepPath, Surroundings};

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
    editor: Editor,
    around: Surroundings,
}

/// Whose work a difference in the files is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Editor {
    /// An agent or a person, who may have heeded a review.
    Mender,
    /// An action that a job has as a step, other than a check.
    Command,
    /// Isolated steps, whose changes have been merged.
    Merge,
    /// A step whose change was kept apart, and has been taken in.
    Adoption,
    Other,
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
        let editor = match (part, activity) {
            // A recovery is about a failure, and has not been told of the review.
            _ if path.has_step(StepPath::RECOVERY) => Editor::Other,
            _ if path.name() == Chore::MERGE => Editor::Merge,
            (Some(PartKind::Plan | PartKind::Apply), _) => Editor::Mender,
            // An approval and a delivery write nothing, so what they find changed a person has edited.
            (None, Some(Activity { kind: Kind::Agent(_) | Kind::Approval, .. })) => Editor::Mender,
            (None, Some(activity)) if RELEASING.iter().any(|action| activity.runs(action)) => Editor::Mender,
            (None, Some(activity)) if activity.runs(ADOPT) => Editor::Adoption,
            (None, Some(activity)) if !activity.runs(CHECK) => Editor::Command,
            _ => Editor::Other,
        };
        Self { tree: tree.into(), editor, around: Surroundings::of(job, path) }
    }
}

/// The rejections that speak for one working tree.
#[derive(Debug, Default)]
pub struct KeptRejections(Vec<Kept>);

#[derive(Debug)]
struct Kept {
    rejection: Rejection,
    around: Surroundings,
    /// What commands have made of the files in the worktrees of isolated steps.
    isolated_trees: BTreeSet<String>,
    answer: Answer,
}

/// Whether an agent or a person has edited rejected files.
#[derive(Debug)]
enum Answer {
    Lacking,
    /// In an isolated step, whose change has yet to come back in this way.
    Awaits(Editor),
    /// There. What is made of the files from then on is not rejected.
    Given(Surroundings),
}

impl Kept {
    fn note_files(&mut self, FilesLeft { tree, editor, around }: &FilesLeft) {
        let is_new = !self.rejection.trees.contains(tree);
        let is_isolated = *editor != Editor::Merge && around.is_isolated_from(&self.rejection.step);
        match &self.answer {
            // What was taken for the agent's edit may have been this command's.
            Answer::Given(by) if *editor == Editor::Command && around.writes_beside(by) => self.reject(tree),
            Answer::Given(_) => {}
            Answer::Awaits(way) if way == editor && is_new => self.answer = Answer::Given(around.clone()),
            Answer::Awaits(way) if way == editor => self.reject(tree),
            _ if *editor == Editor::Mender && around.may_know_of(&self.around) => {
                if is_new && !is_isolated {
                    self.answer = Answer::Given(around.clone());
                } else if is_new && !self.isolated_trees.contains(tree) {
                    self.answer =
                        Answer::Awaits(if around.reaches(&self.around) { Editor::Merge } else { Editor::Adoption });
                }
            }
            _ if is_isolated => _ = self.isolated_trees.insert(tree.clone()),
            _ => _ = self.rejection.trees.insert(tree.clone()),
        }
    }

    fn reject(&mut self, tree: &str) {
        self.rejection.trees.insert(tree.into());
        self.answer = Answer::Lacking;
    }
}

impl KeptRejections {
    /// Takes in a review. It replaces what its step has said of the same files.
    pub fn note_review(&mut self, Review { step, evidence, around }: Review) {
        let Some(tree) = evidence.tree else { return };
        self.0.retain(|old| !old.rejection.trees.contains(&tree) || !old.around.is_same_step(&around));
        if !evidence.approved {
            let rejection = Rejection { step, trees: BTreeSet::from([tree]), findings: evidence.findings };
            self.0.push(Kept { rejection, around, isolated_trees: BTreeSet::new(), answer: Answer::Lacking });
        }
    }

    /// Follows the files from one launch to the next.
    pub fn note_files(&mut self, left: &FilesLeft) {
        for kept in self.0.iter_mut().filter(|kept| kept.around.reaches(&left.around)) {
            kept.note_files(left);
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

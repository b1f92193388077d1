//! The reviews that have said no to a working tree's files, kept so that those files are not delivered unmended.

use std::collections::BTreeSet;

use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::{ADOPT, CHECK, FrozenJob, RELEASING};
use rondo_spec::job::MergeBack;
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
    path: StepPath,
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
        Self { path: path.clone(), tree: tree.into(), editor, around: Surroundings::of(job, path) }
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
    isolated_edits: Vec<IsolatedEdit>,
    /// Where an agent or a person has edited the files. What is made of them from then on is not rejected.
    answered_at: Option<Surroundings>,
}

/// An agent's or a person's edit that has yet to come back from the worktrees of isolated steps.
#[derive(Debug)]
struct IsolatedEdit {
    /// Those steps, outermost first.
    way_back: Vec<(StepPath, MergeBack)>,
    /// The files in the innermost, from the edit on.
    trees: BTreeSet<String>,
}

impl IsolatedEdit {
    /// Follows it through a launch, and tells whether the files that were `left` hold it.
    fn follow(&mut self, left: &FilesLeft) -> bool {
        let Some((step, merge)) = self.way_back.last() else { return false };
        let is_kept_apart = *merge == MergeBack::Never;
        let comes_back = match left.editor {
            // That of the step itself, or of the block whose item or branch it is.
            Editor::Merge => !is_kept_apart && [Some(step.clone()), step.parent()].contains(&left.path.parent()),
            Editor::Adoption => is_kept_apart && self.trees.contains(&left.tree),
            _ => false,
        };
        let holds_it = comes_back || left.path.is_within(step);
        if comes_back {
            self.way_back.pop();
        }
        self.trees.extend(holds_it.then(|| left.tree.clone()));
        holds_it
    }
}

impl Kept {
    fn note_files(&mut self, left: &FilesLeft) {
        let FilesLeft { tree, editor, around, .. } = left;
        if let Some(answer) = &self.answered_at {
            // What was taken for the agent's edit may have been this command's.
            if *editor == Editor::Command && around.writes_beside(answer) {
                self.rejection.trees.insert(tree.clone());
                self.answered_at = None;
            }
            return;
        }
        let is_new = !self.rejection.trees.contains(tree);
        let mut holds_edit = false;
        for edit in &mut self.isolated_edits {
            holds_edit |= edit.follow(left);
        }
        let has_come_back = self.isolated_edits.extract_if(.., |edit| edit.way_back.is_empty()).count() > 0;
        let way_back = if *editor == Editor::Merge { Vec::new() } else { around.isolated_from(&self.rejection.step) };
        let is_mender = *editor == Editor::Mender && around.may_know_of(&self.around);
        if is_new && (has_come_back || (is_mender && way_back.is_empty())) {
            self.answered_at = Some(around.clone());
        } else if holds_edit {
            // It is still on its way.
        } else if way_back.is_empty() {
            self.rejection.trees.insert(tree.clone());
        } else if is_new && is_mender && !self.isolated_trees.contains(tree) {
            self.isolated_edits.push(IsolatedEdit { way_back, trees: BTreeSet::from([tree.clone()]) });
        } else {
            self.isolated_trees.insert(tree.clone());
        }
    }
}

impl KeptRejections {
    /// Takes in a review. It replaces what its step has said of the same files.
    pub fn note_review(&mut self, Review { step, evidence, around }: Review) {
        let Some(tree) = evidence.tree else { return };
        self.0.retain(|old| !old.rejection.trees.contains(&tree) || !old.around.is_same_step(&around));
        if !evidence.approved {
            let rejection = Rejection { step, trees: BTreeSet::from([tree]), findings: evidence.findings };
            self.0.push(Kept {
                rejection,
                around,
                isolated_trees: BTreeSet::new(),
                isolated_edits: Vec::new(),
                answered_at: None,
            });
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

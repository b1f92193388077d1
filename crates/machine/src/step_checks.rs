//! The checks and reviews that steps have run on a working tree, kept so that a delivery can be held to them.

use rondo_spec::activity::Activity;
use rondo_spec::frozen::{CHECK, FrozenJob};
use rondo_spec::job::{Body, JoinMode, MergeBack, Step};
use serde::{Deserialize, Serialize};

use crate::{CheckEvidence, CheckPlace, Evidence, Payload, ReviewEvidence, StepPath};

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

/// Files that a review has rejected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub step: StepPath,
    pub tree: String,
    pub findings: Vec<String>,
}

/// What has launched a check.
#[derive(Clone, Copy)]
pub enum Checker<'a> {
    /// A step that runs this activity.
    Step(&'a Activity),
    /// The part of a loop activity that runs `[workflow] check`.
    LoopPart,
}

/// One run of a check in the working folder.
#[derive(Debug, Clone)]
pub enum CheckRun {
    /// The step that it belongs to has run it.
    InStep(Box<(StepCheck, Surroundings)>),
    /// A delivery has run it again, and it passed.
    Repeated { command: String, tree: String },
}

impl CheckRun {
    /// The run that `evidence` tells of, if it bears on a delivery. `input` is that of the step at `path`.
    pub fn of(
        job: &FrozenJob,
        path: &StepPath,
        checker: Checker<'_>,
        input: &Payload,
        evidence: &Evidence,
    ) -> Option<Self> {
        let Evidence::Check(CheckEvidence {
            command, tree: Some(tree), place: CheckPlace::WorkingFolder, failure, ..
        }) = evidence
        else {
            return None;
        };
        let (command, tree, has_passed) = (command.clone(), tree.clone(), failure.is_none());
        let (reads_input, step) = match checker {
            Checker::Step(activity) if activity.checks_a_stage() => return None,
            Checker::Step(activity) if activity.runs(CHECK) => {
                (activity.action()?.config["command"].is_string(), job.step(path.name()))
            }
            Checker::Step(_) => return has_passed.then_some(Self::Repeated { command, tree }),
            Checker::LoopPart => (false, None),
        };
        let check = StepCheck {
            step: path.clone(),
            command,
            tree,
            has_passed,
            is_outdated: false,
            input: input.clone(),
            reads_input,
            secrets: step.map(|step| step.secrets().to_vec()).unwrap_or_default(),
        };
        Some(Self::InStep(Box::new((check, Surroundings::of(job, path)))))
    }
}

/// What the steps around a step mean for its checks.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// The step, as all its tries have it in common.
    site: Site,
    /// The innermost item or branch, whose steps follow one another. It is the root outside all of those.
    strand: StepPath,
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
    fn is_in_line_with(&self, other: &Self) -> bool {
        self.strand.is_within(&other.strand) || other.strand.is_within(&self.strand)
    }
}

fn has_items(step: &Step) -> bool {
    match &step.body {
        Body::FanOut(_) => true,
        Body::Loop(repeat) => repeat.items.is_some(),
        Body::Call(_) | Body::Parallel(_) | Body::Sequence(_) => false,
    }
}

/// The checks and the rejections that speak for one working tree.
#[derive(Debug, Default)]
pub struct KeptChecks {
    checks: Vec<(StepCheck, Surroundings)>,
    rejections: Vec<(Rejection, Site)>,
}

impl KeptChecks {
    pub fn note(&mut self, run: CheckRun) {
        match run {
            CheckRun::InStep(ran) => self.note_in_step(ran.0, ran.1),
            CheckRun::Repeated { command, tree } => self.note_repeated(&command, &tree),
        }
    }

    /// Takes in a step's check. It replaces only earlier runs of the same check, and failed tries of the same step.
    fn note_in_step(&mut self, check: StepCheck, around: Surroundings) {
        let is_kept = check.has_passed || !around.is_dispensable;
        self.checks.retain(|(old, old_around)| {
            let is_in_line = old_around.is_in_line_with(&around);
            let is_of_workspace = !old.reads_input && !check.reads_input;
            let is_retried = old_around.site == around.site && (!old.has_passed || old.step == check.step);
            let is_repeated = old.is_same(&check) && (is_kept || (is_in_line && old_around.is_dispensable));
            let is_replaced = is_retried || is_repeated || (is_in_line && is_of_workspace);
            !is_replaced || (around.apart.is_some() && around.apart != old_around.apart)
        });
        if is_kept {
            self.checks.push((check, around));
        }
    }

    /// Notes that a delivery has run `command` again and that `tree` has passed, unless several checks have that command.
    fn note_repeated(&mut self, command: &str, tree: &str) {
        let mut same =
            self.checks.iter_mut().filter(|(check, around)| check.command == command && around.apart.is_none());
        if let (Some((check, _)), None) = (same.next(), same.next()) {
            (check.tree, check.has_passed) = (tree.into(), true);
        }
    }

    /// Takes in the review of the step at `path`. It replaces what that step has said of the same files.
    pub(crate) fn note_review(&mut self, job: &FrozenJob, path: &StepPath, review: &ReviewEvidence) {
        let Some(tree) = &review.tree else { return };
        let site = Surroundings::of(job, path).site;
        self.rejections.retain(|(old, old_site)| old.tree != *tree || *old_site != site);
        if !review.approved {
            let rejection = Rejection { step: path.clone(), tree: tree.clone(), findings: review.findings.clone() };
            self.rejections.push((rejection, site));
        }
    }

    /// The rejections that `job` neither decides on nor can do without.
    pub(crate) fn binding_rejections(&self, job: &FrozenJob) -> Vec<Rejection> {
        let binds =
            |step: &StepPath| job.binding_reviews.contains(step.name()) && !Surroundings::of(job, step).is_dispensable;
        self.rejections.iter().map(|(rejection, _)| rejection).filter(|it| binds(&it.step)).cloned().collect()
    }

    /// Notes that a change which was kept apart has been taken in, and that the files are now `tree`.
    pub fn note_adopted(&mut self, tree: &str) {
        for (_, around) in self.checks.iter_mut().filter(|(check, around)| around.apart.is_some() && check.tree == tree)
        {
            *around = Surroundings::default();
        }
    }

    /// Notes that a person may have changed the files.
    pub fn note_edit(&mut self) {
        for (check, _) in &mut self.checks {
            check.is_outdated = true;
        }
    }

    /// Those that a delivery in these surroundings is held to.
    pub fn for_delivery(&self, around: &Surroundings) -> Vec<StepCheck> {
        let applies =
            |own: &Surroundings| own.is_in_line_with(around) && (own.apart.is_none() || own.apart == around.apart);
        self.checks.iter().filter(|(_, own)| applies(own)).map(|(check, _)| check.clone()).collect()
    }
}

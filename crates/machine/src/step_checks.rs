//! The checks that steps have run on a working tree, kept so that a delivery can be held to them.

use rondo_spec::activity::Activity;
use rondo_spec::frozen::{CHECK, FrozenJob};
use serde::{Deserialize, Serialize};

use crate::{CheckEvidence, CheckPlace, Evidence, Payload, StepPath, Surroundings};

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

/// The checks that speak for one working tree.
#[derive(Debug, Default)]
pub struct KeptChecks {
    checks: Vec<(StepCheck, Surroundings)>,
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
        let is_kept = check.has_passed || !around.is_dispensable();
        self.checks.retain(|(old, old_around)| {
            let is_in_line = old_around.is_in_line_with(&around);
            let is_of_workspace = !old.reads_input && !check.reads_input;
            let is_retried = old_around.is_same_step(&around) && (!old.has_passed || old.step == check.step);
            let is_repeated = old.is_same(&check) && (is_kept || (is_in_line && old_around.is_dispensable()));
            let is_replaced = is_retried || is_repeated || (is_in_line && is_of_workspace);
            !is_replaced || !around.reaches(old_around)
        });
        if is_kept {
            self.checks.push((check, around));
        }
    }

    /// Notes that a delivery has run `command` again and that `tree` has passed, unless several checks have that command.
    fn note_repeated(&mut self, command: &str, tree: &str) {
        let mut same = self.checks.iter_mut().filter(|(check, around)| check.command == command && !around.is_apart());
        if let (Some((check, _)), None) = (same.next(), same.next()) {
            (check.tree, check.has_passed) = (tree.into(), true);
        }
    }

    /// Notes that a change which was kept apart has been taken in, and that the files are now `tree`.
    pub fn note_adopted(&mut self, tree: &str) {
        for (_, around) in self.checks.iter_mut().filter(|(check, around)| around.is_apart() && check.tree == tree) {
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
        let applies = |own: &Surroundings| own.is_in_line_with(around) && own.reaches(around);
        self.checks.iter().filter(|(_, own)| applies(own)).map(|(check, _)| check.clone()).collect()
    }
}

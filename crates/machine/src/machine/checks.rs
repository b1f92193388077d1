//! The checks that steps have passed, kept so that what a person changes at an approval is checked before its delivery.

use rondo_spec::activity::Kind;

use super::state::Role;
use crate::{CheckEvidence, CheckPlace, Evidence, Machine, Part, StepCheck, StepPath};

#[derive(Debug)]
pub(crate) struct KeptCheck {
    check: StepCheck,
    /// Whether a person may have changed the files since it passed.
    is_outdated: bool,
}

impl Machine {
    /// Takes in what a launch has found. Only the checks of the tree that was checked last are kept: an earlier one may
    /// be about a stage that the job has left, such as a test that must fail.
    pub(crate) fn keep_check(&mut self, path: &StepPath, evidence: &Evidence) {
        let Evidence::Check(CheckEvidence { command, tree: Some(tree), place, failure, .. }) = evidence else { return };
        if *place != CheckPlace::WorkingFolder {
            return;
        }
        let reads_input = match self.activity_of(path).as_ref().map(|activity| &activity.kind) {
            Some(Kind::Action(action)) if action.action == "workflow_check" => action.config["command"].is_string(),
            _ if self.node(path).role == Role::Part(Part::Check) => false,
            // A delivery has run it again. It stays outdated, and this tree needs no further run.
            _ => {
                let has_passed = |kept: &&mut KeptCheck| kept.check.command == *command && failure.is_none();
                let mut same: Vec<_> = self.checks_mut(path).iter_mut().filter(has_passed).collect();
                if let [kept] = &mut same[..] {
                    kept.check.tree.clone_from(tree);
                }
                return;
            }
        };
        let check = StepCheck {
            step: path.clone(),
            command: command.clone(),
            tree: tree.clone(),
            input: self.launch_input(path),
            reads_input,
            secrets: self.step_of(path).map(|step| step.secrets().to_vec()).unwrap_or_default(),
        };
        let checks = self.checks_mut(path);
        let is_repeated = |old: &StepCheck| old.command == check.command && old.input == check.input;
        checks.retain(|kept| kept.check.tree == check.tree && !is_repeated(&kept.check));
        if failure.is_none() {
            checks.push(KeptCheck { check, is_outdated: false });
        }
    }

    /// Notes that a person may have changed the files that `path` works on.
    pub(crate) fn outdate_checks(&mut self, path: &StepPath) {
        for kept in self.checks_mut(path) {
            kept.is_outdated = true;
        }
    }

    /// The checks that a delivery at `path` must run again.
    pub(crate) fn outdated_checks(&self, path: &StepPath) -> Vec<StepCheck> {
        let checks = &self.node(&self.keeper_of_checks(path)).checks;
        checks.iter().filter(|kept| kept.is_outdated).map(|kept| kept.check.clone()).collect()
    }

    fn checks_mut(&mut self, path: &StepPath) -> &mut Vec<KeptCheck> {
        let keeper = self.keeper_of_checks(path);
        &mut self.node_mut(&keeper).checks
    }

    /// The sequence in whose worktree `path` works, or else the job. An isolated step's change ends up there too.
    fn keeper_of_checks(&self, path: &StepPath) -> StepPath {
        let keeper = self.state.nodes.lineage(path).find(|(_, node)| !node.worktrees.is_empty());
        keeper.map(|(path, _)| path.clone()).unwrap_or_default()
    }
}

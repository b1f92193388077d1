//! Keeps the checks that steps have run for the deliveries that follow them.

use rondo_spec::activity::Kind;
use rondo_spec::frozen::{ADOPT, DELIVERING};

use super::state::Role;
use crate::{
    CheckEvidence, CheckPlace, Evidence, KeptChecks, Machine, Outcome, Part, StepCheck, StepPath, Surroundings, Work,
};

impl Machine {
    /// Takes in what a launch has found.
    pub(crate) fn keep_checks(&mut self, path: &StepPath, outcome: &Outcome) {
        for evidence in &outcome.evidence {
            self.keep_check(path, evidence);
        }
        let adopts = self.step_of(path).is_some_and(|step| self.job().runs_action(&step, &[ADOPT]));
        if let Some(checkpoint) = outcome.checkpoint.as_ref().filter(|_| adopts) {
            self.checks_mut(path).note_adopted(&checkpoint.tree);
        }
    }

    fn keep_check(&mut self, path: &StepPath, evidence: &Evidence) {
        let Evidence::Check(CheckEvidence { command, tree: Some(tree), place, failure, .. }) = evidence else { return };
        if *place != CheckPlace::WorkingFolder {
            return;
        }
        let reads_input = match self.activity_of(path).as_ref().map(|activity| &activity.kind) {
            Some(Kind::Action(action)) if action.action == "workflow_check" => action.config["command"].is_string(),
            _ if self.node(path).role == Role::Part(Part::Check) => false,
            _ if failure.is_none() => return self.checks_mut(path).note_repeated(command, tree),
            _ => return,
        };
        let check = StepCheck {
            step: path.clone(),
            command: command.clone(),
            tree: tree.clone(),
            has_passed: failure.is_none(),
            is_outdated: false,
            input: self.launch_input(path),
            reads_input,
            secrets: self.step_of(path).map(|step| step.secrets().to_vec()).unwrap_or_default(),
        };
        let around = Surroundings::of(self.job(), path);
        self.checks_mut(path).note(check, around);
    }

    /// Notes that a person may have changed the files that `path` works on.
    pub(crate) fn outdate_checks(&mut self, path: &StepPath) {
        self.checks_mut(path).note_edit();
    }

    /// The checks that `work` at `path` is held to, if it is a delivery.
    pub(crate) fn checks_for(&self, path: &StepPath, work: &Work) -> Vec<StepCheck> {
        let Work::Activity(activity) = work else { return Vec::new() };
        if !matches!(&activity.kind, Kind::Action(it) if DELIVERING.contains(&it.action.as_str())) {
            return Vec::new();
        }
        self.node(&self.keeper_of_checks(path)).checks.for_delivery(&Surroundings::of(self.job(), path))
    }

    fn checks_mut(&mut self, path: &StepPath) -> &mut KeptChecks {
        let keeper = self.keeper_of_checks(path);
        &mut self.node_mut(&keeper).checks
    }

    /// The sequence in whose worktree `path` works, or else the job. An isolated step's change ends up there too.
    fn keeper_of_checks(&self, path: &StepPath) -> StepPath {
        let keeper = self.state.nodes.lineage(path).find(|(_, node)| !node.worktrees.is_empty());
        keeper.map(|(path, _)| path.clone()).unwrap_or_default()
    }
}

//! Keeps the checks and reviews of steps for the deliveries that follow them.

use rondo_spec::activity::Kind;
use rondo_spec::frozen::{ADOPT, DELIVERING, RELEASING};

use super::state::Role;
use crate::{
    CheckRun, Checker, Evidence, FilesLeft, KeptChecks, KeptRejections, Machine, Outcome, Part, Rejection, Review,
    StepCheck, StepPath, Surroundings, Work,
};

impl Machine {
    /// Takes in what a launch has found.
    pub(crate) fn keep_checks(&mut self, path: &StepPath, outcome: &Outcome) {
        if let Some(checkpoint) = &outcome.checkpoint {
            self.follow_rejected_files(path, &checkpoint.tree);
        }
        for evidence in &outcome.evidence {
            self.keep_check(path, evidence);
        }
        let adopts = self.step_of(path).is_some_and(|step| self.job().runs_action(&step, &[ADOPT]));
        if let Some(checkpoint) = outcome.checkpoint.as_ref().filter(|_| adopts) {
            self.checks_mut(path).note_adopted(&checkpoint.tree);
            self.rejections_mut(path).note_adopted(&checkpoint.tree);
        }
    }

    fn follow_rejected_files(&mut self, path: &StepPath, tree: &str) {
        if self.rejections_mut(path).all().next().is_none() {
            return;
        }
        let part = match &self.node(path).role {
            Role::Part(part) => Some(part.kind()),
            _ => None,
        };
        let left = FilesLeft::of(self.job(), path, self.activity_of(path).as_deref(), part, tree);
        self.rejections_mut(path).note_files(&left);
    }

    fn keep_check(&mut self, path: &StepPath, evidence: &Evidence) {
        let (job, activity) = (self.job().clone(), self.activity_of(path));
        let checker = match &activity {
            _ if self.node(path).role == Role::Part(Part::Check) => Checker::LoopPart,
            Some(activity) => Checker::Step(activity),
            None => return,
        };
        if let Evidence::Review(review) = evidence {
            self.rejections_mut(path).note_review(Review::of(&job, path, review));
        } else if let Some(run) = CheckRun::of(&job, path, checker, &self.launch_input(path), evidence) {
            self.checks_mut(path).note(run);
        }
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
        let job = self.job();
        let mut checks = self.node(&self.keeper_of_checks(path)).checks.for_delivery(&Surroundings::of(job, path));
        // A reload may have marked one since it ran.
        let is_stage =
            |id: &str| job.step(id).and_then(|step| job.called_by(step)).is_some_and(|it| it.checks_a_stage());
        checks.retain(|check| !is_stage(check.step.name()));
        checks
    }

    /// The files that `work` at `path` must not merge or push.
    pub(crate) fn rejections_for(&self, path: &StepPath, work: &Work) -> Vec<Rejection> {
        match work {
            Work::Activity(activity) if RELEASING.iter().any(|action| activity.runs(action)) => {
                let all = self.node(&self.keeper_of_checks(path)).rejections.all();
                all.filter(|rejection| Review::binds(self.job(), &rejection.step)).cloned().collect()
            }
            _ => Vec::new(),
        }
    }

    fn checks_mut(&mut self, path: &StepPath) -> &mut KeptChecks {
        let keeper = self.keeper_of_checks(path);
        &mut self.node_mut(&keeper).checks
    }

    fn rejections_mut(&mut self, path: &StepPath) -> &mut KeptRejections {
        let keeper = self.keeper_of_checks(path);
        &mut self.node_mut(&keeper).rejections
    }

    /// The sequence in whose worktree `path` works, or else the job. An isolated step's change ends up there too.
    fn keeper_of_checks(&self, path: &StepPath) -> StepPath {
        let keeper = self.state.nodes.lineage(path).find(|(_, node)| !node.worktrees.is_empty());
        keeper.map(|(path, _)| path.clone()).unwrap_or_default()
    }
}

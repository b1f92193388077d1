//! Where new definitions first make a difference to what a run has done.

use std::sync::Arc;

use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Step};

use super::{ForkPoint, Past, PastStep};
use crate::machine::program::Program;
use crate::machine::reload::{children, same_step};
use crate::machine::state::Role;
use crate::{StepKind, StepPath};

impl Past {
    /// Whether a run of `job` differs from its very start, so that a fork can keep nothing.
    pub fn differs_throughout(&self, job: &FrozenJob) -> bool {
        job.isolation != self.job().isolation || job.job.is_graph() != self.job().job.is_graph()
    }

    /// The first step that `job` changes, adds or takes away or, if the run did not get as far, the one at which it
    /// stopped. `None` if the run completed, and would have gone the same way.
    pub fn first_change(&self, job: &Arc<FrozenJob>) -> Option<ForkPoint> {
        let (old, new) = (&self.machine.program, Program::new(job.clone()).ok()?);
        let steps = self.steps.iter().filter(|step| step.kind != StepKind::Turn);
        let changes = steps.filter_map(|step| change_at(old, &new, step));
        changes.chain(self.where_it_stopped()).min_by_key(|point| point.after).or_else(|| self.change_at_the_end(&new))
    }

    /// The first of the innermost steps that are under way, or that failed the run.
    fn where_it_stopped(&self) -> Option<ForkPoint> {
        let nodes = &self.machine.state.nodes;
        let is_unfinished = |path: &StepPath| {
            nodes
                .lineage(path)
                .all(|(path, node)| node.result().is_none() || self.machine.unhandled_fault(path).is_some())
                && self.machine.node(path).role == Role::Step
        };
        let unfinished = self.steps.iter().filter(|step| nodes.get(&step.path).is_some() && is_unfinished(&step.path));
        let mut innermost = unfinished.filter(|step| !nodes.inside(&step.path).iter().any(is_unfinished));
        innermost.next().map(PastStep::point)
    }

    /// The end of the run, if a graph has gained a step or the job's `output` is another.
    fn change_at_the_end(&self, new: &Program) -> Option<ForkPoint> {
        let (before, after) = (&self.job().job, &new.frozen.job);
        let added = after.steps.iter().find(|step| self.machine.program.step(&step.id).is_none());
        if added.is_none() && before.output == after.output {
            return None;
        }
        let step = added.map(|step| step.id.as_str().into()).unwrap_or_default();
        Some(ForkPoint { step, after: self.steps.iter().filter_map(|step| step.ended).max()? })
    }
}

/// The point at which `new` departs from `old` at this step, or right after it.
fn change_at(old: &Program, new: &Program, step: &PastStep) -> Option<ForkPoint> {
    let (id, parent) = (step.path.name(), step.path.parent()?);
    let (before, after) = (children(old, &parent)?, children(new, &parent)?);
    let place = before.iter().position(|other| other.id == id)?;
    let sibling = |other: &Step| parent.child(step.path.index(), &other.id);
    let is_in_line = match old.step(parent.name()) {
        Some(block) => matches!(block.body, Body::Loop(_) | Body::Sequence(_)),
        None => !old.is_graph,
    };
    if is_in_line && let Some(other) = after.get(place).filter(|other| other.id != id) {
        return Some(ForkPoint { step: sibling(other), after: step.began });
    }
    if !after.iter().any(|other| other.id == id && is_same_itself(old, new, &before[place], other)) {
        return Some(step.point());
    }
    let appended = after.get(place + 1).filter(|_| is_in_line && place + 1 == before.len())?;
    Some(ForkPoint { step: sibling(appended), after: step.ended? })
}

/// Whether two steps are alike, whatever the steps inside them do.
pub(super) fn is_same_itself(old: &Program, new: &Program, before: &Arc<Step>, after: &Step) -> bool {
    let ids = |step: &Step| Vec::from_iter(step.children().iter().map(|child| child.id.clone()));
    let mut grafted = after.clone();
    match &mut grafted.body {
        Body::Call(_) => return same_step(old, new, before, after),
        // These wait for the members that they began with.
        Body::Parallel(_) | Body::FanOut(_) if ids(before) != ids(after) => return false,
        Body::Parallel(parallel) => parallel.branches = before.children().to_vec(),
        Body::FanOut(fan_out) => fan_out.worker = before.children()[0].clone(),
        Body::Loop(repeat) => repeat.steps = before.children().to_vec(),
        Body::Sequence(sequence) => sequence.steps = before.children().to_vec(),
    }
    grafted == **before
}

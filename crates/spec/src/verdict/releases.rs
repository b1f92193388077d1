//! Where a job next merges or pushes, seen from one of its steps.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::frozen::{FrozenJob, RELEASING};
use crate::job::{Body, Step, descend, steps_after};

/// A moment in a job's running order. Earlier ones are less.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    /// The position of a step among all, parents first.
    step: usize,
    /// Unset as that step begins. After it, the position of the loop whose pass has ended: an inner one's ends first.
    ended_loop: Option<Reverse<usize>>,
}

impl Moment {
    pub fn before(step: usize) -> Self {
        Self { step, ended_loop: None }
    }

    /// Between two passes of the loop `step`, whose position is `at`.
    pub fn after_pass(at: usize, step: &Step) -> Self {
        Self { step: at + descend(step.children()).count(), ended_loop: Some(Reverse(at)) }
    }
}

/// What a child run merges or pushes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChildRelease {
    /// Only what it has done in a worktree of its own.
    OwnWork,
    /// All that is in its caller's folder, with whatever an earlier child has left there.
    CallersFiles,
}

/// The steps of a job that merge or push.
pub(super) struct Releases<'a> {
    top: Vec<Arc<Step>>,
    /// The positions of those that do so themselves.
    own: Vec<usize>,
    /// Those that start a run which may, with their positions, by their ids.
    by_child: HashMap<&'a str, (usize, ChildRelease)>,
    /// For each loop that may make a second pass: the positions inside it, and when that pass begins.
    loops: Vec<(Range<usize>, Moment)>,
}

impl<'a> Releases<'a> {
    /// `steps` are all of the job's, in running order.
    pub fn of(frozen: &FrozenJob, steps: &[&'a Arc<Step>], by_child: &dyn Fn(&Step) -> Option<ChildRelease>) -> Self {
        let top = frozen.job.in_running_order().into_iter().cloned().collect();
        let mut this = Self { top, own: Vec::new(), by_child: HashMap::new(), loops: Vec::new() };
        for (at, step) in steps.iter().enumerate() {
            if frozen.runs_action(step, &RELEASING) {
                this.own.push(at);
            }
            if let Some(release) = by_child(step) {
                this.by_child.insert(&step.id, (at, release));
            }
            if matches!(&step.body, Body::Loop(repeat) if repeat.max_iterations > 1) {
                let next_pass = Moment::after_pass(at, step);
                this.loops.push((at + 1..next_pass.step + 1, next_pass));
            }
        }
        this
    }

    /// Whether `step` starts a run that delivers its own work alone.
    pub fn is_of_own_work(&self, step: &Step) -> bool {
        self.by_child.get(step.id.as_str()).is_some_and(|(_, release)| *release == ChildRelease::OwnWork)
    }

    /// The next by the job itself, after the step at `at`.
    pub fn next_own(&self, at: usize) -> Option<Moment> {
        let later = self.own.iter().find(|own| **own > at).copied().map(Moment::before);
        later.into_iter().chain(self.next_pass(at, &self.own)).min()
    }

    /// The next of any kind after `step`, whose position is `at`.
    pub fn next(&self, at: usize, step: &Step) -> Option<Moment> {
        // Most jobs have none by a child, and the search goes through every step.
        if self.by_child.is_empty() {
            return self.next_own(at);
        }
        let later = steps_after(&self.top, &step.id).find_map(|it| Some(self.by_child.get(it.id.as_str())?.0));
        // The step's own next pass counts only if that would deliver what this one has left.
        let others = self.by_child.values().filter(|other| **other != (at, ChildRelease::OwnWork));
        let others = Vec::from_iter(others.map(|(other, _)| *other));
        [self.next_own(at), later.map(Moment::before), self.next_pass(at, &others)].into_iter().flatten().min()
    }

    /// When a loop around the step at `at` first begins another pass that has one of the steps at `wanted`.
    fn next_pass(&self, at: usize, wanted: &[usize]) -> Option<Moment> {
        let has_both = |inside: &Range<usize>| inside.contains(&at) && wanted.iter().any(|it| inside.contains(it));
        self.loops.iter().filter(|(inside, _)| has_both(inside)).map(|(_, next_pass)| *next_pass).min()
    }
}

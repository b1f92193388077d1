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
    /// After the job.
    const END: Self = Self::before(usize::MAX);

    pub const fn before(step: usize) -> Self {
        Self { step, ended_loop: None }
    }

    /// Between two passes of the loop `step`, whose position is `at`.
    pub fn after_pass(at: usize, step: &Step) -> Self {
        Self { step: at + descend(step.children()).count(), ended_loop: Some(Reverse(at)) }
    }
}

/// The steps of a job that merge or push.
pub(super) struct Releases<'a> {
    top: Vec<Arc<Step>>,
    /// The positions of those that do so themselves.
    own: Vec<usize>,
    /// The positions of those that start a run which may, by their ids.
    by_child: HashMap<&'a str, usize>,
    /// For each loop that may make a second pass: the positions inside it, and when that pass begins.
    loops: Vec<(Range<usize>, Moment)>,
    caller_releases: bool,
}

impl<'a> Releases<'a> {
    /// `steps` are all of the job's, in running order.
    pub fn of(frozen: &FrozenJob, steps: &[&'a Arc<Step>], others: &super::OtherRuns) -> Self {
        let top = frozen.job.in_running_order().into_iter().cloned().collect();
        let caller_releases = others.caller_releases;
        let mut this = Self { top, own: Vec::new(), by_child: HashMap::new(), loops: Vec::new(), caller_releases };
        for (at, step) in steps.iter().enumerate() {
            if frozen.runs_action(step, &RELEASING) {
                this.own.push(at);
            }
            if (others.child_releases)(step) {
                this.by_child.insert(&step.id, at);
            }
            if matches!(&step.body, Body::Loop(repeat) if repeat.max_iterations > 1) {
                let next_pass = Moment::after_pass(at, step);
                this.loops.push((at + 1..next_pass.step + 1, next_pass));
            }
        }
        this
    }

    pub fn is_by_child(&self, step: &Step) -> bool {
        self.by_child.contains_key(step.id.as_str())
    }

    /// The next by the job itself or by its caller, after the step at `at`.
    pub fn next_own(&self, at: usize) -> Option<Moment> {
        let later = self.own.iter().find(|own| **own > at).copied().map(Moment::before);
        let by_caller = self.caller_releases.then_some(Moment::END);
        [later, self.next_pass(at, &self.own), by_caller].into_iter().flatten().min()
    }

    /// The next of any kind after `step`, whose position is `at`.
    pub fn next(&self, at: usize, step: &Step) -> Option<Moment> {
        // Most jobs have none by a child, and the search goes through every step.
        if self.by_child.is_empty() {
            return self.next_own(at);
        }
        let later = steps_after(&self.top, &step.id).find_map(|it| self.by_child.get(it.id.as_str()).copied());
        let others = Vec::from_iter(self.by_child.values().copied().filter(|other| *other != at));
        [self.next_own(at), later.map(Moment::before), self.next_pass(at, &others)].into_iter().flatten().min()
    }

    /// When a loop around the step at `at` first begins another pass that has one of the steps at `wanted`.
    fn next_pass(&self, at: usize, wanted: &[usize]) -> Option<Moment> {
        let has_both = |inside: &Range<usize>| inside.contains(&at) && wanted.iter().any(|it| inside.contains(it));
        self.loops.iter().filter(|(inside, _)| has_both(inside)).map(|(_, next_pass)| *next_pass).min()
    }
}

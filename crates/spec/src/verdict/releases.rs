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
    /// Unset as that step begins. After it, the position of the block whose pass has ended: an inner one's ends first.
    ended_block: Option<Reverse<usize>>,
}

impl Moment {
    pub fn before(step: usize) -> Self {
        Self { step, ended_block: None }
    }

    /// Between two passes or items of the block `step`, whose position is `at`.
    pub fn after_pass(at: usize, step: &Step) -> Self {
        Self { step: at + descend(step.children()).count(), ended_block: Some(Reverse(at)) }
    }
}

/// What a job's child runs are taken to merge or push.
#[derive(Clone, Copy)]
pub(crate) enum Children<'a> {
    /// Their own work, if they are started by a step of which this holds.
    Apart(&'a dyn Fn(&Step) -> bool),
    /// Each of them all that is in the job's folder, with whatever an earlier one has left there.
    InOneFolder,
}

/// The steps of a job that merge or push.
pub(super) struct Releases<'a> {
    top: Vec<Arc<Step>>,
    /// The positions of those that do so themselves.
    own: Vec<usize>,
    /// The positions of those that start a run which may, by their ids.
    by_child: HashMap<&'a str, usize>,
    are_children_apart: bool,
    /// For each block that may repeat its steps on the same files: the positions inside it, and when it does so.
    repeats: Vec<(Range<usize>, Moment)>,
}

impl<'a> Releases<'a> {
    /// `steps` are all of the job's, in running order.
    pub fn of(frozen: &FrozenJob, steps: &[&'a Arc<Step>], children: Children) -> Self {
        let mut this = Self {
            top: frozen.job.in_running_order().into_iter().cloned().collect(),
            own: Vec::new(),
            by_child: HashMap::new(),
            are_children_apart: matches!(children, Children::Apart(_)),
            repeats: Vec::new(),
        };
        for (at, step) in steps.iter().enumerate() {
            if frozen.runs_action(step, &RELEASING) {
                this.own.push(at);
            }
            let child_releases = match children {
                Children::Apart(releases) => releases(step),
                Children::InOneFolder => frozen.called_by(step).is_some_and(|it| it.starts_run()),
            };
            if child_releases {
                this.by_child.insert(&step.id, at);
            }
            let repeats = match &step.body {
                Body::Loop(repeat) => repeat.max_iterations > 1,
                Body::FanOut(_) => !this.are_children_apart,
                Body::Call(_) | Body::Sequence(_) | Body::Parallel(_) => false,
            };
            if repeats {
                let next_pass = Moment::after_pass(at, step);
                this.repeats.push((at + 1..next_pass.step + 1, next_pass));
            }
        }
        this
    }

    /// Whether `step` starts a run that delivers its own work alone.
    pub fn is_of_own_work(&self, step: &Step) -> bool {
        self.are_children_apart && self.by_child.contains_key(step.id.as_str())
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
        let later = steps_after(&self.top, &step.id).find_map(|it| self.by_child.get(it.id.as_str()).copied());
        // The step's own next pass counts only if that would deliver what this one has left.
        let others = Vec::from_iter(self.by_child.values().copied().filter(|it| *it != at || !self.are_children_apart));
        [self.next_own(at), later.map(Moment::before), self.next_pass(at, &others)].into_iter().flatten().min()
    }

    /// When a block around the step at `at` first begins another pass that has one of the steps at `wanted`.
    fn next_pass(&self, at: usize, wanted: &[usize]) -> Option<Moment> {
        let has_both = |inside: &Range<usize>| inside.contains(&at) && wanted.iter().any(|it| inside.contains(it));
        self.repeats.iter().filter(|(inside, _)| has_both(inside)).map(|(_, next_pass)| *next_pass).min()
    }
}

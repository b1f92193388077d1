//! Which of a run's checks, or of its reviews, speaks for the run. In parallel work that is not the last to end.

use std::collections::{BTreeMap, BTreeSet};

use rondo_machine::StepPath;

use super::receipt::Origin;

/// A check or a review.
pub(super) struct Verdict<'a> {
    pub origin: &'a Origin,
    pub passed: bool,
}

/// What the choice needs to know of a run.
pub(super) struct Standing {
    pub run: String,
    pub is_completed: bool,
    pub failed_in: Option<StepPath>,
    /// The files of its own worktrees, as they are now.
    pub own_trees: Vec<String>,
    /// The fan-outs and `parallel` blocks of the run and of each one below it, by the run's id.
    pub blocks: BTreeMap<String, BTreeSet<StepPath>>,
}

/// Steps that follow one another, so that a later verdict replaces an earlier one: a run's id, and the innermost item or
/// branch in it. The path is the root for steps outside all of those.
type Strand<'a> = (&'a str, StepPath);

impl Standing {
    /// The position in `all`, which are oldest first, of the verdict that speaks for the run.
    pub fn deciding(&self, all: &[Verdict]) -> Option<usize> {
        let last = self.last_of_each_strand(all, |_| true);
        let among = |last: &BTreeMap<Strand, usize>, passed: bool| {
            last.values().copied().filter(|at| all[*at].passed == passed).max()
        };
        let failed_on = last.iter().filter(|(strand, at)| !all[**at].passed && self.failed_in_it(strand));
        if let Some(at) = failed_on.map(|(_, at)| *at).max() {
            return Some(at);
        }
        if let Some(at) = last.get(&(self.run.as_str(), StepPath::default())).filter(|at| **at + 1 == all.len()) {
            return Some(*at);
        }
        let own =
            self.last_of_each_strand(all, |it| it.origin.tree.as_ref().is_some_and(|it| self.own_trees.contains(it)));
        if !own.is_empty() {
            return among(&own, false).or(among(&own, true));
        }
        // A run that completed has gone on without the items that failed.
        among(&last, self.is_completed).or(among(&last, !self.is_completed))
    }

    fn last_of_each_strand(&self, all: &[Verdict], counts: impl Fn(&Verdict) -> bool) -> BTreeMap<Strand<'_>, usize> {
        let counted = all.iter().enumerate().filter(|(_, verdict)| counts(verdict));
        let mut last = BTreeMap::new();
        for (at, verdict) in counted {
            last.insert(self.strand_of(verdict.origin), at);
        }
        last
    }

    fn strand_of(&self, origin: &Origin) -> Strand<'_> {
        // What a fork has kept names its origin, and is among the fork's own steps.
        let run = self.blocks.get_key_value(&origin.run_id).map_or(&self.run, |(id, _)| id);
        let is_block = |path: StepPath| self.blocks.get(run).is_some_and(|blocks| blocks.contains(&path));
        let mut around = std::iter::successors(Some(origin.step.clone()), StepPath::parent);
        (run, around.find(|path| path.parent().is_some_and(is_block)).unwrap_or_default())
    }

    /// Whether the run failed in or around this strand. Any run below it may be why.
    fn failed_in_it(&self, (run, path): &Strand) -> bool {
        self.failed_in.as_ref().is_some_and(|step| *run != self.run || step.is_within(path) || path.is_within(step))
    }
}

//! Takes new definitions for the steps that have not finished.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rondo_spec::activity::Kind;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Call, Step, Target, descend};
use serde::Serialize;

use super::blocks::Progress;
use super::program::Program;
use super::state::{Node, Phase, Role};
use crate::{Machine, StepKind, StepPath, StepResult};

/// What a reload would do, by step id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct ReloadPlan {
    pub kept: Vec<String>,
    pub will_run: Vec<String>,
    /// Those of `will_run` that are new or differ.
    pub changed: Vec<String>,
}

/// Why a run cannot take new definitions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum ReloadConflict {
    #[error("finished step `{0}` was changed")]
    Changed(String),
    #[error("step `{0}`, which holds work already done, was removed, moved or made another kind of step")]
    Displaced(String),
    #[error("step `{inserted}` was inserted before step `{before}`, which has already run")]
    Inserted { inserted: String, before: String },
    #[error("the items, branches or agents of `{0}` were changed after it began on them")]
    Regrouped(String),
    #[error("the job's {0} cannot change during a run")]
    Job(&'static str),
    /// Only a fork has this conflict.
    #[error("no step would be left to run")]
    NothingLeft,
}

impl Machine {
    /// What a reload to `job` would do, or every reason why it is not allowed.
    pub fn plan_reload(&self, job: &Arc<FrozenJob>) -> Result<ReloadPlan, Vec<ReloadConflict>> {
        let new = Program::new(job.clone()).map_err(|_| vec![ReloadConflict::Job("references")])?;
        let old = &self.program;
        let mut conflicts = BTreeSet::new();
        if new.frozen.isolation != old.frozen.isolation {
            conflicts.insert(ReloadConflict::Job("isolation"));
        }
        if new.is_graph != old.is_graph {
            conflicts.insert(ReloadConflict::Job("use of `depends_on`"));
        }
        let is_replaced = |node: &Node| match &node.role {
            Role::Hook { activity, .. } => old.frozen.activities.get(activity) != new.frozen.activities.get(activity),
            _ => false,
        };
        if self.state.nodes.iter().any(|(_, node)| node.result().is_none() && is_replaced(node)) {
            conflicts.insert(ReloadConflict::Job("recovery or failure activity that is under way"));
        }
        let finished = self.finished_steps();
        let mut seen = BTreeSet::new();
        for (path, node) in self.state.nodes.iter().filter(|(path, node)| self.is_anchored(path, node)) {
            let Some(before) = old.step(path.name()) else { continue };
            let id = before.id.clone();
            if !seen.insert(&before.id) {
                // Instances of a step share its definition, but only those under way wait for their members.
                if let Some(after) = self.counterpart(&new, path)
                    && changes_members(old, &new, node, before, after)
                {
                    conflicts.insert(ReloadConflict::Regrouped(id));
                }
                continue;
            }
            let Some(after) = self.counterpart(&new, path) else {
                conflicts.insert(ReloadConflict::Displaced(id));
                continue;
            };
            conflicts.extend(self.reordering(&new, path));
            // To mark a check as being about a stage changes nothing that its step has done.
            let unmarked = without_new_stages(old, after);
            let is_same = |after: &Step| same_step(old, &new, before, after);
            // Of a step that has only its merge left, all but how that is done must stay.
            let outdates_work = node.has_finished_work()
                && before.target().is_some()
                && !is_same(&Step { isolation: before.isolation, ..unmarked.clone() });
            if outdates_work || (finished.contains(id.as_str()) && !is_same(&unmarked)) {
                conflicts.insert(ReloadConflict::Changed(id));
            } else if items_of(before) != items_of(after) || changes_members(old, &new, node, before, after) {
                conflicts.insert(ReloadConflict::Regrouped(id));
            }
        }
        if !conflicts.is_empty() {
            return Err(conflicts.into_iter().collect());
        }
        let inside_finished = finished.iter().filter_map(|id| new.step(id));
        let kept: BTreeSet<_> =
            inside_finished.flat_map(|step| descend(std::slice::from_ref(step))).map(|step| &step.id).collect();
        let mut plan = ReloadPlan::default();
        for step in job.job.all_steps() {
            if kept.contains(&step.id) {
                plan.kept.push(step.id.clone());
                continue;
            }
            plan.will_run.push(step.id.clone());
            if !old.step(&step.id).is_some_and(|before| same_step(old, &new, before, step)) {
                plan.changed.push(step.id.clone());
            }
        }
        Ok(plan)
    }

    /// The first node under way that could not go on in `job`, or the job itself if its references do not resolve.
    ///
    /// This is no rule about what a user may reload, as those of [`Self::plan_reload`] are. It is the least that
    /// [`Self::reload`] needs, and no release has recorded a reload that fails it.
    pub(crate) fn stranded_by(&self, job: &Arc<FrozenJob>) -> Option<StepPath> {
        let Ok(new) = Program::new(job.clone()) else { return Some(StepPath::default()) };
        for (path, node) in self.state.nodes.iter().filter(|(_, node)| node.result().is_none()) {
            let can_go_on = match &node.role {
                Role::Step => self.counterpart(&new, path).is_some(),
                Role::Hook { activity, .. } => {
                    let kind_in = |job: &FrozenJob| job.activities.get(activity).map(|it| StepKind::of_activity(it));
                    kind_in(job) == kind_in(self.job())
                }
                Role::Job | Role::Worktree | Role::Chore(_) | Role::Part(_) => true,
            };
            if !can_go_on {
                return Some(path.clone());
            }
        }
        None
    }

    /// Goes on with `job` in place of the present one. It judges nothing: that was done when the event was new.
    pub(crate) fn reload(&mut self, job: &Arc<FrozenJob>) {
        let Ok(new) = Program::new(job.clone()) else { return };
        let steps = self.state.nodes.iter().filter(|(_, node)| node.role == Role::Step);
        for path in steps.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let Some(node) = self.state.nodes.get(&path) else { continue };
            let (before, after) = (self.program.step(path.name()), self.counterpart(&new, &path));
            let Some((before, after)) = before.zip(after) else {
                self.retire(self.state.nodes.inside(&path));
                self.retire([path]);
                continue;
            };
            // What was decided from the old definition is decided again.
            let held = matches!(
                node.phase,
                Phase::Parked { continuation: None, .. }
                    | Phase::Asking { .. }
                    | Phase::AskingHosts { continuation: None, .. }
            );
            let unlaunched = held || matches!(node.phase, Phase::BackingOff { .. });
            if (node.fault().is_some() || unlaunched) && !same_step(&self.program, &new, before, after) {
                let (regrouped, when_stands) = (items_of(before) != items_of(after), before.when == after.when);
                if regrouped {
                    self.retire(self.state.nodes.inside(&path));
                    self.node_mut(&path).progress = Progress::None;
                }
                let node = self.node_mut(&path);
                (node.input, node.follow_up) = (None, None);
                node.admitted &= when_stands;
                if unlaunched {
                    if held {
                        node.attempts -= 1;
                    }
                    self.restart(&path);
                }
            } else if let (Body::Loop(repeat), Phase::Open) = (&after.body, &node.phase)
                && let Progress::Passes(passes) = &mut self.node_mut(&path).progress
            {
                passes.reload(repeat);
            }
        }
        self.move_cursors(&new);
        self.note_orphaned_hooks(&new);
        let budget_changed = new.frozen.job.budget != self.job().job.budget;
        if self.state.nodes.get(&StepPath::default()).is_some() {
            self.reschedule();
        }
        self.program = new;
        if budget_changed {
            self.state.budget = job.job.budget;
            self.set_budget(job.job.budget, false);
        }
    }

    /// Keeps each sequence just past the steps that it has done, wherever those stand in `new`.
    fn move_cursors(&mut self, new: &Program) {
        let paths: Vec<_> = self.state.nodes.iter().map(|(path, _)| path.clone()).collect();
        for path in paths {
            let cursor = self.state.nodes.get_mut(&path).and_then(|node| node.progress.cursor_mut());
            let (Some(cursor), Some(before), Some(after)) =
                (cursor, children(&self.program, &path), children(new, &path))
            else {
                continue;
            };
            let done: BTreeSet<_> = before.iter().take(*cursor).map(|step| &step.id).collect();
            *cursor = after.iter().rposition(|step| done.contains(&step.id)).map_or(0, |last| last + 1);
        }
    }

    /// Notes the hooks whose activity `new` lacks, and makes their last records while that is still possible.
    fn note_orphaned_hooks(&mut self, new: &Program) {
        let mut orphaned = Vec::new();
        for (path, node) in self.state.nodes.iter() {
            if let Role::Hook { activity, .. } = &node.role
                && !new.frozen.activities.contains_key(activity)
            {
                orphaned.push(path.clone());
            }
        }
        for path in orphaned {
            self.keep_record(&path);
            self.state.orphaned_hooks.insert(path);
        }
    }

    /// The ids of steps of which every live instance is finished.
    fn finished_steps(&self) -> BTreeSet<&str> {
        let mut all: BTreeMap<&str, bool> = BTreeMap::new();
        for (path, _) in self.state.nodes.iter().filter(|(_, node)| node.role == Role::Step) {
            *all.entry(path.name()).or_insert(true) &= self.is_finished(path);
        }
        all.retain(|_, finished| *finished);
        all.into_keys().collect()
    }

    /// Whether a resume would leave the step as it is.
    fn is_finished(&self, path: &StepPath) -> bool {
        match self.node(path).result() {
            None => false,
            Some(StepResult::Skipped) => self.step_of(path).is_some_and(|step| self.skip_stands(&step)),
            Some(_) => self.unhandled_fault(path).is_none(),
        }
    }

    /// Whether the step must stay where it is: it is finished, is under way, or holds finished work.
    fn is_anchored(&self, path: &StepPath, node: &Node) -> bool {
        let has_progress = node.progress.tally().is_some_and(|tally| tally.done > 0) || node.has_finished_work();
        let holds_work = || {
            self.state
                .nodes
                .inside(path)
                .iter()
                .any(|inner| self.node(inner).role == Role::Step && self.is_finished(inner))
        };
        node.role == Role::Step && (self.is_finished(path) || node.result().is_none() || has_progress || holds_work())
    }

    /// The step in `new` that has the same id, parent and kind.
    fn counterpart<'a>(&self, new: &'a Program, path: &StepPath) -> Option<&'a Arc<Step>> {
        let (before, after) = (self.program.step(path.name())?, new.step(path.name())?);
        let same_kind = StepKind::of_step(self.job(), before) == StepKind::of_step(&new.frozen, after);
        let same_parent = siblings(new, self.node(path))?.iter().any(|step| step.id == after.id);
        if same_kind && same_parent { Some(after) } else { None }
    }

    /// The conflicts from other steps coming before this one, where position decides the order.
    fn reordering(&self, new: &Program, path: &StepPath) -> Vec<ReloadConflict> {
        let (node, id) = (self.node(path), path.name());
        let parent = &self.node(&node.parent.clone().unwrap_or_default()).progress;
        if matches!(parent, Progress::Join(_)) || (matches!(parent, Progress::Job(_)) && new.is_graph) {
            return Vec::new();
        }
        let earlier = |program| -> Vec<String> {
            let steps = siblings(program, node).unwrap_or_default().iter();
            steps.map(|step| step.id.clone()).take_while(|other| other != id).collect()
        };
        let (before, after) = (earlier(&self.program), earlier(new));
        if before == after {
            return Vec::new();
        }
        // Only the step that directly follows an insertion is named, or every later one would be too.
        let inserted = after.iter().rev().take_while(|other| !before.contains(other));
        let mut conflicts: Vec<_> =
            inserted.map(|other| ReloadConflict::Inserted { inserted: other.clone(), before: id.into() }).collect();
        if after.iter().filter(|other| before.contains(other)).ne(&before) {
            conflicts.push(ReloadConflict::Displaced(id.into()));
        }
        conflicts
    }
}

/// The steps that `program` has directly inside the job or block at `path`.
pub(super) fn children<'a>(program: &'a Program, path: &StepPath) -> Option<&'a [Arc<Step>]> {
    if path.is_root() {
        return Some(&program.frozen.job.steps);
    }
    Some(program.step(path.name())?.children())
}

/// The steps that `program` has directly inside the node's parent.
fn siblings<'a>(program: &'a Program, node: &Node) -> Option<&'a [Arc<Step>]> {
    children(program, node.parent.as_ref()?)
}

/// Whether two steps are alike, together with the activities that they call.
pub(super) fn same_step(old: &Program, new: &Program, before: &Arc<Step>, after: &Step) -> bool {
    let same_activity = |step: &Arc<Step>| {
        let activity = old.activity_of(step);
        activity == new.activity_of(step)
            && activity.is_none_or(|found| old.frozen.casts.get(&found.id) == new.frozen.casts.get(&found.id))
    };
    **before == *after && descend(std::slice::from_ref(before)).all(same_activity)
}

/// `step` without the `stage: true` of those checks in it that had no `stage` in the `old` job.
fn without_new_stages(old: &Program, step: &Step) -> Step {
    let mut step = step.clone();
    let had_stage = old
        .step(&step.id)
        .and_then(|before| old.frozen.called_by(before)?.action())
        .is_some_and(|action| action.config.get("stage").is_some());
    let inner: &mut [Arc<Step>] = match &mut step.body {
        Body::Call(Call { target: Target::Inline(activity), .. }) if activity.checks_a_stage() && !had_stage => {
            if let Kind::Action(action) = &mut Arc::make_mut(activity).kind
                && let Some(config) = action.config.as_object_mut()
            {
                config.remove("stage");
            }
            &mut []
        }
        Body::Call(_) => &mut [],
        Body::Parallel(parallel) => &mut parallel.branches,
        Body::FanOut(fan_out) => std::slice::from_mut(&mut fan_out.worker),
        Body::Loop(repeat) => &mut repeat.steps,
        Body::Sequence(sequence) => &mut sequence.steps,
    };
    for child in inner {
        *child = Arc::new(without_new_stages(old, child));
    }
    step
}

/// The `items` of a fan-out or loop.
fn items_of(step: &Step) -> Option<&rondo_spec::expr::Template> {
    match &step.body {
        Body::FanOut(fan_out) => Some(&fan_out.items),
        Body::Loop(repeat) => repeat.items.as_ref(),
        Body::Call(_) | Body::Parallel(_) | Body::Sequence(_) => None,
    }
}

/// Whether a block under way would get other branches or agents. It waits for those that it began with.
fn changes_members(old: &Program, new: &Program, node: &Node, before: &Step, after: &Step) -> bool {
    let members = |program: &Program, step: &Step| -> Vec<String> {
        match program.activity_of(step).and_then(|activity| program.frozen.casts.get(&activity.id)) {
            Some(cast) => cast.roles.iter().map(|player| player.id.clone()).collect(),
            None => step.children().iter().map(|child| child.id.clone()).collect(),
        }
    };
    let waiting = matches!(node.progress, Progress::Join(_) | Progress::Rounds(_)) && node.result().is_none();
    waiting && members(old, before) != members(new, after)
}

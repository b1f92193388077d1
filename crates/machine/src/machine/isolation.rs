//! What comes before and after the work of a step with `isolation: worktree`, and of the block that holds it.
//!
//! Before its first attempt the step records the enclosing files and enters a lane. After its last, it keeps its change
//! on a branch, which frees the lane, and merges that. A `parallel` or `fan_out` records and merges for its branches or
//! items, so that all start from the same files and are merged in declared order.

use std::collections::BTreeMap;
use std::sync::Arc;

use rondo_spec::job::{Body, MergeBack, Step};
use serde_json::{Value, json};

use super::state::{Node, Phase, Role};
use crate::{Chore, Failure, Fault, Lane, Machine, Payload, StepPath, StepResult, StepStatus, Worktree};

/// A step's item or pass in its block, and its id.
type Place = (u32, String);

/// What a node remembers of isolation: its own, and that of the steps directly inside it.
#[derive(Debug, Default)]
pub(crate) struct Isolation {
    own: Option<Own>,
    /// The files that its branches or items start from.
    shared_start: Option<Payload>,
    /// The changes of the steps directly inside it that have succeeded.
    changes: BTreeMap<Place, Payload>,
    /// The changes that it has yet to merge: those of its branches or items, or its own.
    unmerged: BTreeMap<Place, Payload>,
    /// Whether a chore is under way.
    is_busy: bool,
    /// The first failure of a chore since the step was last started.
    setback: Option<Arc<Fault>>,
    /// The result of work whose change could not be kept or merged. A resume goes on from there.
    finished_work: Option<StepResult>,
}

#[derive(Debug, Default)]
struct Own {
    /// Whether its block records and merges for it.
    is_member: bool,
    start: Option<Payload>,
    /// The lane that it has, or had last.
    lane: Option<Lane>,
    stage: Stage,
    worktree: Option<Worktree>,
    /// Its change, as it was last kept.
    change: Option<Payload>,
    /// Whether its lane has files that its branch lacks, and so is for no other step.
    occupies_lane: bool,
    /// Whether it has tried to keep its change since it was last started.
    has_tried_to_keep: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Stage {
    /// It needs a lane before it can work.
    #[default]
    Outside,
    /// Its files are in its lane.
    Inside,
    /// Its work has succeeded, and its change is on its branch.
    Kept,
}

/// What `steps.<id>.change` and `steps.<id>.changes` read.
#[derive(Debug, Clone, Default)]
pub(crate) struct ReadChanges {
    pub own: Option<Payload>,
    pub inner: Vec<Option<Payload>>,
}

impl Node {
    /// The worktree that it works in under its own `isolation`.
    pub fn isolated_worktree(&self) -> Option<&Worktree> {
        self.isolation.as_ref()?.own.as_ref().filter(|own| own.stage == Stage::Inside)?.worktree.as_ref()
    }

    /// Whether its work has succeeded, and only its change is yet to be kept or merged.
    pub fn has_finished_work(&self) -> bool {
        matches!(self.phase, Phase::Closing(StepResult::Completed(_)))
            || self.isolation.as_ref().is_some_and(|isolation| isolation.finished_work.is_some())
    }

    /// Whether it is a chore that looks after work which is done.
    pub fn comes_after_work(&self) -> bool {
        matches!(&self.role, Role::Chore(chore) if chore.comes_after_work())
    }
}

impl Machine {
    /// Sees to what must come before the step's attempt, or in its place. Gives false if there is nothing.
    pub(super) fn isolate(&mut self, path: &StepPath) -> bool {
        let Some(step) = self.step_of(path) else { return false };
        let records_for_members = has_members(&step) && step.children().iter().any(|it| it.isolation.is_some());
        if step.isolation.is_none() && !records_for_members && self.node(path).isolation.is_none() {
            return false;
        }
        if step.isolation.is_some() && self.own(path).is_none() && !self.node(path).has_finished_work() {
            let block = self.node(path).parent.as_ref().and_then(|parent| self.node(parent).isolation.as_ref());
            let start = block.and_then(|block| block.shared_start.clone());
            self.isolation(path).own = Some(Own { is_member: start.is_some(), start, ..Own::default() });
        }
        let is_outside = self.own(path).is_some_and(|own| own.stage == Stage::Outside);
        let needs_shared_start = records_for_members && self.isolation(path).shared_start.is_none();
        if !is_outside && !needs_shared_start {
            let Some(result) = self.isolation(path).finished_work.take() else { return false };
            self.end(path, result);
            return true;
        }
        // Its own timeout is for its attempts.
        self.node_mut(path).deadline = self.outer_deadline(path);
        if let Some(fault) = self.barred(path) {
            self.end(path, fault.into());
            return true;
        }
        self.enter(path, Phase::Isolating);
        match self.own(path).filter(|_| is_outside).map(|own| (own.start.clone(), own.lane.clone(), own.change.clone()))
        {
            Some((Some(start), earlier, kept)) => {
                if let Some(lane) = self.claim_lane(path, earlier) {
                    self.isolation(path).own.get_or_insert_default().lane = Some(lane.clone());
                    self.start_chore(path, Chore::Enter { lane, start, kept });
                }
            }
            _ => self.start_chore(path, Chore::Start),
        }
        true
    }

    /// Goes on with a step that has waited for a chore or a lane before its attempt.
    pub(super) fn follow_isolating(&mut self, path: &StepPath) {
        if self.isolation(path).is_busy {
            return;
        }
        match self.isolation(path).setback.take() {
            Some(fault) => self.end(path, fault.into()),
            None if self.node(path).stopping => self.end(path, StepResult::failed(path, Failure::cancelled())),
            None => self.begin_attempt(path),
        }
    }

    /// Starts the next chore that is due after a step's work has come to `result`. With none left, it gives what the step
    /// ends with.
    pub(super) fn close(&mut self, path: &StepPath, result: StepResult) -> Option<StepResult> {
        let Some(isolation) = &self.node(path).isolation else { return Some(result) };
        if isolation.is_busy {
            return None;
        }
        if let Some(chore) = self.chore_after(path, &result) {
            self.node_mut(path).deadline = self.outer_deadline(path);
            self.enter(path, Phase::Closing(result));
            self.start_chore(path, chore);
            return None;
        }
        let isolation = self.isolation(path);
        let setback = isolation.setback.take();
        let (mut lane, mut branch) = (None, None);
        if let Some(own) = &mut isolation.own {
            if own.stage == Stage::Outside && own.has_tried_to_keep {
                let has_written = !own.change.as_ref().is_some_and(has_no_files);
                branch = own.worktree.as_ref().filter(|_| has_written).map(|worktree| worktree.branch.clone());
                if own.occupies_lane {
                    own.stage = Stage::Inside;
                }
            }
            own.has_tried_to_keep = false;
            lane.clone_from(&own.lane);
        }
        let result = match (result, setback) {
            (StepResult::Completed(output), Some(fault)) => {
                isolation.finished_work = Some(StepResult::Completed(output.clone()));
                StepResult::Failed { fault, output: Some(output) }
            }
            // `continue_on_error` excuses the failure of its work, so the one that follows must be told.
            (StepResult::Failed { output, .. }, Some(fault)) if fault.path.has_step(Chore::MERGE) => {
                StepResult::Failed { fault, output }
            }
            (StepResult::Failed { fault, output }, _) => StepResult::Failed { fault: naming(branch, fault), output },
            (result, _) => result,
        };
        if let Some(lane) = lane {
            self.wake_those_waiting_for(&lane);
        }
        Some(result)
    }

    /// Takes in how a chore of the step at `path` has ended.
    pub(super) fn chore_ended(&mut self, path: &StepPath, chore: &Chore, result: &StepResult) {
        let has_succeeded = matches!(self.node(path).phase, Phase::Closing(StepResult::Completed(_)));
        let isolation = self.isolation(path);
        isolation.is_busy = false;
        let mut freed = None;
        match (chore, result, &mut isolation.own) {
            // A lane that stays costs only room, and `rondo gc` removes it.
            (Chore::Remove { .. }, ..) => {}
            (Chore::Start, StepResult::Completed(start), Some(own)) if own.start.is_none() => {
                own.start = Some(start.clone());
            }
            (Chore::Start, StepResult::Completed(start), _) => isolation.shared_start = Some(start.clone()),
            (Chore::Enter { .. }, StepResult::Completed(_), Some(own)) => own.stage = Stage::Inside,
            (Chore::Keep { .. }, StepResult::Completed(change), Some(own)) => {
                own.change = Some(change.clone());
                own.stage = if has_succeeded && isolation.setback.is_none() { Stage::Kept } else { Stage::Outside };
                if own.stage == Stage::Kept && !own.is_member {
                    isolation.unmerged = BTreeMap::from([((0, path.name().into()), change.clone())]);
                }
                freed = own.lane.clone().filter(|_| !own.occupies_lane);
            }
            (Chore::Merge { .. }, StepResult::Completed(_), _) => isolation.unmerged.clear(),
            (chore, failed, _) => {
                isolation.setback = isolation.setback.take().or(failed.fault().cloned());
                freed = chore.lane().cloned();
            }
        }
        if let Some(lane) = freed {
            self.free_lane(&lane);
        }
    }

    /// Notes the worktree that the step at `path` has been given.
    pub(super) fn note_isolated(&mut self, path: &StepPath, worktree: &Worktree) {
        self.isolation(path).own.get_or_insert_default().worktree = Some(worktree.clone());
    }

    /// Notes that the lane of the step at `path` has files that its branch lacks.
    pub(super) fn note_occupied(&mut self, path: &StepPath) {
        self.isolation(path).own.get_or_insert_default().occupies_lane = true;
    }

    /// Gives the change of a step that has succeeded to the block around it.
    pub(super) fn hand_up_change(&mut self, path: &StepPath, block: &StepPath) {
        let Some(change) = self.change_of(path).cloned().filter(|_| !block.is_root()) else { return };
        let place = (self.node(path).index.unwrap_or(0), path.name().to_owned());
        if self.own(path).is_some_and(|own| own.is_member) {
            self.isolation(block).unmerged.insert(place.clone(), change.clone());
        }
        self.isolation(block).changes.insert(place, change);
    }

    /// What templates read of the changes of a step that has ended. `None` if it has nothing to do with isolation.
    pub(super) fn read_changes(&self, path: &StepPath, step: &Step) -> Option<ReadChanges> {
        let node = self.node(path);
        let isolation = node.isolation.as_ref()?;
        let rounds = match &step.body {
            Body::FanOut(_) => node.progress.outputs().len() as u32,
            _ => node.progress.pass().unwrap_or(1),
        };
        let isolated = || step.children().iter().filter(|child| child.isolation.is_some());
        let places = (0..rounds).flat_map(|index| isolated().map(move |child| (index, child.id.clone())));
        let inner = places.map(|place| isolation.changes.get(&place).cloned()).collect();
        Some(ReadChanges { own: self.change_of(path).cloned(), inner })
    }

    /// The next chore after a step's work.
    fn chore_after(&mut self, path: &StepPath, result: &StepResult) -> Option<Chore> {
        let (run_is_stopping, is_stopping) = (self.is_stopping(), self.node(path).stopping);
        let is_excused = result.status() == StepStatus::Failed
            && !is_stopping
            && self.step_of(path).is_some_and(|step| step.continue_on_error);
        let merge = self.due_merge(path).filter(|_| result.status() == StepStatus::Completed || is_excused);
        let cancelled = || Arc::new(Fault { path: path.clone(), failure: Failure::cancelled() });
        let isolation = self.isolation(path);
        let is_in_reach = isolation.own.as_ref().is_none_or(|own| own.stage != Stage::Outside);
        if merge.is_some() && is_in_reach && isolation.setback.is_none() {
            if !is_stopping {
                return merge;
            }
            isolation.setback = Some(cancelled());
        }
        if let Some(own) = isolation.own.as_mut().filter(|own| own.stage == Stage::Inside && !own.has_tried_to_keep) {
            // Nothing is launched after the run is cancelled. The files stay in the lane for a resume.
            if run_is_stopping {
                isolation.setback.get_or_insert_with(cancelled);
            } else if let Some(start) = own.start.clone() {
                (own.has_tried_to_keep, own.occupies_lane) = (true, false);
                return Some(Chore::Keep { start });
            }
        }
        if run_is_stopping { None } else { self.take_spare_lane(path).map(|lane| Chore::Remove { lane }) }
    }

    /// The merge of the changes that the node holds and that are not to be kept apart, in declared order.
    fn due_merge(&self, path: &StepPath) -> Option<Chore> {
        let step = self.step_of(path)?;
        // A reload may have taken a step's `isolation` away, which must not lose its change.
        let mode_of = |id: &str| self.program.step(id).and_then(|it| it.isolation).unwrap_or(MergeBack::OrFail);
        let unmerged = self.node(path).isolation.as_ref()?.unmerged.iter();
        let mut due: Vec<_> = unmerged.filter(|((_, id), _)| mode_of(id) != MergeBack::Never).collect();
        if due.is_empty() {
            return None;
        }
        due.sort_by_cached_key(|((index, id), _)| (*index, step.children().iter().position(|child| child.id == *id)));
        let takes_repairs = due.iter().any(|((_, id), _)| mode_of(id) == MergeBack::OrRepair);
        Some(Chore::Merge { changes: due.into_iter().map(|(_, change)| change.clone()).collect(), takes_repairs })
    }

    /// Starts a chore of the step at `parent`. One that failed is tried again under the same record, and a step has one
    /// record of its change.
    fn start_chore(&mut self, parent: &StepPath, chore: Chore) {
        self.isolation(parent).is_busy = true;
        let is_keep = matches!(chore, Chore::Keep { .. });
        let (path, role) = (parent.child(None, chore.name()), Role::Chore(Arc::new(chore)));
        if self.state.nodes.get(&path).is_some_and(|earlier| is_keep || earlier.fault().is_some()) {
            self.node_mut(&path).role = role;
            return self.restart(&path);
        }
        self.retire(self.state.nodes.inside(&path));
        self.retire([path.clone()]);
        self.spawn(path.clone(), Some(parent.clone()), None, role);
        // The step's own input may name a `workspace_path`.
        self.node_mut(&path).input = Some(Payload::inline(&json!({})));
    }

    /// The change of an isolated step that has ended in success.
    fn change_of(&self, path: &StepPath) -> Option<&Payload> {
        let has_succeeded = matches!(self.node(path).result(), Some(StepResult::Completed(_)));
        self.own(path).filter(|_| has_succeeded)?.change.as_ref()
    }

    fn own(&self, path: &StepPath) -> Option<&Own> {
        self.node(path).isolation.as_ref()?.own.as_ref()
    }

    fn isolation(&mut self, path: &StepPath) -> &mut Isolation {
        self.node_mut(path).isolation.get_or_insert_default()
    }
}

/// Whether the steps directly inside it run side by side.
fn has_members(step: &Step) -> bool {
    matches!(step.body, Body::Parallel(_) | Body::FanOut(_))
}

/// Whether a kept change is known to be empty.
fn has_no_files(change: &Payload) -> bool {
    let Payload::Json(text) = change else { return false };
    serde_json::from_str::<Value>(text.get()).is_ok_and(|change| change["files"] == json!([]))
}

/// `fault`, with a hint that names the branch on which the failed step's change stays.
fn naming(branch: Option<String>, fault: Arc<Fault>) -> Arc<Fault> {
    let Some(branch) = branch else { return fault };
    let stays = format!("what the step wrote is on the branch `{branch}`");
    let hint = match &fault.failure.hint {
        Some(hint) => format!("{hint}; {stays}"),
        None => stays,
    };
    Arc::new(Fault { path: fault.path.clone(), failure: fault.failure.clone().with_hint(hint) })
}

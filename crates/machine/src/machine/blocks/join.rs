//! `parallel` and `fan_out`: children side by side, and a join over how they end.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_spec::job::{FanOut, Join, Parallel};
use serde_json::{Value, json};

use super::{Items, Poll, Progress};
use crate::machine::state::{Phase, Query, Role};
use crate::{Code, Failure, Fault, Machine, Payload, StepPath, StepResult, StepStatus, Tally};

#[derive(Debug, Default)]
pub(crate) struct JoinProgress {
    pub items: Option<Items>,
    /// The outputs of a fan-out's items, by index. An item that succeeds leaves nothing else behind.
    pub outputs: Vec<Option<Payload>>,
    total: u32,
    needed: u32,
    next: u32,
    /// The items from `next` on that have started out of turn.
    early: BTreeSet<u32>,
    active: u32,
    succeeded: u32,
    failed: u32,
    cancelled: u32,
    /// The first failure, or why no more children could start.
    fault: Option<Arc<Fault>>,
    rest_cancelled: bool,
}

/// The progress at the start of an attempt, which keeps the items that succeeded in earlier ones.
pub(super) fn open(earlier: Progress) -> Progress {
    let Progress::Join(earlier) = earlier else { return Progress::Join(Box::default()) };
    let succeeded = earlier.outputs.iter().flatten().count() as u32;
    let kept = JoinProgress { items: earlier.items, outputs: earlier.outputs, succeeded, ..JoinProgress::default() };
    Progress::Join(Box::new(kept))
}

impl JoinProgress {
    pub fn tally(&self) -> Tally {
        Tally { done: self.succeeded, failed: self.failed, total: self.total }
    }

    /// The block's result: a failure if too few children succeeded.
    pub fn result(&self, output: Payload) -> StepResult {
        match &self.fault {
            Some(fault) if self.succeeded < self.needed => {
                StepResult::Failed { fault: fault.clone(), output: Some(output) }
            }
            _ => StepResult::Completed(output),
        }
    }

    /// Whether the children that are left can no longer change the result.
    fn is_certain(&self) -> bool {
        self.succeeded >= self.needed || self.total - self.failed - self.cancelled < self.needed
    }

    /// Counts a child that has ended.
    fn count(&mut self, fault: Option<Arc<Fault>>) {
        match &fault {
            None => self.succeeded += 1,
            Some(fault) if fault.failure.code == Code::Cancelled => self.cancelled += 1,
            Some(_) => self.failed += 1,
        }
        self.fault = self.fault.take().or(fault);
    }
}

impl Machine {
    pub(super) fn advance_parallel(&mut self, path: &StepPath, parallel: &Parallel) -> Poll<StepResult> {
        let total = parallel.branches.len() as u32;
        let settled = self.run_joined(path, parallel.join, total, total, |machine, at| {
            let branch = &parallel.branches[at as usize];
            let ended = machine.child(path, None, &branch.id, Role::Step)?;
            if ended.is_some() {
                let fault = machine.node(&path.child(None, &branch.id)).fault().cloned();
                machine.join_progress(path).count(fault);
            }
            Ok(ended.map(drop))
        });
        Ok(settled?.map(|()| {
            let outcomes = parallel.branches.iter().map(|branch| {
                let node = self.state.nodes.get(&path.child(None, &branch.id));
                let outcome = match node.and_then(|node| node.result()).map(StepResult::status) {
                    Some(StepStatus::Completed | StepStatus::Skipped) => "success",
                    Some(StepStatus::Failed) => "failed",
                    _ => "cancelled",
                };
                json!({ "branch_id": branch.id, "outcome": outcome })
            });
            let output = Payload::inline(&outcomes.collect());
            self.join_progress(path).result(output)
        }))
    }

    pub(super) fn advance_fan_out(&mut self, path: &StepPath, fan_out: &FanOut) -> Poll<StepResult> {
        let Some(total) = self.join_progress(path).items.as_ref().map(|items| items.count) else {
            self.enter(path, Phase::Evaluating(Query::Items));
            return Ok(None);
        };
        let needed = fan_out.join.mode.needed(total);
        if needed > total {
            let message = format!("a quorum of {needed} cannot be met by {total} items");
            return Ok(Some(StepResult::failed(path, Failure::new(Code::InvalidInput, message))));
        }
        let settled = self.run_joined(path, fan_out.join, total, fan_out.max_workers, |machine, at| {
            let progress = machine.join_progress(path);
            if progress.early.remove(&at) || progress.outputs[at as usize].is_some() {
                return Ok(Some(()));
            }
            Ok(machine.child(path, Some(at), &fan_out.worker.id, Role::Step)?.map(drop))
        });
        if settled?.is_some() {
            self.enter(path, Phase::Evaluating(Query::Collect));
        }
        Ok(None)
    }

    /// Whether `path` is an item that its open fan-out has yet to come to.
    pub(crate) fn may_start_early(&self, path: &StepPath) -> bool {
        let block = path.parent().and_then(|block| self.state.nodes.get(&block));
        let (Some(block), Some(at)) = (block, path.index()) else { return false };
        let (Phase::Open, Progress::Join(progress)) = (&block.phase, &block.progress) else { return false };
        let is_unfinished = progress.outputs.get(at as usize).is_some_and(Option::is_none);
        at >= progress.next && is_unfinished && self.state.nodes.get(path).is_none()
    }

    /// Starts such an item, whether or not a worker is free.
    pub(crate) fn start_early(&mut self, path: &StepPath) {
        let (Some(block), Some(at)) = (path.parent(), path.index()) else { return };
        let progress = self.join_progress(&block);
        progress.active += 1;
        progress.early.insert(at);
        self.spawn(path.clone(), Some(block), Some(at), Role::Step);
    }

    /// Keeps up to `width` children going. `start` gives `Some` for one that finished in an earlier attempt.
    fn run_joined(
        &mut self,
        path: &StepPath,
        join: Join,
        total: u32,
        width: u32,
        mut start: impl FnMut(&mut Self, u32) -> Poll<()>,
    ) -> Poll<()> {
        let progress = self.join_progress(path);
        (progress.total, progress.needed) = (total, join.mode.needed(total));
        loop {
            let progress = self.join_progress(path);
            if progress.next == total || progress.active >= width || (join.cancel_rest && progress.is_certain()) {
                break;
            }
            let at = progress.next;
            progress.next += 1;
            match start(self, at) {
                Ok(Some(())) => {}
                Ok(None) => self.join_progress(path).active += 1,
                Err(barred) => {
                    let progress = self.join_progress(path);
                    progress.next = total;
                    progress.fault.get_or_insert(barred);
                }
            }
        }
        let progress = self.join_progress(path);
        if join.cancel_rest && progress.is_certain() && !std::mem::replace(&mut progress.rest_cancelled, true) {
            for inner in self.state.nodes.inside(path) {
                if self.state.nodes.get(&inner).is_some_and(|node| node.parent.as_ref() == Some(path)) {
                    self.stop(&inner);
                }
            }
        }
        if self.join_progress(path).active > 0 {
            return Ok(None);
        }
        // Branches that were cut short from outside have not had their say, even if enough others succeeded.
        let progress = self.join_progress(path);
        let cut_short = progress.succeeded < total && !progress.rest_cancelled;
        match self.barred(path) {
            Some(fault) if cut_short && fault.failure.code == Code::Cancelled => Err(fault),
            _ => Ok(Some(())),
        }
    }

    /// Counts a branch or item as it ends, so that a join never has to look over all its children.
    pub(crate) fn child_ended(&mut self, parent: &StepPath, child: &StepPath) {
        if !matches!(self.node(parent).progress, Progress::Join(_)) {
            return;
        }
        let node = self.node(child);
        let (Role::Step, Some(result)) = (&node.role, node.result().cloned()) else { return };
        let (index, fault) = (node.index, node.fault().cloned());
        let progress = self.join_progress(parent);
        progress.active -= 1;
        progress.count(fault.clone());
        if let (Some(index), None) = (index, fault) {
            progress.outputs[index as usize] = Some(match result {
                StepResult::Completed(output) => output,
                _ => Payload::inline(&Value::Null),
            });
            self.retire(self.state.nodes.inside(child));
            self.retire([child.clone()]);
        }
    }

    fn join_progress(&mut self, path: &StepPath) -> &mut JoinProgress {
        match &mut self.node_mut(path).progress {
            Progress::Join(progress) => progress,
            _ => unreachable!("a join is opened before it advances"),
        }
    }
}

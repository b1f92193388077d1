//! Which instance of an isolated step works in which of that step's worktrees.

use std::collections::BTreeMap;

use super::blocks::Progress;
use crate::{Lane, Machine, StepPath};

/// The lanes that have been used and not removed.
pub(crate) type Lanes = BTreeMap<Lane, Tenancy>;

#[derive(Debug)]
pub(crate) struct Tenancy {
    /// The step whose files are in it. That may have ended, if its files could not all be kept on a branch.
    holder: Option<StepPath>,
    /// The step at whose end it is removed.
    owner: StepPath,
    /// The steps that have worked in it before, and wait to have it again.
    waiting: Vec<StepPath>,
}

impl Machine {
    /// Gives the step a lane, or has it wait for one. A step that goes on after a failure gets its `earlier` lane if it
    /// can, because its conversations and child runs know that folder.
    pub(super) fn claim_lane(&mut self, path: &StepPath, earlier: Option<Lane>) -> Option<Lane> {
        let holder_of = |lane: &Lane| self.state.lanes.get(lane)?.holder.as_ref().filter(|holder| *holder != path);
        let is_under_way = |holder: &StepPath| self.state.nodes.get(holder).is_some_and(|node| node.result().is_none());
        let lane = match earlier {
            Some(lane) if holder_of(&lane).is_none() => lane,
            Some(lane) if holder_of(&lane).is_some_and(is_under_way) => {
                self.state.lanes.get_mut(&lane)?.waiting.push(path.clone());
                return None;
            }
            _ => (0..)
                .map(|number| Lane { step: path.name().into(), number })
                .find(|lane| self.state.lanes.get(lane).is_none_or(|tenancy| tenancy.holder.is_none()))?,
        };
        let owner = self.last_to_repeat(path).clone();
        self.node_mut(&owner).isolation.get_or_insert_default();
        let tenancy = Tenancy { holder: None, owner, waiting: Vec::new() };
        self.state.lanes.entry(lane.clone()).or_insert(tenancy).holder = Some(path.clone());
        Some(lane)
    }

    pub(super) fn free_lane(&mut self, lane: &Lane) {
        if let Some(tenancy) = self.state.lanes.get_mut(lane) {
            tenancy.holder = None;
        }
        self.wake_those_waiting_for(lane);
    }

    pub(super) fn wake_those_waiting_for(&mut self, lane: &Lane) {
        if let Some(tenancy) = self.state.lanes.get_mut(lane) {
            self.agenda.extend(tenancy.waiting.drain(..));
        }
    }

    /// Takes out a free lane that is to be removed at the end of `owner`.
    pub(super) fn take_spare_lane(&mut self, owner: &StepPath) -> Option<Lane> {
        let mut lanes = self.state.lanes.iter();
        let lane = lanes.find(|(_, tenancy)| tenancy.holder.is_none() && tenancy.owner == *owner)?.0.clone();
        self.state.lanes.remove(&lane);
        Some(lane)
    }

    /// The outermost fan-out or loop around the step, or else the step. No instance of it starts after that has ended.
    fn last_to_repeat<'a>(&'a self, path: &'a StepPath) -> &'a StepPath {
        let around = self.state.nodes.lineage(path).skip(1);
        let repeating =
            around.filter(|(_, node)| node.progress.is_fan_out() || matches!(node.progress, Progress::Passes(_)));
        repeating.last().map_or(path, |(outermost, _)| outermost)
    }
}

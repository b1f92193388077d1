//! Nodes that order other nodes.
//!
//! A block's `advance` may be called at any time and any number of times: it looks at its progress and its children,
//! starts what is due, and concludes when nothing is left. That is also how it carries on after a retry or resume.

mod graph;
mod job;
mod join;
mod objections;
mod passes;
mod rounds;
mod sequence;

use std::sync::Arc;

use rondo_spec::job::Body;

use crate::machine::state::{Phase, Role};
use crate::{Evaluation, Fault, Machine, Payload, StepPath, StepResult, Tally};

/// How far a block has come.
#[derive(Debug)]
pub(crate) enum Progress {
    None,
    Job(job::JobProgress),
    Join(Box<join::JoinProgress>),
    Passes(passes::PassProgress),
    Rounds(Box<rounds::RoundProgress>),
    Sequence(sequence::SequenceProgress),
}

/// The evaluated `items` of a fan-out or loop.
#[derive(Debug, Clone)]
pub(crate) struct Items {
    pub list: Payload,
    pub count: u32,
}

/// Where some work inside a block stands: `Ok(None)` while it is under way.
type Poll<T> = Result<Option<T>, Arc<Fault>>;

impl Progress {
    pub fn tally(&self) -> Option<Tally> {
        match self {
            Self::None | Self::Job(_) | Self::Sequence(_) => None,
            Self::Join(join) => Some(join.tally()),
            Self::Passes(passes) => Some(passes.tally()),
            Self::Rounds(rounds) => Some(rounds.tally()),
        }
    }

    pub fn items(&self) -> Option<&Items> {
        match self {
            Self::Join(join) => join.items.as_ref(),
            Self::Passes(passes) => passes.items.as_ref(),
            _ => None,
        }
    }

    /// The position of the step that a sequence has come to.
    pub fn cursor_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::Job(job) => Some(&mut job.cursor),
            Self::Passes(passes) => Some(&mut passes.cursor),
            Self::Sequence(sequence) => Some(&mut sequence.cursor),
            _ => None,
        }
    }

    pub fn is_fan_out(&self) -> bool {
        matches!(self, Self::Join(join) if join.items.is_some())
    }

    /// The pass that a loop is in.
    pub fn pass(&self) -> Option<u32> {
        match self {
            Self::Passes(passes) => Some(passes.pass),
            _ => None,
        }
    }

    /// The outputs of a fan-out's items that have succeeded, by index.
    pub fn outputs(&self) -> &[Option<Payload>] {
        match self {
            Self::Join(join) => &join.outputs,
            _ => &[],
        }
    }
}

impl Machine {
    /// Begins an attempt of a block. On a later attempt, only children that did not finish run again.
    pub(crate) fn open(&mut self, path: &StepPath) {
        if self.node(path).attempts > 1 {
            for inner in self.state.nodes.inside(path) {
                if self.node(&inner).parent.as_ref() == Some(path) && self.unhandled_fault(&inner).is_some() {
                    self.node_mut(&inner).stale = true;
                }
            }
        }
        let earlier = std::mem::replace(&mut self.node_mut(path).progress, Progress::None);
        self.node_mut(path).progress = match self.step_of(path).as_ref().map(|step| &step.body) {
            _ if path.is_root() => self.open_job(earlier),
            Some(Body::Parallel(_) | Body::FanOut(_)) => join::open(earlier),
            Some(Body::Loop(repeat)) => passes::open(earlier, repeat),
            Some(Body::Sequence(_)) => sequence::open(earlier),
            _ => self.open_rounds(path, earlier),
        };
        self.rewind(path);
        self.enter(path, Phase::Open);
        self.advance(path);
    }

    /// Starts what is due in a block, and ends its attempt when nothing is left.
    pub(crate) fn advance(&mut self, path: &StepPath) {
        let polled = match self.step_of(path).as_ref().map(|step| &step.body) {
            _ if path.is_root() => self.advance_job(),
            Some(Body::Parallel(parallel)) => self.advance_parallel(path, parallel),
            Some(Body::FanOut(fan_out)) => self.advance_fan_out(path, fan_out),
            Some(Body::Loop(repeat)) => self.advance_passes(path, repeat),
            Some(Body::Sequence(sequence)) => self.advance_sequence(path, sequence),
            _ => self.advance_rounds(path),
        };
        if let Some(result) = polled.unwrap_or_else(|fault| Some(fault.into())) {
            self.conclude(path, result);
        }
    }

    /// Takes the answer to a block's query, and goes on with it.
    pub(crate) fn block_evaluated(&mut self, path: &StepPath, value: &Evaluation) {
        match (&mut self.node_mut(path).progress, value) {
            (Progress::Join(join), Evaluation::Items { list, count }) => {
                join.outputs = vec![None; *count as usize];
                join.items = Some(Items { list: list.clone(), count: *count });
            }
            (Progress::Passes(passes), Evaluation::Items { list, count }) => {
                passes.items = Some(Items { list: list.clone(), count: *count });
            }
            (Progress::Passes(passes), Evaluation::Holds(holds)) => passes.verdict = Some(*holds),
            (Progress::Join(join), Evaluation::Value(output)) => {
                let result = join.result(output.clone());
                return self.conclude(path, result);
            }
            (_, Evaluation::Value(output)) => return self.conclude(path, StepResult::Completed(output.clone())),
            _ => {}
        }
        self.enter(path, Phase::Open);
        self.advance(path);
    }

    /// The result of a child, which is started first if it is due.
    fn child(&mut self, parent: &StepPath, index: Option<u32>, name: &str, role: Role) -> Poll<StepResult> {
        let path = parent.child(index, name);
        let known = self.state.nodes.get(&path);
        if let Some(node) = known.filter(|node| !node.stale) {
            return Ok(node.result().cloned());
        }
        if let Some(fault) = self.barred(parent) {
            return Err(fault);
        }
        match known {
            Some(_) => self.restart(&path),
            None => self.spawn(path, Some(parent.clone()), index, role),
        }
        Ok(None)
    }

    /// The result of a step in a sequence, or the fault that ends the sequence.
    fn next_in_line(&mut self, parent: &StepPath, index: Option<u32>, id: &str) -> Poll<StepResult> {
        let Some(result) = self.child(parent, index, id, Role::Step)? else { return Ok(None) };
        match self.node(&parent.child(index, id)).fault() {
            Some(fault) => Err(fault.clone()),
            None => Ok(Some(result)),
        }
    }
}

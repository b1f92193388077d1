//! A job ordered by `depends_on`: one step at a time, the first that is ready.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_spec::job::{Edge, Step};

use super::Poll;
use crate::machine::state::Role;
use crate::{Fault, Machine, StepPath, StepResult, StepStatus};

/// The steps that are yet to run, by position, so that finding the next one never looks over the job.
#[derive(Debug)]
pub(crate) struct Schedule {
    /// How many of its dependencies each still waits for.
    awaited: Vec<usize>,
    ready: BTreeSet<usize>,
}

impl Machine {
    /// Starts the first step that is ready. When none is left, it fails for a failure that nothing handled.
    pub(super) fn run_graph(&mut self, root: &StepPath, steps: &[Arc<Step>]) -> Poll<()> {
        let mut ended = Vec::new();
        if let Some(id) = self.job_progress().current.clone() {
            let Some(result) = self.child(root, None, &id, Role::Step)? else { return Ok(None) };
            self.job_progress().current = None;
            self.note_output(result);
            ended = self.program.dependents(&id).to_vec();
        }
        let mut schedule = match self.job_progress().schedule.take() {
            Some(mut schedule) => {
                for (dependent, _) in ended {
                    schedule.release(dependent);
                }
                schedule
            }
            None => self.schedule(steps),
        };
        let Some(step) = schedule.ready.pop_first().map(|at| &steps[at]) else {
            return match steps.iter().find_map(|step| self.unhandled_fault(&step.id.as_str().into())) {
                Some(fault) => Err(fault),
                None => Ok(Some(())),
            };
        };
        self.child(root, None, &step.id, Role::Step)?;
        let progress = self.job_progress();
        (progress.current, progress.schedule) = (Some(step.id.clone()), Some(schedule));
        if !self.dependencies_hold(step) {
            self.end(&step.id.as_str().into(), StepResult::Skipped);
        }
        Ok(None)
    }

    /// Works out which steps are ready, and what the others wait for.
    fn schedule(&self, steps: &[Arc<Step>]) -> Schedule {
        let mut schedule = Schedule { awaited: vec![0; steps.len()], ready: BTreeSet::new() };
        for (at, step) in steps.iter().enumerate().filter(|(_, step)| self.status_of(&step.id).is_none()) {
            schedule.awaited[at] = step.depends_on.iter().filter(|edge| self.status_of(&edge.step).is_none()).count();
            if schedule.awaited[at] == 0 {
                schedule.ready.insert(at);
            }
        }
        schedule
    }

    /// Forgets the order of the graph before a reload, after which positions and dependencies may differ.
    pub(crate) fn reschedule(&mut self) {
        self.job_progress().schedule = None;
        if let Some(id) = self.job_progress().current.clone()
            && self.state.nodes.get(&id.as_str().into()).is_none()
        {
            self.job_progress().current = None;
        }
        self.reconsider_skips();
    }

    /// Marks skipped steps to be decided anew, where the failure behind the skip may now succeed.
    pub(super) fn reconsider_skips(&mut self) {
        for step in &self.job().clone().job.steps {
            if self.status_of(&step.id) == Some(StepStatus::Skipped) && !self.skip_stands(step) {
                self.node_mut(&step.id.as_str().into()).stale = true;
            }
        }
    }

    /// Whether a skipped step was skipped by its `when`, after dependencies that will not run again.
    pub(crate) fn skip_stands(&self, step: &Step) -> bool {
        self.dependencies_hold(step)
            && step.depends_on.iter().all(|edge| self.unhandled_fault(&edge.step.as_str().into()).is_none())
    }

    /// A node's failure, unless it is tolerated or a step with a `failure` edge from it has actually run.
    pub(crate) fn unhandled_fault(&self, path: &StepPath) -> Option<Arc<Fault>> {
        let fault = self.state.nodes.get(path)?.fault()?;
        let has_run = |at: usize| {
            self.state.nodes.get(&self.job().job.steps[at].id.as_str().into()).is_some_and(|node| node.attempts > 0)
        };
        let handled =
            self.program.dependents(path.as_str()).iter().any(|(at, edge)| *edge == Edge::Failure && has_run(*at));
        if handled { None } else { Some(fault.clone()) }
    }

    /// How a top-level step ended, unless it is yet to run, or to run again.
    fn status_of(&self, id: &str) -> Option<StepStatus> {
        Some(self.state.nodes.get(&id.into()).filter(|node| !node.stale)?.result()?.status())
    }

    /// Whether each of the step's dependencies ended as its edge asks.
    fn dependencies_hold(&self, step: &Step) -> bool {
        step.depends_on.iter().all(|edge| {
            let wanted = if edge.condition == Edge::Success { StepStatus::Completed } else { StepStatus::Failed };
            self.status_of(&edge.step) == Some(wanted)
        })
    }
}

impl Schedule {
    /// Notes that one of the dependencies of the step at `at` has ended.
    fn release(&mut self, at: usize) {
        if self.awaited[at] == 1 {
            self.ready.insert(at);
        }
        self.awaited[at] = self.awaited[at].saturating_sub(1);
    }
}

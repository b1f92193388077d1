//! The job itself: its worktree, its steps in order or as a graph, its output and its failure activity.

use std::sync::Arc;

use rondo_spec::job::{Edge, Isolation, Step};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Poll, Progress};
use crate::state::{Phase, Query, Role};
use crate::{Code, Fault, Machine, Payload, StepPath, StepResult, StepStatus};

const FAILURE: &str = "@failure";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct JobProgress {
    /// Every step before this one has ended.
    pub cursor: usize,
    /// The step of a graph that is running. Only one runs at a time.
    current: Option<String>,
    last_output: Option<Payload>,
    /// Set while the failure activity runs.
    fault: Option<Arc<Fault>>,
}

impl Machine {
    pub(super) fn open_job(&mut self, earlier: Progress) -> Progress {
        let Progress::Job(mut progress) = earlier else { return Progress::Job(JobProgress::default()) };
        (progress.fault, progress.current) = (None, None);
        if self.program.is_graph {
            progress.cursor = 0;
            for step in &self.job().clone().job.steps {
                let path = step.id.as_str().into();
                let Some(node) = self.state.nodes.get(&path) else { continue };
                // A skip is decided anew, since the failure behind it may now succeed. A handled failure stands.
                let unmet = node.result() == Some(&StepResult::Skipped) && self.dependencies_hold(step) != Some(true);
                let stale = unmet || (node.has_failed() && self.unhandled_fault(step).is_some());
                self.node_mut(&path).stale = stale;
            }
        }
        Progress::Job(progress)
    }

    pub(super) fn advance_job(&mut self) -> Poll<StepResult> {
        let root = StepPath::default();
        if let Some(fault) = self.job_progress().fault.clone() {
            return Ok(self.node(&FAILURE.into()).result().map(|_| fault.into()));
        }
        match self.run_steps(&root) {
            Ok(None) => Ok(None),
            Ok(Some(())) if self.job().job.output.is_some() => {
                self.enter(&root, Phase::Evaluating(Query::JobOutput));
                Ok(None)
            }
            Ok(Some(())) => {
                let output = self.job_progress().last_output.clone();
                Ok(Some(StepResult::Completed(output.unwrap_or_else(|| Payload::inline(&Value::Null)))))
            }
            Err(fault) => {
                let fault = self.barred(&root).unwrap_or(fault);
                let hook = self.job().job.failure_activity.clone().filter(|_| fault.failure.code != Code::Cancelled);
                let Some(activity) = hook else { return Err(fault) };
                self.job_progress().fault = Some(fault.clone());
                self.start_hook(&root, FAILURE, activity, fault);
                Ok(None)
            }
        }
    }

    fn run_steps(&mut self, root: &StepPath) -> Poll<()> {
        let frozen = self.job().clone();
        if frozen.isolation == Isolation::Worktree {
            match self.child(root, None, "@worktree", Role::Worktree)? {
                None => return Ok(None),
                Some(StepResult::Failed { fault, .. }) => return Err(fault),
                Some(_) => {}
            }
        }
        if self.program.is_graph {
            return self.run_graph(root, &frozen.job.steps);
        }
        while let Some(step) = frozen.job.steps.get(self.job_progress().cursor) {
            let Some(result) = self.child(root, None, &step.id, Role::Step)? else { return Ok(None) };
            if let Some(fault) = self.blocking_fault(root, step, &result) {
                return Err(fault);
            }
            self.note_output(result);
            self.job_progress().cursor += 1;
        }
        Ok(Some(()))
    }

    fn run_graph(&mut self, root: &StepPath, steps: &[Arc<Step>]) -> Poll<()> {
        if let Some(id) = self.job_progress().current.clone() {
            let Some(result) = self.child(root, None, &id, Role::Step)? else { return Ok(None) };
            self.job_progress().current = None;
            self.note_output(result);
        }
        while steps.get(self.job_progress().cursor).is_some_and(|step| self.status_of(&step.id).is_some()) {
            self.job_progress().cursor += 1;
        }
        let cursor = self.job_progress().cursor;
        let mut waiting = steps[cursor..].iter().filter(|step| self.status_of(&step.id).is_none());
        let Some((step, runs)) = waiting.find_map(|step| Some((step, self.dependencies_hold(step)?))) else {
            let mut failed = steps.iter().filter(|step| self.status_of(&step.id).is_some());
            return failed.find_map(|step| self.unhandled_fault(step)).map_or(Ok(Some(())), Err);
        };
        self.child(root, None, &step.id, Role::Step)?;
        self.job_progress().current = Some(step.id.clone());
        if !runs {
            self.end(&step.id.as_str().into(), StepResult::Skipped);
        }
        Ok(None)
    }

    /// How a top-level step ended, unless it is yet to run, or to run again.
    fn status_of(&self, id: &str) -> Option<StepStatus> {
        Some(self.state.nodes.get(&id.into()).filter(|node| !node.stale)?.result()?.status())
    }

    /// `None` while that is still open.
    fn dependencies_hold(&self, step: &Step) -> Option<bool> {
        let mut verdict = Some(true);
        for dependency in &step.depends_on {
            match (self.status_of(&dependency.step), dependency.condition) {
                (Some(StepStatus::Completed), Edge::Success) | (Some(StepStatus::Failed), Edge::Failure) => {}
                (Some(_), _) => return Some(false),
                (None, _) => verdict = None,
            }
        }
        verdict
    }

    /// A failure is handled when a step with a `failure` edge from it has actually run.
    fn unhandled_fault(&self, step: &Step) -> Option<Arc<Fault>> {
        let result = self.state.nodes.get(&step.id.as_str().into())?.result()?;
        let fault = result.fault()?;
        let handles = |other: &Arc<Step>| {
            other.depends_on.iter().any(|edge| edge.step == step.id && edge.condition == Edge::Failure)
                && self.state.nodes.get(&other.id.as_str().into()).is_some_and(|node| node.attempts > 0)
        };
        let handled = step.continue_on_error || self.job().job.steps.iter().any(handles);
        (result.status() == StepStatus::Cancelled || !handled).then(|| fault.clone())
    }

    fn note_output(&mut self, result: StepResult) {
        if let StepResult::Completed(output) = result {
            self.job_progress().last_output = Some(output);
        }
    }

    pub(crate) fn job_progress(&mut self) -> &mut JobProgress {
        match self.state.nodes.get_mut(&StepPath::default()).map(|root| &mut root.progress) {
            Some(Progress::Job(progress)) => progress,
            _ => unreachable!("the job is opened before it advances"),
        }
    }
}

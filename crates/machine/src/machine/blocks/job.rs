//! The job itself: its worktree, its steps in order or as a graph, its output and its failure activity.

use std::sync::Arc;

use rondo_spec::job::Isolation;
use serde_json::Value;

use super::graph::Schedule;
use super::{Poll, Progress};
use crate::machine::state::{Phase, Query, Role};
use crate::{Code, Failure, Fault, Machine, Payload, StepPath, StepResult};

#[derive(Debug, Default)]
pub(crate) struct JobProgress {
    /// Every step before this one has ended.
    pub(super) cursor: usize,
    /// The step of a graph that is running. Only one runs at a time.
    pub(super) current: Option<String>,
    /// Worked out when a graph next needs it.
    pub(super) schedule: Option<Schedule>,
    last_output: Option<Payload>,
    /// Set while the failure activity runs.
    fault: Option<Arc<Fault>>,
}

impl Machine {
    /// The job's progress at its start, or at a resume.
    pub(super) fn open_job(&mut self, earlier: Progress) -> Progress {
        let Progress::Job(mut progress) = earlier else { return Progress::Job(JobProgress::default()) };
        (progress.fault, progress.current) = (None, None);
        progress.schedule = None;
        self.reconsider_skips();
        Progress::Job(progress)
    }

    /// Runs the steps, and then gives the job's output or runs its failure activity.
    pub(super) fn advance_job(&mut self) -> Poll<StepResult> {
        let root = StepPath::default();
        if let Some(fault) = self.job_progress().fault.clone() {
            return Ok(self.node(&StepPath::FAILURE.into()).result().map(|_| fault.into()));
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
            Err(fault) => self.fail_job(self.barred(&root).unwrap_or(fault)),
        }
    }

    /// Gives the fault back, unless the failure activity has to run first.
    fn fail_job(&mut self, fault: Arc<Fault>) -> Poll<StepResult> {
        if fault.failure.code == Code::Cancelled {
            return Err(fault);
        }
        let Some(activity) = self.job().job.failure_activity.clone() else { return Err(fault) };
        self.job_progress().fault = Some(fault.clone());
        self.start_hook(&StepPath::default(), StepPath::FAILURE, activity, fault);
        Ok(None)
    }

    /// Fails the job because its `output` could not be rendered.
    pub(crate) fn output_failed(&mut self, failure: &Failure) {
        let root = StepPath::default();
        self.enter(&root, Phase::Open);
        if let Err(fault) = self.fail_job(Arc::new(Fault { path: root.clone(), failure: failure.clone() })) {
            self.end(&root, fault.into());
        }
    }

    /// Makes the run's worktree if it has one, and then runs the top-level steps.
    fn run_steps(&mut self, root: &StepPath) -> Poll<()> {
        let frozen = self.job().clone();
        if frozen.isolation == Isolation::Worktree {
            match self.child(root, None, StepPath::WORKTREE, Role::Worktree)? {
                None => return Ok(None),
                Some(StepResult::Failed { fault, .. }) => return Err(fault),
                Some(_) => {}
            }
        }
        if self.program.is_graph {
            return self.run_graph(root, &frozen.job.steps);
        }
        while let Some(step) = frozen.job.steps.get(self.job_progress().cursor) {
            let Some(result) = self.next_in_line(root, None, &step.id)? else { return Ok(None) };
            self.note_output(result);
            self.job_progress().cursor += 1;
        }
        Ok(Some(()))
    }

    /// Keeps the output of a completed step, since the last one is the job's by default.
    pub(super) fn note_output(&mut self, result: StepResult) {
        if let StepResult::Completed(output) = result {
            self.job_progress().last_output = Some(output);
        }
    }

    pub(super) fn job_progress(&mut self) -> &mut JobProgress {
        match self.state.nodes.get_mut(&StepPath::default()).map(|root| &mut root.progress) {
            Some(Progress::Job(progress)) => progress,
            _ => unreachable!("the job is opened before it advances"),
        }
    }
}

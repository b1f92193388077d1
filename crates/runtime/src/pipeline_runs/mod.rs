//! Runs as the API creates, moves and finds them. Each goes on in a process of its own.

mod view;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rondo_machine::StepKind;
use rondo_spec::Object;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Budget;
use rondo_spec::loops::Scope;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

pub use self::view::{FrozenActivity, FrozenAgent, OfPipeline, PipelineRun, PipelineRunSummary};
use crate::access::Token;
use crate::library::{DefinitionKind, record_is_live};
use crate::request::{HarnessChoice, Page, Paging};
use crate::{Error, ErrorKind, Handle, Input, NewRun, Result, Resume, Run, RunFilter, RunStatus, Runtime, Workspace};

/// How long a reply waits for something that takes a run only a moment.
const MOMENT: Duration = Duration::from_secs(10);
const UNAVAILABLE: &str = "pipeline_run_unavailable";

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    /// An object, or text that stands for `{"prompt": TEXT}`.
    pub input: Value,
    pub commit_mode: Option<CommitMode>,
    /// The ids of the tasks that it works on.
    pub tasks: Vec<String>,
    pub crew: Option<String>,
    /// This and `model_id` win over the pipeline's own.
    pub harness: Option<HarnessChoice>,
    pub model_id: Option<String>,
    pub budget: Budget,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRequest {
    /// Take today's definitions for the steps that have not finished.
    pub reload: bool,
    /// New limits, counted from the start of the run.
    pub budget: Budget,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommitMode {
    Allow,
    Forbid,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    #[param(inline)]
    pub status: Option<RunStatus>,
    pub created_from: Option<Timestamp>,
}

impl RunRequest {
    pub(crate) fn into_new_run(self, source: String, token: &Token) -> Result<NewRun> {
        let mut values = match self.input {
            Value::Null => Object::new(),
            Value::Object(values) => values,
            Value::String(prompt) => Object::from_iter([("prompt".into(), prompt.into())]),
            _ => return Err(Error::field("input", "it must be an object or text")),
        };
        if self.commit_mode == Some(CommitMode::Forbid) {
            values.insert("commit_mode".into(), "forbid".into());
        }
        Ok(NewRun {
            source,
            input: Input { values, text: Vec::new() },
            tasks: self.tasks,
            crew: self.crew,
            scope: Scope { harness: self.harness.map(|choice| choice.0), model_id: self.model_id },
            budget: self.budget,
            created_by: token.user.clone(),
            ..NewRun::default()
        })
    }
}

/// Gives `code` to an error that says that a run cannot be had as things stand.
pub(crate) fn unavailable(code: &'static str) -> impl Fn(Error) -> Error {
    move |error| {
        if matches!(error.kind, ErrorKind::Refused | ErrorKind::Definition(_)) { error.coded(code) } else { error }
    }
}

impl Runtime {
    /// Freezes a run, and leaves it `prepared`.
    pub fn prepare_run(
        &self,
        workspace: &Workspace,
        token: &Token,
        pipeline: &str,
        request: RunRequest,
    ) -> Result<Run> {
        let prepare = || {
            let record = self.library(workspace, token)?.find(DefinitionKind::Job, pipeline)?.clone();
            record_is_live(&record)?;
            let new = NewRun { prepared: true, ..request.into_new_run(record.id, token)? };
            Ok(self.create_run(workspace, &new)?.handle.run)
        };
        prepare().map_err(unavailable(UNAVAILABLE))
    }

    /// If it begins by asking a person, this returns once it is waiting.
    pub fn start_run(&self, run: &Run) -> Result<Run> {
        // Unlike a resume, taking it up does not revive a run that was cancelled a moment ago.
        let Some(handle) = (run.status == RunStatus::Prepared).then(|| self.take_up(run)).transpose()?.flatten() else {
            let status = self.run(&run.id)?.status.name();
            let message = format!("run {} is {status}, and only a prepared run can be started", run.id);
            return Err(Error::refused(message).coded(UNAVAILABLE));
        };
        let asks = asks_first(&*self.store.frozen_job(run.key)?);
        self.send_off(handle, |_| Ok(!asks))
    }

    pub fn resume_run(&self, run: &Run, request: ResumeRequest) -> Result<Run> {
        if run.status == RunStatus::Completed {
            return Err(Error::refused(format!("run {} has already completed", run.id)).coded(UNAVAILABLE));
        }
        let options = Resume { reload: request.reload, budget: request.budget };
        self.send_off(self.resume(run, options).map_err(unavailable(UNAVAILABLE))?, |_| Ok(true))
    }

    /// Returns once the run has ended, unless its steps are slow to stop.
    pub fn cancel_run(&self, run: &Run) -> Result<Run> {
        self.send_off(self.cancel(run).map_err(unavailable(UNAVAILABLE))?, |_| Ok(false))
    }

    /// Detaches the run, and waits a moment until it `is_far_enough` or has come to rest.
    pub(crate) fn send_off(&self, handle: Handle, is_far_enough: impl Fn(&Run) -> Result<bool>) -> Result<Run> {
        let began = Instant::now();
        let mut run = if handle.run.status.needs_engine() { handle.detach()? } else { handle.run };
        while run.status.needs_engine() && began.elapsed() < MOMENT && !is_far_enough(&run)? {
            std::thread::sleep(Duration::from_millis(10));
            run = self.run(&run.id)?;
        }
        Ok(run)
    }

    /// `pipeline` is an id or a name. The id still leads to its runs when the definition is gone.
    pub fn pipeline_run(&self, workspace: &Workspace, token: &Token, pipeline: Option<&str>, id: &str) -> Result<Run> {
        let run = self.run_within(workspace, id)?;
        let owner = match pipeline {
            Some(key) if run.as_ref().is_none_or(|run| run.job_id != key) => {
                Some(self.pipeline_id(workspace, token, key)?)
            }
            _ => None,
        };
        run.filter(|run| owner.is_none_or(|id| run.job_id == id)).ok_or_else(|| Error::not_found("pipeline run", id))
    }

    pub(crate) fn run_within(&self, workspace: &Workspace, id: &str) -> Result<Option<Run>> {
        match self.run(id) {
            Err(Error { kind: ErrorKind::NotFound(_), .. }) => Ok(None),
            found => Ok(Some(found?).filter(|run| run.workspace == workspace.id)),
        }
    }

    fn pipeline_id(&self, workspace: &Workspace, token: &Token, key: &str) -> Result<String> {
        let filter =
            RunFilter { workspace: Some(workspace.id.clone()), job_id: Some(key.into()), ..RunFilter::default() };
        // Loading the catalog takes longer than all the rest of a request.
        if self.store.count_runs(&filter)? > 0 {
            return Ok(key.into());
        }
        Ok(self.library(workspace, token)?.find(DefinitionKind::Job, key)?.id.clone())
    }

    /// Newest first: those of one pipeline, or of the whole workspace.
    pub fn pipeline_runs(
        &self,
        (workspace, token): (&Workspace, &Token),
        pipeline: Option<&str>,
        query: RunQuery,
        paging: Paging,
    ) -> Result<Page<PipelineRunSummary>> {
        let filter = RunFilter {
            workspace: Some(workspace.id.clone()),
            job_id: pipeline.map(|key| self.pipeline_id(workspace, token, key)).transpose()?,
            statuses: Vec::from_iter(query.status),
            created_from: query.created_from.map(Timestamp::as_millisecond),
            offset: paging.offset,
            limit: Some(paging.limit),
            ..RunFilter::default()
        };
        let page = Page { items: self.runs(&filter)?, total: self.count_runs(&filter)?.into() };
        page.map(|run| Ok(PipelineRunSummary { pipeline: self.of_pipeline(&run)?, run: (&run).into() }))
    }
}

impl CommitMode {
    pub(crate) fn of(run: &Run) -> Self {
        if run.setup.forbid_commits { Self::Forbid } else { Self::Allow }
    }
}

pub(crate) fn asks_first(job: &FrozenJob) -> bool {
    let first = job.job.steps.iter().find(|step| step.depends_on.is_empty());
    first.is_some_and(|step| step.when.is_none() && StepKind::of_step(job, step).is_human())
}

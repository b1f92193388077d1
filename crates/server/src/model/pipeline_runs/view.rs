//! A run as the API shows it.

use jiff::Timestamp;
use rondo_runtime::runs::{self, RunSummary, RunView, WaitView, feed};
use rondo_runtime::{Caller, Result, Run, timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::activity_runs::{self, ActivityRun};
use crate::model::frozen::FrozenActivity;
use crate::model::runs::CommitMode;

/// What a run shows here beside what it shows on the command line.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct OfPipeline {
    /// That of the activity, when one runs alone.
    pub pipeline_id: String,
    pub commit_mode: CommitMode,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct PipelineRunSummary {
    #[serde(flatten)]
    pub run: RunSummary,
    #[serde(flatten)]
    pub pipeline: OfPipeline,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct PipelineRun {
    #[serde(flatten)]
    pub run: RunView,
    #[serde(flatten)]
    pub pipeline: OfPipeline,
    /// One that waits for a person, or else one that is running.
    pub current_activity_run: Option<ActivityRun>,
    /// The harness and models of each loop activity, as settled when the run was created.
    pub frozen: Vec<FrozenActivity>,
}

impl PipelineRun {
    pub fn of(caller: &Caller, run: &Run) -> Result<Self> {
        let view = runs::view(caller, run)?;
        let open = view.steps.iter().filter(|step| step.activity_run_id.is_some() && !step.status.has_ended());
        let current =
            open.min_by_key(|step| !step.kind.is_human() && !matches!(step.waiting, Some(WaitView::Person { .. })));
        let current = current.and_then(|step| step.activity_run_id.as_deref());
        let job = runs::frozen_job(caller, run)?;
        Ok(Self {
            pipeline: OfPipeline::of(caller, run)?,
            current_activity_run: current.map(|id| activity_runs::get_in(caller, run, id)).transpose()?,
            frozen: job.casts.iter().map(|(id, cast)| FrozenActivity::new(id, cast)).collect(),
            run: view,
        })
    }
}

impl PipelineRunSummary {
    pub(super) fn of(caller: &Caller, run: &Run) -> Result<Self> {
        Ok(Self { pipeline: OfPipeline::of(caller, run)?, run: run.into() })
    }
}

impl OfPipeline {
    fn of(caller: &Caller, run: &Run) -> Result<Self> {
        Ok(Self {
            pipeline_id: run.job_id.clone(),
            commit_mode: CommitMode::of(run),
            updated_at: timestamp(feed::updated_at(caller, run)?),
        })
    }
}

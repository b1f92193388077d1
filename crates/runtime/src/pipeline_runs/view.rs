//! A run as the API shows it.

use jiff::Timestamp;
use rondo_spec::frozen::{Cast, Player};
use rondo_spec::loops::{Harness, Roles};
use serde::Serialize;
use utoipa::ToSchema;

use super::CommitMode;
use crate::activity_runs::ActivityRun;
use crate::request::HarnessChoice;
use crate::{Result, Run, RunSummary, RunView, Runtime, timestamp};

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

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct FrozenActivity {
    pub activity_id: String,
    pub harness: HarnessChoice,
    /// What a CLI harness is asked for in the writer's turn. Null under `louie`.
    pub requested_model: Option<String>,
    pub agents: Vec<FrozenAgent>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct FrozenAgent {
    pub id: String,
    pub role: &'static str,
    pub persona: String,
    pub model_id: String,
}

impl FrozenActivity {
    pub(crate) fn new(activity_id: &str, cast: &Cast) -> Self {
        let writer = if matches!(cast.roles, Roles::Roundtable { .. }) { "aggregator" } else { "generator" };
        let seated = |role| {
            move |player: &Player| FrozenAgent {
                id: player.id.clone(),
                role,
                persona: player.persona.clone(),
                model_id: player.requested_model.clone(),
            }
        };
        let agents =
            cast.roles.proposers().iter().map(seated("generator")).chain([seated(writer)(cast.roles.writer())]);
        Self {
            activity_id: activity_id.into(),
            harness: HarnessChoice(cast.harness),
            requested_model: (cast.harness != Harness::Louie).then(|| cast.roles.writer().requested_model.clone()),
            agents: agents.chain(cast.roles.reviewers().iter().map(seated("reviewer"))).collect(),
        }
    }
}

impl Runtime {
    pub fn pipeline_view(&self, run: &Run) -> Result<PipelineRun> {
        let view = self.view(run)?;
        let open = view.steps.iter().filter(|step| step.activity_run_id.is_some() && !step.status.has_ended());
        let current = open.min_by_key(|step| !step.kind.is_human());
        let current = current.and_then(|step| step.activity_run_id.as_deref());
        let job = self.store.frozen_job(run.key)?;
        Ok(PipelineRun {
            pipeline: self.of_pipeline(run)?,
            current_activity_run: current.map(|id| self.activity_run_in(run, id)).transpose()?,
            frozen: job.casts.iter().map(|(id, cast)| FrozenActivity::new(id, cast)).collect(),
            run: view,
        })
    }

    pub(super) fn of_pipeline(&self, run: &Run) -> Result<OfPipeline> {
        Ok(OfPipeline {
            pipeline_id: run.job_id.clone(),
            commit_mode: CommitMode::of(run),
            updated_at: timestamp(self.store.last_event_at(run.key)?.unwrap_or(run.created_at)),
        })
    }
}

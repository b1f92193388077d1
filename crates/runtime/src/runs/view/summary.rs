//! A run in a list, and the error and usage that runs and steps both show.

use jiff::Timestamp;
use rondo_machine::{Code, Fault, StepPath, StepResult, Usage};
use serde::Serialize;

use crate::{Run, RunStatus, timestamp};

/// A run in a list.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct RunSummary {
    pub id: String,
    pub job: String,
    pub status: RunStatus,
    pub workspace_id: String,
    pub parent: Option<String>,
    pub error: Option<ErrorView>,
    pub usage: UsageView,
    pub branch: Option<String>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// For how much of the time since its start nothing was at work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct ErrorView {
    pub code: Code,
    pub message: String,
    /// Where it began; empty for the job itself.
    pub step: StepPath,
    pub hint: Option<String>,
    pub stderr: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
pub struct UsageView {
    pub input_tokens: u64,
    /// The part of the input that came from the provider's cache. It does not count towards `max_tokens`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    pub output_tokens: u64,
    /// Null when the cost of any call is unknown.
    pub cost_usd: Option<f64>,
    /// The part of the cost that is known, when not all of it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_cost_usd: Option<f64>,
    /// True when cached input was priced as other input, for lack of `price.cached_input`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_is_upper_bound: Option<bool>,
    /// How many calls reported no tokens, which the counts therefore lack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncounted_calls: Option<u32>,
}

impl From<&Run> for RunSummary {
    fn from(run: &Run) -> Self {
        Self {
            id: run.id.clone(),
            job: run.job.clone(),
            status: run.status,
            workspace_id: run.workspace.clone(),
            parent: run.parent.clone(),
            error: run.result.as_ref().and_then(StepResult::fault).map(|fault| fault.as_ref().into()),
            usage: run.usage.into(),
            branch: run.setup.shown_worktree().map(|worktree| worktree.branch.clone()),
            created_by: run.setup.created_by.clone(),
            created_at: timestamp(run.created_at),
            started_at: run.started_at.map(timestamp),
            finished_at: run.finished_at.map(timestamp),
            idle_ms: Some(idle_since_start(run)).filter(|ms| *ms > 0),
        }
    }
}

/// A fork's machine is idle from the fork on, and so also for the time in the queue before the run starts.
fn idle_since_start(run: &Run) -> u64 {
    let has_kept_steps = run.setup.fork.as_ref().is_some_and(|fork| fork.step.is_some());
    let queued = run.started_at.filter(|_| has_kept_steps).map_or(0, |at| at - run.created_at);
    run.setup.idle_ms.saturating_add_signed(-queued)
}

impl From<&Fault> for ErrorView {
    fn from(Fault { path, failure }: &Fault) -> Self {
        let (message, hint, stderr) = (failure.message.clone(), failure.hint.clone(), failure.stderr.clone());
        Self { code: failure.code, message, step: path.clone(), hint, stderr }
    }
}

impl From<Usage> for UsageView {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cached_input_tokens: Some(usage.cached_input_tokens).filter(|tokens| *tokens > 0),
            cost_is_upper_bound: Some(true).filter(|_| usage.overpriced_calls > 0),
            uncounted_calls: Some(usage.uncounted_calls).filter(|calls| *calls > 0),
            cost_usd: usage.cost_usd(),
            known_cost_usd: Some(usage.known_cost_usd).filter(|known| usage.unpriced_calls > 0 && *known > 0.0),
        }
    }
}

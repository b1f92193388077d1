//! An activity run as the API shows it.

use jiff::Timestamp;
use rondo_machine::{PartKind, StepKind, StepPath, StepRecord, StepStatus};
use rondo_runtime::runs::{self, ErrorView, StepFilter, UsageView, activity_run_id, answers};
use rondo_runtime::{Caller, Result, Run, timestamp};
use rondo_spec::loops::Harness;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{SUBMIT_DECISION, decision};
use crate::model::frozen::{FrozenActivity, FrozenAgent};
use crate::model::request::HarnessChoice;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ActivityRun {
    pub id: String,
    pub activity_id: String,
    /// The run that it is a step of. An activity that runs alone has such a run too.
    pub pipeline_run_id: String,
    pub pipeline_id: String,
    pub step: StepPath,
    pub status: StepStatus,
    /// `human`, `agent`, `action`, or the kind of a loop's harness.
    pub executor: &'static str,
    pub state: State,
    /// `submit_human_decision` or `none`: Rondo carries out every other checkpoint itself.
    pub next_action: &'static str,
    /// The round of a loop, from 1.
    pub iteration: u32,
    /// How many continuation tokens it has used up.
    pub token_revision: u32,
    /// Set while it waits for a decision.
    pub continuation_token: Option<String>,
    /// What a person is asked: `description`, `request`, `quiz`, `left_out`, `asked` if an agent asks and, outside lists,
    /// `diff`.
    #[schema(value_type = Option<Object>)]
    pub payload: Option<Value>,
    pub harness: Option<HarnessChoice>,
    /// The model that a CLI is asked for.
    pub requested_model: Option<String>,
    pub agents: Vec<FrozenAgent>,
    pub input: Value,
    pub output: Value,
    pub error: Option<ErrorView>,
    pub usage: UsageView,
    pub created_at: Timestamp,
    pub created_by: String,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ActivityRunState)]
pub enum State {
    AwaitingSnapshot,
    AwaitingGeneration,
    AwaitingHarness,
    AwaitingApply,
    AwaitingReviewInput,
    AwaitingCommit,
    AwaitingHumanDecision,
    Running,
    Completed,
    Failed,
}

/// Whether the payload of an approval has its diff, which is too large for a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    WithDiff,
    WithoutDiff,
}

impl ActivityRun {
    pub(super) fn of(caller: &Caller, run: &Run, mut record: StepRecord, detail: Detail) -> Result<Self> {
        let question = answers::open_question(caller, run, &mut record)?;
        let activity_id = record.activity_id.clone().unwrap_or_default();
        let frozen = match record.kind {
            StepKind::LoopActivity => runs::frozen_job(caller, run)?.casts.get(&activity_id).cloned(),
            _ => None,
        };
        let frozen = frozen.map(|cast| FrozenActivity::new(&activity_id, &cast));
        let harness = frozen.as_ref().map(|frozen| frozen.harness);
        let is_human = record.kind.is_human();
        // A delivery asks when the files have changed since an approval, and an agent with `orbit.ask`.
        let may_ask = is_human || matches!(record.kind, StepKind::Action | StepKind::Agent);
        let crew_model = record.launches.last().and_then(|launch| launch.facts.as_ref()?.model.clone());
        let launched = record.launches.last().map(|launch| launch.finished_at.unwrap_or(launch.started_at));

        Ok(Self {
            id: activity_run_id(run, &record).unwrap_or_default(),
            activity_id,
            pipeline_run_id: run.id.clone(),
            pipeline_id: run.job_id.clone(),
            status: run.status.of_step(record.status),
            executor: match harness {
                Some(HarnessChoice(harness)) => harness.name(),
                None if is_human => "human",
                None if record.kind == StepKind::Agent => "agent",
                None => "action",
            },
            state: match (record.status, harness) {
                (StepStatus::Completed, _) => State::Completed,
                (status, _) if status.has_ended() => State::Failed,
                _ if question.is_some() => State::AwaitingHumanDecision,
                (_, Some(HarnessChoice(harness))) => loop_state(caller, run, &record.path, harness)?,
                _ if is_human => State::AwaitingSnapshot,
                _ => State::Running,
            },
            next_action: if question.is_some() { SUBMIT_DECISION } else { "none" },
            iteration: record.tally.map_or(1, |tally| tally.done.max(1)),
            token_revision: if may_ask { answers::questions_closed(caller, run, &record.path)? } else { 0 },
            continuation_token: question.map(|number| decision::token_for(run, &record, number)),
            payload: match question {
                Some(number) => payload(caller, run, number, detail)?,
                None => None,
            },
            harness,
            requested_model: frozen.as_ref().map_or(crew_model, |frozen| frozen.requested_model.clone()),
            agents: frozen.map(|frozen| frozen.agents).unwrap_or_default(),
            input: runs::load(caller, run, record.input.as_ref())?,
            output: runs::load(caller, run, record.output.as_ref())?,
            error: record.error.as_deref().map(ErrorView::from),
            usage: record.usage.into(),
            created_at: timestamp(record.started_at),
            created_by: run.setup.created_by.clone(),
            updated_at: timestamp(record.finished_at.or(launched).unwrap_or(record.started_at)),
            step: record.path,
        })
    }
}

/// What the question with this number asks, if it is still open.
fn payload(caller: &Caller, run: &Run, number: u64, detail: Detail) -> Result<Option<Value>> {
    let Some(question) = runs::questions(caller, run)?.into_iter().find(|it| it.number == number) else {
        return Ok(None);
    };
    let mut payload =
        json!({ "description": question.description, "request": question.request, "quiz": question.quiz });
    payload["left_out"] = json!(question.left_out());
    if let Some(asked) = &question.asked {
        payload["asked"] = json!(asked);
    }
    if detail == Detail::WithDiff {
        payload["diff"] = runs::question_diff(caller, run, &question)?.into();
    }
    Ok(Some(payload))
}

/// Where a loop activity stands, by the part of it that is running.
fn loop_state(caller: &Caller, run: &Run, path: &StepPath, harness: Harness) -> Result<State> {
    let running = runs::steps(caller, run, &StepFilter::with_status(StepStatus::InProgress))?;
    let part = running.iter().rev().filter(|record| record.path.is_within(path)).find_map(|record| record.part);
    Ok(match part {
        None => State::Running,
        Some(PartKind::Begin) => State::AwaitingSnapshot,
        Some(PartKind::Apply | PartKind::Check) => State::AwaitingApply,
        Some(PartKind::Commit | PartKind::Keep) => State::AwaitingCommit,
        Some(_) if harness != Harness::Louie => State::AwaitingHarness,
        Some(PartKind::Review) => State::AwaitingReviewInput,
        Some(PartKind::Propose | PartKind::Plan) => State::AwaitingGeneration,
    })
}

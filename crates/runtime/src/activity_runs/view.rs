//! An activity run as the API shows it.

use jiff::Timestamp;
use rondo_machine::{Ending, Event, Fault, StepKind, StepPath, StepRecord, StepStatus, Wait};
use rondo_spec::loops::Harness;
use rondo_store::StepFilter;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{SUBMIT_DECISION, decision, id_of};
use crate::pipeline_runs::{FrozenActivity, FrozenAgent};
use crate::request::HarnessChoice;
use crate::{ErrorView, Result, Run, Runtime, UsageView, now, timestamp};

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
    /// What a person is asked: `description`, `request`, `quiz` and, outside lists, `diff`.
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

impl Runtime {
    pub(super) fn show_activity_run(&self, run: &Run, mut record: StepRecord, with_diff: bool) -> Result<ActivityRun> {
        let question = self.open_question(run, &mut record)?;
        let activity_id = record.activity_id.clone().unwrap_or_default();
        let frozen = match record.kind {
            StepKind::LoopActivity => self.store.frozen_job(run.key)?.casts.get(&activity_id).cloned(),
            _ => None,
        };
        let frozen = frozen.map(|cast| FrozenActivity::new(&activity_id, &cast));
        let harness = frozen.as_ref().map(|frozen| frozen.harness);
        let is_human = record.kind.is_human();
        let crew_model = record.launches.last().and_then(|launch| launch.facts.as_ref()?.model.clone());
        let launched = record.launches.last().map(|launch| launch.finished_at.unwrap_or(launch.started_at));

        Ok(ActivityRun {
            id: id_of(run, &record).unwrap_or_default(),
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
                (_, Some(HarnessChoice(harness))) => self.checkpoint(run, &record.path, harness)?,
                _ if is_human => State::AwaitingSnapshot,
                _ => State::Running,
            },
            next_action: if question.is_some() { SUBMIT_DECISION } else { "none" },
            iteration: record.tally.map_or(1, |tally| tally.done.max(1)),
            token_revision: if is_human { self.store.questions_closed(run.key, record.path.as_str())? } else { 0 },
            continuation_token: question.map(|number| decision::token_for(run, &record, number)),
            payload: question.map(|number| self.asked(run, number, with_diff)).transpose()?.flatten(),
            harness,
            requested_model: frozen.as_ref().map_or(crew_model, |frozen| frozen.requested_model.clone()),
            agents: frozen.map(|frozen| frozen.agents).unwrap_or_default(),
            input: self.load(record.input.as_ref())?,
            output: self.load(record.output.as_ref())?,
            error: record.error.as_deref().map(ErrorView::from),
            usage: record.usage.into(),
            created_at: timestamp(record.started_at),
            created_by: run.setup.created_by.clone(),
            updated_at: timestamp(record.finished_at.or(launched).unwrap_or(record.started_at)),
            step: record.path,
        })
    }

    /// The question that the step waits on. An answer that the engine has yet to take is put into `record` instead.
    pub(super) fn open_question(&self, run: &Run, record: &mut StepRecord) -> Result<Option<u64>> {
        let Some(Wait::Person { question, .. }) = record.wait else { return Ok(None) };
        (record.status, record.output, record.error) = match self.store.answer_to(run.key, question)? {
            None => return Ok(Some(question)),
            Some(Event::Decided { ending: Ending::Done(output), .. }) => (StepStatus::Completed, Some(output), None),
            Some(Event::Decided { ending: Ending::Failed { error, output }, .. }) => {
                (StepStatus::Failed, output, Some(Fault { path: record.path.clone(), failure: error }.into()))
            }
            Some(_) => (StepStatus::InProgress, None, None),
        };
        record.finished_at = record.status.has_ended().then(now);
        Ok(None)
    }

    fn asked(&self, run: &Run, number: u64, with_diff: bool) -> Result<Option<Value>> {
        let Some(question) = self.questions(run)?.into_iter().find(|it| it.number == number) else { return Ok(None) };
        let mut payload =
            json!({ "description": question.description, "request": question.request, "quiz": question.quiz });
        if with_diff {
            payload["diff"] = self.question_diff(&question)?.into();
        }
        Ok(Some(payload))
    }

    /// Where a loop activity stands, by the part of it that is running.
    fn checkpoint(&self, run: &Run, path: &StepPath, harness: Harness) -> Result<State> {
        let running = self.store.steps(run.key, &StepFilter::with_status(StepStatus::InProgress))?;
        let part = running.iter().rfind(|part| part.kind == StepKind::Turn && part.path.is_within(path));
        Ok(match part.and_then(|part| part.path.name().split('-').next()) {
            None => State::Running,
            Some("begin") => State::AwaitingSnapshot,
            Some("apply") => State::AwaitingApply,
            Some("commit" | "keep") => State::AwaitingCommit,
            Some(_) if harness != Harness::Louie => State::AwaitingHarness,
            Some("review") => State::AwaitingReviewInput,
            Some(_) => State::AwaitingGeneration,
        })
    }
}

//! Each execution of an activity, as a resource. It is a view of a step of some run.

mod decision;

use jiff::Timestamp;
use rondo_machine::{Ending, Event, Fault, StepKind, StepPath, StepRecord, StepStatus, Usage, Wait};
use rondo_spec::loops::Harness;
use rondo_store::StepFilter;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

pub use self::decision::Continue;
use crate::access::Token;
use crate::library::DefinitionKind;
use crate::pipeline_runs::{FrozenActivity, FrozenAgent, RunRequest, asks_first, unavailable};
use crate::request::{HarnessChoice, Page, Paging};
use crate::{Error, ErrorKind, ErrorView, Result, Run, Runtime, UsageView, Workspace, now, timestamp};

const SUBMIT_DECISION: &str = "submit_human_decision";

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

/// That of the run itself when the activity runs alone, so that it is known before the step begins.
pub(crate) fn id_of(run: &Run, record: &StepRecord) -> Option<String> {
    let activity = record.activity_id.as_ref().filter(|_| record.attempts > 0)?;
    Some(if *activity == run.job_id { run.id.clone() } else { format!("{}-{}", run.id, record.serial) })
}

impl Runtime {
    /// Starts an activity alone. A human one is waiting when this returns.
    pub fn run_activity(
        &self,
        workspace: &Workspace,
        token: &Token,
        key: &str,
        request: RunRequest,
    ) -> Result<ActivityRun> {
        let create = || {
            let source = format!("activity:{}", self.activity_id(workspace, token, key)?);
            self.create_run(workspace, &request.into_new_run(source, token)?)
        };
        let created = create().map_err(unavailable("activity_run_unavailable")).map_err(coded)?;
        let asks = asks_first(&*self.store.frozen_job(created.handle.run.key)?);
        let run = self.send_off(created.handle, |run| {
            let begun = self.store.steps(run.key, &StepFilter::default())?;
            Ok(!asks && begun.iter().any(|record| id_of(run, record).is_some()))
        })?;
        self.activity_run_in(&run, &run.id)
    }

    /// Newest first. `key` is a name or an id, also of an activity that is deleted or written inside a job.
    pub fn activity_runs(
        &self,
        workspace: &Workspace,
        token: &Token,
        key: &str,
        paging: Paging,
    ) -> Result<Page<ActivityRun>> {
        let find = |id: &str| self.store.activity_runs(&workspace.id, id, paging.offset, paging.limit);
        let (id, (found, total)) = match find(key)? {
            (_, 0) => self.activity_id(workspace, token, key).and_then(|id| Ok((id.clone(), find(&id)?)))?,
            found => (key.to_owned(), found),
        };
        let mut items = Vec::new();
        for (run, serial) in found {
            let run = if run.status.needs_engine() { self.run(&run.id)? } else { run };
            let record = self.store.step(run.key, serial)?;
            // A reload may have given the step to another activity, or skipped it.
            let record = record.filter(|record| record.activity_id.as_ref() == Some(&id) && record.attempts > 0);
            items.extend(record.map(|record| self.show_activity_run(&run, record, false)).transpose()?);
        }
        Ok(Page { items, total })
    }

    pub fn activity_run(&self, workspace: &Workspace, token: &Token, key: &str, id: &str) -> Result<ActivityRun> {
        let (run, record) = self.find_activity_run(workspace, token, key, id)?;
        self.show_activity_run(&run, record, true)
    }

    pub(crate) fn activity_run_in(&self, run: &Run, id: &str) -> Result<ActivityRun> {
        self.show_activity_run(run, self.step_record(run, id)?, true)
    }

    fn activity_id(&self, workspace: &Workspace, token: &Token, key: &str) -> Result<String> {
        Ok(self.library(workspace, token)?.find(DefinitionKind::Activity, key)?.id.clone())
    }

    fn find_activity_run(
        &self,
        workspace: &Workspace,
        token: &Token,
        key: &str,
        id: &str,
    ) -> Result<(Run, StepRecord)> {
        let run = self.run_within(workspace, id.split('-').next().unwrap_or(id))?.ok_or_else(|| unknown(id))?;
        let record = self.step_record(&run, id)?;
        let owner = record.activity_id.as_deref().ok_or_else(|| unknown(id))?;
        if owner != key && owner != self.activity_id(workspace, token, key)? {
            return Err(unknown(id));
        }
        Ok((run, record))
    }

    fn step_record(&self, run: &Run, id: &str) -> Result<StepRecord> {
        let serial = id.split_once('-').map(|(_, serial)| serial.parse().map_err(|_| unknown(id))).transpose()?;
        let records = self.store.steps(run.key, &StepFilter { serial, ..StepFilter::default() })?;
        let is_meant = |record: &StepRecord| id_of(run, record).is_some_and(|own| serial.is_some() || own == id);
        match records.into_iter().find(is_meant) {
            None if serial.is_none() => self.step_not_begun(run)?.ok_or_else(|| unknown(id)),
            found => found.ok_or_else(|| unknown(id)),
        }
    }

    /// Stands for the step of an activity that runs alone, while its worktree is made or if that failed.
    fn step_not_begun(&self, run: &Run) -> Result<Option<StepRecord>> {
        let job = self.store.frozen_job(run.key)?;
        let alone = job.activities.values().find(|activity| activity.id == run.job_id);
        Ok(alone.zip(job.job.steps.first()).map(|(activity, step)| StepRecord {
            serial: 0,
            path: step.id.as_str().into(),
            kind: StepKind::of_activity(activity),
            activity_id: Some(activity.id.clone()),
            status: run.result.as_ref().map_or(StepStatus::InProgress, |result| result.status()),
            attempts: 1,
            input: run.setup.input.clone(),
            output: None,
            error: run.result.as_ref().and_then(|result| result.fault()).cloned(),
            usage: Usage::default(),
            started_at: run.created_at,
            finished_at: run.finished_at,
            launches: Vec::new(),
            wait: None,
            tally: None,
        }))
    }

    fn show_activity_run(&self, run: &Run, mut record: StepRecord, with_diff: bool) -> Result<ActivityRun> {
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
    fn open_question(&self, run: &Run, record: &mut StepRecord) -> Result<Option<u64>> {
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

fn unknown(id: &str) -> Error {
    Error::not_found("activity run", id)
}

fn coded(error: Error) -> Error {
    if error.kind == ErrorKind::Invalid { error.coded("activity_run_validation_error") } else { error }
}

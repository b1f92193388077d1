//! A step, as every surface shows it.

use jiff::Timestamp;
use rondo_machine::{Evidence, MessageRecord, StepKind, StepPath, StepRecord, StepStatus, Tally, Usage};
use rondo_sandbox::logs;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Step;
use serde::Serialize;
use serde_json::Value;

use super::{ErrorView, LaunchView, OUTLINE_BYTES, UsageView, WaitView};
use crate::access::Role;
use crate::runs::steer::MessageView;
use crate::{Caller, Result, Run, RunStatus, timestamp};

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct StepView {
    pub id: String,
    pub path: StepPath,
    pub kind: StepKind,
    pub activity_id: Option<String>,
    /// Set once its activity has begun.
    pub activity_run_id: Option<String>,
    pub status: StepStatus,
    /// True in a fork for a step that another run did, and paid for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<bool>,
    pub attempts: u32,
    pub input: Value,
    pub output: Value,
    pub error: Option<ErrorView>,
    pub usage: UsageView,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// For how much of its time nothing in the run was at work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<WaitView>,
    /// What a running action last said that it is doing, such as its place in the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Tally>,
    /// Set if it ran a check. One that did not pass reads as `failed`, and its job goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckView>,
    /// Set if it is an agent's verdict on the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<ReviewView>,
    pub launches: Vec<LaunchView>,
    /// What people have told its agent, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<MessageView>,
    /// The parts of a loop activity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub turns: Vec<StepView>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct CheckView {
    pub command: String,
    pub passed: bool,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct ReviewView {
    pub approved: bool,
    /// The first things that must still change, each shortened.
    pub findings: Vec<String>,
}

/// One step, without the turns inside it.
pub fn step_view(caller: &Caller, run: &Run, record: StepRecord) -> Result<StepView> {
    caller.check(Role::Viewer, &run.workspace)?;
    let message = |known: &MessageRecord| MessageView::of(&record.path, known.clone(), record.status.has_ended());
    Ok(StepView {
        messages: record.messages.iter().map(message).collect(),
        doing: doing(caller, run, &record),
        kept: run.setup.fork.as_ref().map(|fork| fork.keeps(&record)).filter(|is_kept| *is_kept),
        id: record.path.name().into(),
        check: CheckView::of(&record),
        review: ReviewView::of(&record),
        kind: record.kind,
        activity_run_id: activity_run_id(run, &record),
        activity_id: record.activity_id,
        status: run.status.of_step(record.status),
        attempts: record.attempts,
        input: caller.runtime.load(record.input.as_ref())?,
        output: caller.runtime.load(record.output.as_ref())?,
        error: record.error.as_deref().map(ErrorView::from),
        usage: record.usage.into(),
        started_at: Some(timestamp(record.started_at)),
        finished_at: record.finished_at.map(timestamp),
        idle_ms: Some(record.idle_ms).filter(|ms| *ms > 0),
        waiting: record.wait.map(WaitView::from),
        progress: record.tally,
        launches: record.launches.into_iter().map(LaunchView::from).collect(),
        turns: Vec::new(),
        path: record.path,
    })
}

/// The last line in the transcript of an action that is under way.
fn doing(caller: &Caller, run: &Run, record: &StepRecord) -> Option<String> {
    let is_running = record.kind == StepKind::Action && run.status == RunStatus::InProgress;
    let launch = record.launches.last().filter(|launch| is_running && launch.finished_at.is_none())?;
    let transcript = caller.runtime.home.launch_dir(&run.id, launch.id).join(logs::TRANSCRIPT);
    logs::tail(&transcript, OUTLINE_BYTES).ok()?.text.lines().last().map(String::from)
}

/// The id by which the API knows a step whose activity has begun. An activity that runs alone has the id of its run,
/// so that the id is known before the step begins.
pub fn activity_run_id(run: &Run, record: &StepRecord) -> Option<String> {
    let activity = record.activity_id.as_ref()?;
    if record.attempts == 0 {
        return None;
    }
    Some(if *activity == run.job_id { run.id.clone() } else { format!("{}-{}", run.id, record.serial) })
}

impl StepView {
    pub(super) fn pending(job: &FrozenJob, step: &Step) -> Self {
        let activity = job.called_by(step);
        Self {
            id: step.id.clone(),
            path: step.id.as_str().into(),
            kind: StepKind::of_step(job, step),
            activity_id: activity.map(|activity| activity.id.clone()),
            activity_run_id: None,
            status: StepStatus::Pending,
            kept: None,
            attempts: 0,
            input: Value::Null,
            output: Value::Null,
            error: None,
            usage: Usage::default().into(),
            started_at: None,
            finished_at: None,
            idle_ms: None,
            waiting: None,
            doing: None,
            progress: None,
            check: None,
            review: None,
            launches: Vec::new(),
            messages: Vec::new(),
            turns: Vec::new(),
        }
    }
}

impl CheckView {
    /// The check that the step ran last.
    pub fn of(record: &StepRecord) -> Option<Self> {
        let check = Evidence::last_check(record.evidence())?;
        Some(Self { command: check.command.clone(), passed: check.failure.is_none() })
    }
}

impl ReviewView {
    /// The step's verdict.
    pub fn of(record: &StepRecord) -> Option<Self> {
        let review = Evidence::review(record.evidence())?;
        Some(Self { approved: review.approved, findings: review.findings.clone() })
    }
}

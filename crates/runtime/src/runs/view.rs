//! Runs as every surface shows them. The JSON of these types is a public contract.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use jiff::Timestamp;
use rondo_machine::{
    AgentQuestion, CheckoutTracking, CheckpointRef, Code, Evidence, Facts, Fault, LaunchRecord, LeftOut, MessageRecord,
    PartKind, Payload, Reason, StepKind, StepPath, StepRecord, StepResult, StepStatus, Tally, Usage, Wait,
};
use rondo_sandbox::logs;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Step;
use rondo_store::{AuditEntry, StepFilter};
use serde::Serialize;
use serde_json::Value;

use super::hosts::{self, RefusedHost};
use super::steer::MessageView;
use crate::access::Role;
use crate::pull_requests::{self, PullRequestView};
use crate::{Caller, Result, Run, RunFilter, RunStatus, engine, timestamp};

const OUTLINE_BYTES: u64 = 256;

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
pub struct RunView {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub input: Value,
    pub output: Value,
    pub tasks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<super::ForkView>,
    /// The limit that it went beyond, in words, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_budget: Option<String>,
    /// The first of `worktrees`.
    #[schema(value_type = Option<String>)]
    pub worktree: Option<PathBuf>,
    /// The branch that its own started from.
    pub base_branch: Option<String>,
    /// Its own worktree, and then those that its steps made.
    pub worktrees: Vec<WorktreeView>,
    /// What its steps wrote outside those that cannot be committed: in the checkout, or as isolated steps.
    pub left_out: Vec<LeftOut>,
    /// Each step comes before those inside it. Top-level steps that have not started come last.
    pub steps: Vec<StepView>,
    /// Runs that it started, oldest first.
    pub children: Vec<RunSummary>,
    /// The runs that keep it from its turn under `max_active_runs`, while it is queued.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queued_behind: Vec<String>,
    /// What the sandbox refused it and the runs below it, and has not been allowed since.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<RefusedHost>,
    /// Those that it has opened or followed, as they were last seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pull_requests: Vec<PullRequestView>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct WorktreeView {
    pub branch: String,
    /// Null on workers.
    #[schema(value_type = Option<String>)]
    pub path: Option<PathBuf>,
    /// The branch that it started from.
    pub base_branch: Option<String>,
    /// What steps wrote there that cannot be committed.
    pub left_out: Vec<LeftOut>,
}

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

/// One process or call of a step. An attempt has several when it was repaired or continued.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct LaunchView {
    pub id: u64,
    pub attempt: u32,
    /// Why it continued an earlier one: `repair`, `more_context`, `quota`, `budget`, `cut_off`, `left_out`, `approved`,
    /// `woken`, `follow_up`, `steered`, `answered` or `attached`.
    pub continued: Option<&'static str>,
    /// What a repair was asked to mend.
    pub repair: Option<String>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub usage: UsageView,
    pub error: Option<String>,
    /// The files as it left them or, if it only read, as it found them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointRef>,
    /// The worker that took it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = Facts)]
    pub facts: Option<Facts>,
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

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum WaitView {
    /// A decision that names `question` is refused once another is asked.
    Person {
        until: Option<Timestamp>,
        question: u64,
        /// The hosts to allow or refuse, if that is the question.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        hosts: Vec<String>,
        /// What the step's agent asks, if the question is its own.
        #[serde(skip_serializing_if = "Option::is_none")]
        asked: Option<AgentQuestion>,
    },
    /// That this person leaves its agent's conversation.
    Attached {
        by: String,
    },
    Budget {
        reason: String,
    },
    Quota {
        until: Timestamp,
        /// The provider's own words.
        #[serde(skip_serializing_if = "Option::is_none")]
        said: Option<String>,
        /// Whether the provider is busy, and no limit of the account is reached.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_overload: bool,
    },
    Retry {
        until: Timestamp,
    },
    Worker {
        needs: String,
    },
    Time {
        until: Timestamp,
    },
    Event {
        key: String,
        until: Option<Timestamp>,
        /// What it is waiting for, in words, if it is Rondo that watches for it.
        #[serde(skip_serializing_if = "Option::is_none")]
        about: Option<String>,
    },
    Child {
        run_id: String,
    },
}

#[derive(Debug, Clone, Serialize)]
pub struct AuditView {
    pub at: Timestamp,
    pub event: String,
    pub run_id: Option<String>,
    pub step: Option<String>,
    pub detail: Value,
}

/// The run with all of its steps.
pub fn view(caller: &Caller, run: &Run) -> Result<RunView> {
    with_steps(caller, run, Ok)
}

/// The same for people to look over: a large input or output is given as text that holds its beginning.
pub fn outline(caller: &Caller, run: &Run) -> Result<RunView> {
    caller.check(Role::Viewer, &run.workspace)?;
    let shorten = |payload: &mut Payload| -> Result<()> {
        if let Payload::Blob(blob) = payload {
            let beginning = caller.runtime.store.blobs.beginning(blob, OUTLINE_BYTES)?;
            *payload = Payload::inline(&format!("{}…", String::from_utf8_lossy(&beginning)).into());
        }
        Ok(())
    };
    let mut run = run.clone();
    run.setup.input.iter_mut().try_for_each(shorten)?;
    if let Some(StepResult::Completed(output) | StepResult::Failed { output: Some(output), .. }) = &mut run.result {
        shorten(output)?;
    }
    with_steps(caller, &run, |mut record| {
        // Their verdicts are shown.
        let is_read = record.kind.is_human() || record.part == Some(PartKind::Review);
        record.input.iter_mut().chain(record.output.iter_mut().filter(|_| !is_read)).try_for_each(shorten)?;
        Ok(record)
    })
}

/// The run with all of its steps, each as `prepare` leaves its record.
fn with_steps(caller: &Caller, run: &Run, prepare: impl Fn(StepRecord) -> Result<StepRecord>) -> Result<RunView> {
    let mut view = view_without_steps(caller, run)?;
    let store = &caller.runtime.store;
    let mut records = in_tree_order(store.steps(run.key, &StepFilter::default())?);
    view.summary.usage = super::spend::add_live_usage(caller, run, &mut records).into();
    let started: HashSet<_> = records.iter().map(|record| record.path.clone()).collect();
    for record in records {
        let step = step_view(caller, run, prepare(record)?)?;
        match step.kind {
            StepKind::Worktree if step.status == StepStatus::Completed => {}
            StepKind::Turn => {
                let holds =
                    |owner: &&mut StepView| owner.kind == StepKind::LoopActivity && step.path.is_within(&owner.path);
                if let Some(owner) = view.steps.iter_mut().rfind(holds) {
                    owner.turns.push(step);
                }
            }
            _ => view.steps.push(step),
        }
    }
    if run.status != RunStatus::Completed {
        let job = store.frozen_job(run.key)?;
        for step in job.job.steps.iter().filter(|step| !started.contains(step.id.as_str())) {
            view.steps.push(StepView::pending(&job, step));
        }
    }
    Ok(view)
}

/// The run alone, which costs the same however many steps it has, unless some are isolated.
pub fn view_without_steps(caller: &Caller, run: &Run) -> Result<RunView> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let children = super::list(caller, &RunFilter { parent: Some(run.id.clone()), ..RunFilter::default() })?;
    let files = engine::of(run).files();
    let mut worktrees = Vec::new();
    for worktree in run.setup.worktrees() {
        worktrees.push(WorktreeView {
            branch: worktree.branch.clone(),
            path: if files.are_local() { Some(worktree.path.clone()) } else { None },
            base_branch: worktree.base.clone(),
            left_out: files.left_out(runtime, run, Some(worktree))?,
        });
    }
    // Asking takes git, and most quick runs have nothing to ask about.
    let is_watched = CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id).is_watched;
    let has_record = run.setup.worktree.is_none() && (is_watched || run.parent.is_some() || !files.are_local());
    let mut left_out = if has_record { files.left_out(runtime, run, None)? } else { Vec::new() };
    if is_watched {
        left_out.extend(super::isolation::left_out(runtime, run)?);
    }
    Ok(RunView {
        summary: run.into(),
        input: runtime.load(run.setup.input.as_ref())?,
        output: runtime.load(run.result.as_ref().and_then(StepResult::output))?,
        tasks: run.setup.tasks.clone(),
        forked_from: super::ForkView::of(run),
        over_budget: super::over_budget(caller, run)?,
        worktree: worktrees.first().and_then(|first| first.path.clone()),
        base_branch: run.setup.shown_worktree().and_then(|worktree| worktree.base.clone()),
        worktrees,
        left_out,
        steps: Vec::new(),
        children: children.iter().rev().map(RunSummary::from).collect(),
        queued_behind: super::queued_behind(caller, run)?,
        refused_hosts: hosts::refused(caller, run)?,
        pull_requests: pull_requests::of_run(caller, run)?,
    })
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

/// Puts each step before those inside it. Siblings keep the order in which they started.
fn in_tree_order(mut records: Vec<StepRecord>) -> Vec<StepRecord> {
    let mut places: HashMap<StepPath, Vec<u64>> = HashMap::new();
    for record in &records {
        let mut place = record.path.parent().and_then(|parent| places.get(&parent)).cloned().unwrap_or_default();
        place.push(record.serial);
        places.insert(record.path.clone(), place);
    }
    records.sort_by_cached_key(|record| &places[&record.path]);
    records
}

impl StepView {
    fn pending(job: &FrozenJob, step: &Step) -> Self {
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

impl From<LaunchRecord> for LaunchView {
    fn from(launch: LaunchRecord) -> Self {
        let (continued, repair) = match launch.reason {
            None => (None, None),
            Some(Reason::Repair(why)) => (Some("repair"), Some(why)),
            Some(Reason::MoreContext) => (Some("more_context"), None),
            Some(Reason::Quota(_)) => (Some("quota"), None),
            Some(Reason::Budget) => (Some("budget"), None),
            Some(Reason::CutOff) => (Some("cut_off"), None),
            Some(Reason::LeftOut(what)) => (Some("left_out"), Some(what)),
            Some(Reason::Approved) => (Some("approved"), None),
            Some(Reason::Woken) => (Some("woken"), None),
            Some(Reason::FollowUp(_)) => (Some("follow_up"), None),
            Some(Reason::Steered) => (Some("steered"), None),
            Some(Reason::Asked(_)) => (Some("answered"), None),
            Some(Reason::Attached) => (Some("attached"), None),
            Some(Reason::Opened { .. }) => (Some("opened"), None),
            Some(Reason::Edited) => (Some("edited"), None),
        };
        Self {
            id: launch.id,
            attempt: launch.attempt,
            continued,
            repair,
            started_at: timestamp(launch.started_at),
            finished_at: launch.finished_at.map(timestamp),
            usage: launch.usage.into(),
            error: launch.error,
            checkpoint: launch.checkpoint.map(|checkpoint| *checkpoint),
            host: launch.host,
            facts: launch.facts.map(|facts| *facts),
        }
    }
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

impl From<Wait> for WaitView {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Person { until, question, hosts, asked, .. } => Self::Person {
                until: until.map(timestamp),
                question,
                hosts: hosts.into_iter().map(String::from).collect(),
                asked,
            },
            Wait::Attached { by } => Self::Attached { by },
            Wait::Budget(reason) => Self::Budget { reason },
            Wait::Quota { until, said, is_overload } => Self::Quota { until: timestamp(until), said, is_overload },
            Wait::Retry { until } => Self::Retry { until: timestamp(until) },
            Wait::Worker(needs) => Self::Worker { needs },
            Wait::Time { until } => Self::Time { until: timestamp(until) },
            Wait::Event { key, until, about, .. } => Self::Event { key, until: until.map(timestamp), about },
            Wait::Child { run, .. } => Self::Child { run_id: run },
        }
    }
}

impl From<AuditEntry> for AuditView {
    fn from(entry: AuditEntry) -> Self {
        Self { at: timestamp(entry.at), event: entry.event, run_id: entry.run, step: entry.step, detail: entry.detail }
    }
}

//! Runs as every surface shows them. The JSON of these types is a public contract.

mod audit;
mod launch;
mod step;
mod summary;
mod wait;
mod work;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use rondo_machine::{LeftOut, PartKind, Payload, StepKind, StepPath, StepRecord, StepResult, StepStatus};
use rondo_store::StepFilter;
use serde::Serialize;
use serde_json::Value;

pub use self::audit::AuditView;
pub use self::launch::LaunchView;
pub use self::step::{CheckView, ReviewView, StepView, activity_run_id, step_view};
pub use self::summary::{ErrorView, RunSummary, UsageView};
pub use self::wait::WaitView;
pub use self::work::{WorkView, WorktreeView, work_view};
use super::hosts::{self, RefusedHost};
use crate::access::Role;
use crate::pull_requests::{self, PullRequestView};
use crate::{Caller, Result, Run, RunFilter, RunStatus};

const OUTLINE_BYTES: u64 = 256;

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
    let WorkView { worktrees, left_out } = work_view(caller, run)?;
    Ok(RunView {
        summary: run.into(),
        input: runtime.load(run.setup.input.as_ref())?,
        output: super::output(caller, run)?,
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

//! `invoke_and_wait` and `invoke_detached`: child runs.

use std::time::{Duration, Instant};

use rondo_exec::Context;
use rondo_exec::actions::input;
use rondo_machine::{Awaited, Code, Continuation, Ending, Failure, Payload, Reason};
use rondo_spec::Object;
use rondo_spec::frozen::{CALL, DETACH};
use rondo_spec::task::Status;
use rondo_spec::vocabulary::ActionInfo;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::StoreAction;
use crate::lock::POLL;
use crate::runs::{self, Input, NewRun, Owner, Parent, Resume};
use crate::tools::StepHost;
use crate::{Run, RunStatus, Runtime, engine, tasks};

pub(super) const AND_WAIT: StoreAction = StoreAction { info: ActionInfo::plain(CALL), run: and_wait };
pub(super) const DETACHED: StoreAction = StoreAction { info: ActionInfo::plain(DETACH), run: detached };

const MAX_DEPTH: usize = 8;
const DEFAULT_WAIT: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Invocation {
    job_name: String,
    #[serde(default)]
    run_input: Object,
    timeout_seconds: Option<u64>,
    #[serde(default)]
    admission_task_ids: Vec<String>,
}

fn detached(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let child = start(host, context, &input(context)?, false)?;
    let submitted_at = crate::timestamp(child.created_at);
    context.done(&json!({ "run_id": child.id, "job_name": child.job, "queued": true, "submitted_at": submitted_at }))
}

/// Starts the child and waits for its end. How it ends is output, so that the job can clean up before it decides.
fn and_wait(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let invocation = input::<Invocation>(context)?;
    if let Some(skipped) = skip_if_delivered(host, context, &invocation.admission_task_ids)? {
        return context.done(&skipped);
    }
    let (child, patience) = match Memo::of(context)? {
        Some(memo) => (engine::current(&host.runtime, &memo.run)?, memo.patience),
        None => (
            start(host, context, &invocation, true)?,
            invocation.timeout_seconds.map_or(DEFAULT_WAIT, Duration::from_secs),
        ),
    };
    let (child, status) = match follow(host, context, child, patience)? {
        Followed::Ended(child) if child.status == RunStatus::Completed => (child, "succeeded"),
        Followed::Ended(child) => {
            let status = child.status.name();
            (child, status)
        }
        Followed::Late(child) => (child, "timeout"),
        Followed::Waits(ending) => return Ok(ending),
    };
    let output = runs::child_result(&host.engine(), &child, status)?;
    // What would be said of any other failed child is no help here.
    if context.request.launch.must_pass
        && let Some(error) = runs::objection_to(&host.runtime, &child)?
    {
        return Ok(Ending::Failed { error, output: Some(Payload::store(&output, &*context.host)?) });
    }
    context.done(&output)
}

/// The output of a step that starts no child, because the tasks that it was for have been delivered meanwhile.
fn skip_if_delivered(host: &StepHost, context: &Context, ids: &[String]) -> Result<Option<Value>, Failure> {
    // With a child, it is that child which has delivered them.
    if ids.is_empty() || host.runtime.store.run_created_once(&context.request.step_key())?.is_some() {
        return Ok(None);
    }
    let tasks = tasks::of_step(&host.runtime, &host.workspace, &Value::Null, ids)?;
    let (delivered, open): (Vec<_>, Vec<_>) =
        tasks.iter().partition(|task| matches!(task.status, Status::Review | Status::Done));
    match (delivered.first(), open.first()) {
        (None, _) => Ok(None),
        (Some(done), Some(due)) => {
            let message = format!("{} is already `{}`, and {} of the same bundle is not", done.id, done.status, due.id);
            Err(Failure::new(Code::InvalidInput, message).with_hint("start the job again with the tasks that are left"))
        }
        (Some(_), None) => Ok(Some(json!({
            "run_id": "",
            "status": "succeeded",
            "finished_at": null,
            "duration_ms": null,
            "error": null,
            "skipped": true,
            "output": null,
            "reason": "its tasks are already in review or done",
            "task_statuses": Vec::from_iter(tasks.iter().map(|task| json!({"id": task.id, "status": task.status}))),
        }))),
    }
}

/// What a step keeps while it waits for its child without a launch.
#[derive(Serialize, Deserialize)]
pub(super) struct Memo {
    run: String,
    /// How much longer the child may work.
    patience: Duration,
}

impl Memo {
    /// The memo of the launch before, if this one follows a wait.
    pub(super) fn of(context: &Context) -> Result<Option<Self>, Failure> {
        match &context.request.launch.continuation {
            Some(Continuation { reason: Reason::Woken, conversation: Some(memo) }) => {
                Ok(Some(memo.load(&*context.host)?))
            }
            _ => Ok(None),
        }
    }
}

/// How far a launch has followed a child.
pub(super) enum Followed {
    Ended(Run),
    /// It worked for too long, and was cancelled.
    Late(Run),
    /// It is waiting, so the launch ends like this and its step waits too.
    Waits(Ending),
}

/// Stays with a child for as long as it works. That may take `patience`.
pub(super) fn follow(
    host: &StepHost,
    context: &Context,
    mut child: Run,
    mut patience: Duration,
) -> Result<Followed, Failure> {
    let runtime = &host.runtime;
    while !child.status.has_ended() {
        if context.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            cancel(runtime, &child)?;
            return Err(Failure::new(Code::Timeout, format!("timed out waiting for run {}", child.id)));
        }
        if patience.is_zero() {
            return Ok(Followed::Late(cancel(runtime, &child)?));
        }
        let is_due = child.status == RunStatus::Waiting && child.wake_at.is_some_and(|at| at <= runtime.now());
        if child.status == RunStatus::Interrupted || is_due {
            if let Some(handle) = engine::take_up(runtime, &child)? {
                handle.detach()?;
            }
        } else if child.status == RunStatus::Waiting {
            return Ok(Followed::Waits(wait_for(runtime, child, patience)?));
        }
        let began = Instant::now();
        if let Err(stopped) = context.stop.sleep(POLL) {
            cancel(runtime, &child)?;
            return Err(stopped);
        }
        child = engine::current(runtime, &child.id)?;
        // A pause that took far longer than it should was a suspension.
        patience = patience.saturating_sub(began.elapsed().min(Duration::from_secs(1)));
    }
    Ok(Followed::Ended(child))
}

/// How a launch ends whose child is waiting.
fn wait_for(runtime: &Runtime, child: Run, patience: Duration) -> Result<Ending, Failure> {
    if runtime.store.shared_budget(&child, runtime.now())?.is_used_up(child.usage) {
        // The same budget holds this step back, so this run waits too, and its resume comes here again.
        return Ok(Ending::Again(Continuation { reason: Reason::MoreContext, conversation: None }));
    }
    Ok(Ending::Wait(Awaited::Child {
        needs_person: engine::needs_person(runtime, &child)?,
        wakes_at: child.wake_at,
        memo: Payload::inline(&json!(Memo { run: child.id.clone(), patience })),
        run: child.id,
    }))
}

/// Cancels the child, and waits for its end.
fn cancel(runtime: &Runtime, child: &Run) -> Result<Run, Failure> {
    Ok(match engine::cancel(runtime, child) {
        Ok(handle) => handle.wait()?,
        // It refuses only if it has just ended by itself.
        Err(_) => engine::current(runtime, &child.id)?,
    })
}

/// Starts the step's child. A step has one however often it is launched, and that child goes on from where it was.
fn start(host: &StepHost, context: &Context, invocation: &Invocation, waits: bool) -> Result<Run, Failure> {
    let (runtime, parent) = (&host.runtime, host.runtime.stored_run(&host.run_id)?);
    if invocation.job_name.contains('/') {
        return Err(Failure::new(Code::InvalidInput, "`job_name` is the name of a job, not a path"));
    }
    refuse_recursion(runtime, &parent, invocation, waits)?;
    let mut values = invocation.run_input.clone();
    if parent.setup.forbid_commits {
        values.insert("commit_mode".into(), "forbid".into());
    }
    let new = NewRun {
        source: invocation.job_name.clone(),
        crew: if values.contains_key("crew") { None } else { parent.setup.crew.clone() },
        input: Input { values, text: Vec::new() },
        scope: parent.setup.scope.clone(),
        once: Some(context.request.step_key()),
        ..NewRun::default()
    };
    let owner =
        Owner { name: &parent.setup.created_by, parent: Some(Parent { run: &parent, request: &context.request }) };
    let created = runs::create_as(runtime, owner, &host.workspace, &new)?;
    // A step that has failed with its child could end in no other way without a resume of that.
    let tries_again = context.request.launch.must_pass && context.request.launch.attempt > 1;
    Ok(match created.handle.run.status {
        _ if created.is_new => created.handle.detach()?,
        RunStatus::Completed => created.handle.run,
        RunStatus::Failed if !tries_again => created.handle.run,
        _ => runs::resume(&host.engine(), &created.handle.run, Resume::default())?.detach()?,
    })
}

fn refuse_recursion(runtime: &Runtime, parent: &Run, invocation: &Invocation, waits: bool) -> Result<(), Failure> {
    let chain = runtime.lineage(parent)?;
    let names = chain.iter().rev().map(|run| run.job.as_str()).chain([invocation.job_name.as_str()]);
    let refuse = |why: String| {
        let message = format!("runaway recursion ({}): {why}", Vec::from_iter(names.clone()).join(" > "));
        Err(Failure::new(Code::Setup, message)
            .with_hint("give the step a `when` that ends the recursion, or use a `loop`"))
    };
    if chain.len() >= MAX_DEPTH {
        return refuse(format!("runs nest at most {MAX_DEPTH} deep"));
    }
    let same: Vec<_> = chain.iter().filter(|run| run.job == invocation.job_name).collect();
    if let Some(run) = same.first().filter(|_| waits) {
        let limit = runtime.store.frozen_job(run.key)?.job.max_active_runs;
        if limit != 0 && same.len() >= limit as usize {
            return refuse(format!("under `max_active_runs: {limit}` the job would wait for itself"));
        }
    }
    Ok(())
}

//! A person takes over an agent's conversation, while its step is paused.

use std::fs::File;

use rondo_machine::{Event, StepKind, StepPath, StepRecord, StepStatus, Wait};
use rondo_sandbox::Stop;
use rondo_spec::config::Provider;
use rondo_spec::policy::ASK;
use rondo_store::StepFilter;

use super::steer::{agent_under_way, latest_record};
use crate::engine::{self, Preparer};
use crate::lock::{Mode, POLL, try_lock};
use crate::{Caller, Error, Result, Run, RunStatus, Runtime};

/// A person's hold on a step. If it is dropped without [`Self::release`], the step stays paused until a resume.
pub struct Attachment<'a> {
    caller: &'a Caller,
    run: &'a Run,
    pub step: StepPath,
    /// Tells other processes that the person is still there.
    _lock: File,
}

/// Asks the agent at or inside `step` to pause. It does so at its next call of a tool, or at the end of its turn.
pub fn attach<'a>(caller: &'a Caller, run: &'a Run, step: Option<&str>) -> Result<Attachment<'a>> {
    caller.check_unlimited("attach to an agent")?;
    let runtime = &caller.runtime;
    let record = agent_under_way(caller, run, step)?;
    let steer = format!("`rondo steer {} TEXT` reaches it", run.id);
    if let Some(why) = why_closed(run, &record) {
        return Err(
            Error::refused(format!("the conversation of `{}` cannot be opened: {why}", record.path)).with_hint(steer)
        );
    }
    if run.status == RunStatus::Interrupted {
        let hint = format!("run `rondo resume {} --detach` first", run.id);
        return Err(Error::refused(format!("nothing is driving run {}", run.id)).with_hint(hint));
    }
    let lacking = engine::lacking_variables(run);
    if !lacking.is_empty() {
        return Err(Error::refused(format!("the run was started with {}, which this shell lacks", lacking.join(", ")))
            .with_hint("export the same values here"));
    }
    let Some(lock) = try_attach(runtime, run, &record.path)? else {
        return Err(Error::refused(format!("somebody is attached to `{}` already", record.path)).with_hint(steer));
    };
    post(runtime, run, &Event::Attached { path: record.path.clone(), by: caller.name() })?;
    Ok(Attachment { caller, run, step: record.path, _lock: lock })
}

/// Why the step has no conversation to open on this machine, if so.
fn why_closed(run: &Run, record: &StepRecord) -> Option<String> {
    let provider = record.launches.iter().rev().find_map(|launch| launch.facts.as_ref()?.provider.as_deref());
    let has_interface = |name: &str| name.parse::<Provider>().is_ok_and(rondo_agents::has_interface);
    Some(match (provider, &record.wait) {
        _ if !engine::of(run).runs_agents_here() => "it is on a worker".into(),
        _ if record.kind != StepKind::Agent => "it is a turn of a loop activity".into(),
        (Some(name), _) if !has_interface(name) => format!("the provider `{name}` has no terminal interface"),
        (_, Some(Wait::Person { .. })) => "its agent waits for `rondo answer`".into(),
        (_, Some(Wait::Attached { .. }) | None) => return None,
        (_, Some(_)) => "its agent is not running".into(),
    })
}

impl Attachment<'_> {
    /// Waits until the step has paused. Fails if it ends or waits for something else first, or `cancel` is requested.
    pub fn wait_for_pause(&self, cancel: &Stop) -> Result<()> {
        let Self { caller, run, step, .. } = self;
        loop {
            let status = engine::current(&caller.runtime, &run.id)?.status;
            let record = latest_record(caller, run, step)?;
            match record.map(|record| (record.status, record.wait)) {
                Some((_, Some(Wait::Attached { .. }))) => return Ok(()),
                Some((StepStatus::InProgress, _)) if status != RunStatus::Interrupted => cancel.sleep(POLL * 4)?,
                _ => {
                    return Err(Error::refused(format!("`{step}` stopped before it could be paused"))
                        .with_hint(format!("`rondo show {}` tells where the run stands", run.id)));
                }
            }
        }
    }

    /// Opens the paused step's conversation on this process's terminal, and returns when the person has left it.
    pub fn open(&self) -> Result<()> {
        let Self { caller, run, step, .. } = self;
        let runtime = &caller.runtime;
        let launch = engine::replay(runtime, run)?.machine.paused_launch(step);
        let mut launch = launch.ok_or_else(|| Error::refused(format!("`{step}` is no longer paused")))?;
        launch.timeout_ms = None;
        let mut request = Preparer::new(runtime, run)?.request(&launch)?;
        // The person is right there.
        if let Some(call) = &mut request.agent {
            call.policy.callable.retain(|tool| tool != ASK);
        }
        let dir = tempfile::Builder::new().prefix("attach").tempdir_in(runtime.home.run_dir(&run.id))?;
        Ok(rondo_exec::attach::run(dir.path(), &request)?)
    }

    /// Lets the step go on, in the background unless some process drives the run.
    pub fn release(self) -> Result<()> {
        post(&self.caller.runtime, self.run, &Event::Detached { path: self.step.clone() })
    }
}

/// The events that let go of the steps which are paused for a person who is no longer there.
pub(super) fn abandoned(runtime: &Runtime, run: &Run) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for step in runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))? {
        if matches!(step.wait, Some(Wait::Attached { .. })) && try_attach(runtime, run, &step.path)?.is_some() {
            events.push(Event::Detached { path: step.path });
        }
    }
    Ok(events)
}

fn try_attach(runtime: &Runtime, run: &Run, step: &StepPath) -> Result<Option<File>> {
    Ok(try_lock(&runtime.home.lock_file(&format!("attach {} {step}", run.id)), Mode::Alone)?)
}

fn post(runtime: &Runtime, run: &Run, event: &Event) -> Result<()> {
    runtime.store.post_for_later(run.key, event, runtime.now())?;
    engine::wake(runtime, run)
}

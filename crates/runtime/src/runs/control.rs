//! Resuming and cancelling.

use std::sync::Arc;

use rondo_git::Repo;
use rondo_machine::{Event, ReloadPlan, Wait};
use rondo_spec::config::Config;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Budget;
use rondo_spec::job::Isolation;

use super::preview::{Planned, preview};
use super::step_secrets::Survey;
use crate::access::{self, Role};
use crate::engine::{self, Handle, Postable};
use crate::tasks::holding;
use crate::{Caller, Error, Result, Run, RunFilter, RunStatus, Runtime, definitions};

#[derive(Debug, Clone, Copy, Default)]
pub struct Resume {
    /// Take today's definitions for the steps that have not finished.
    pub reload: bool,
    /// New limits, counted from the start of the run.
    pub budget: Budget,
    /// Ask the providers again now, whatever they last said. A person may have raised a limit; a timer has not.
    pub lifts_pauses: bool,
}

/// Starts a prepared run, takes up an interrupted or waiting one, or retries what a failed or cancelled one left.
pub fn resume(caller: &Caller, run: &Run, options: Resume) -> Result<Handle> {
    resume_if(caller, run, options, |_| Ok(()))
}

/// [`resume`], unless `check` refuses the very state of the run that it would act on.
pub(super) fn resume_if(
    caller: &Caller,
    run: &Run,
    options: Resume,
    check: impl FnOnce(&Run) -> Result<()>,
) -> Result<Handle> {
    caller.check(Role::Operator, &run.workspace)?;
    let runtime = &caller.runtime;
    check_budget(options.budget)?;
    let claim = engine::of(run).claim(runtime, &run.id)?;
    let run = runtime.stored_run(&run.id)?;
    check(&run)?;
    if run.status == RunStatus::Completed {
        return Ok(Handle::new(runtime, run, None));
    }
    if run.status.has_ended() || options.reload {
        engine::take_present_check(runtime, &run)?;
    }
    let (mut events, mut warnings) = (Vec::new(), Vec::new());
    if options.reload {
        if claim.is_none() && run.status.needs_engine() {
            return Err(Error::refused(format!("run {} is still running, so it cannot be reloaded", run.id))
                .with_hint(format!("wait for it, or `rondo cancel {}` first", run.id)));
        }
        events.push(reload(runtime, &run)?);
        reload_children(runtime, &run, &mut warnings)?;
    }
    if options.budget != Budget::default() {
        events.push(Event::BudgetSet { budget: options.budget, accepts_by_limit: true });
        if let Some(drain) = &run.drain {
            runtime.store.raise_drain(drain, options.budget)?;
        }
    }
    if options.lifts_pauses && run.status != RunStatus::Prepared {
        if runtime.waits(&run)?.iter().any(|wait| matches!(wait, Wait::Quota { .. })) {
            runtime.store.lift_pauses()?;
            events.push(Event::PausesLifted);
        } else if run.status == RunStatus::Cancelled {
            // It may have been cancelled during such a wait, to which it would go straight back.
            runtime.store.lift_pauses()?;
        }
    }
    if events.is_empty() && claim.is_none() && run.status == RunStatus::Waiting {
        // Its own process is waiting for quota, and would never take it off the queue.
        return Ok(Handle::new(runtime, run, None));
    }
    // Its tasks must stay as they are too, if it cannot go on.
    let postable = Postable::check(runtime, &run, claim, false)?;
    let mut _shipping_lock = None;
    if run.status.has_ended() {
        _shipping_lock = Some(holding::take_back(runtime, &run)?);
        events.extend(super::children::revisions(caller, &run)?);
        events.push(Event::Resumed);
    }
    let mut handle = postable.post(&events)?.ok_or_else(|| Error::refused("the run could not be resumed"))?;
    handle.warnings.extend(warnings);
    Ok(handle)
}

/// The event that gives a run today's definitions.
fn reload(runtime: &Runtime, run: &Run) -> Result<Event> {
    let (job, _) = reloaded(runtime, run)?;
    if engine::watches_checkout(&job) {
        runtime.store.watch_checkout(&run.id)?;
    }
    Ok(Event::Reloaded { job })
}

/// Leaves today's definitions for each failed or cancelled run below `parent`, to take if it is resumed. One that cannot
/// take them gets a warning, since the parent may not need it again.
fn reload_children(runtime: &Runtime, parent: &Run, warnings: &mut Vec<String>) -> Result<()> {
    let statuses = vec![RunStatus::Failed, RunStatus::Cancelled];
    for child in runtime.store.runs(&RunFilter { parent: Some(parent.id.clone()), statuses, ..RunFilter::default() })? {
        match reload(runtime, &child) {
            Ok(event) => runtime.store.post_for_later(child.key, &event, runtime.now())?,
            Err(error) => warnings.push(format!("the child run {} keeps its definitions: {}", child.id, error.message)),
        }
        reload_children(runtime, &child, warnings)?;
    }
    Ok(())
}

/// What a resume would keep and what it would run.
pub fn plan_resume(caller: &Caller, run: &Run, reload: bool) -> Result<ReloadPlan> {
    caller.check(Role::Viewer, &run.workspace)?;
    if reload {
        return Ok(reloaded(&caller.runtime, run)?.1);
    }
    let machine = engine::replay(&caller.runtime, run)?.machine;
    Ok(machine.plan_reload(machine.job()).unwrap_or_default())
}

/// Asks for a run to end. Drive the handle to wait until its processes are gone.
pub fn cancel(caller: &Caller, run: &Run) -> Result<Handle> {
    caller.check(Role::Operator, &run.workspace)?;
    // A kill while the base was moving has left the checkout locked, and only a resume would have freed it.
    if run.status == RunStatus::Interrupted
        && let Ok(Some(repo)) = Repo::find(&caller.runtime.workspace_of(run)?.root)
    {
        repo.undo_any_cut_off_move()?;
    }
    engine::cancel(&caller.runtime, run)
}

/// Takes up a run that is prepared, or that nobody is driving. Gives `None` if something else has got there first.
pub fn take_up(caller: &Caller, run: &Run) -> Result<Option<Handle>> {
    // Whoever may decide for a waiting run may also drive it on, once its question is no longer open.
    let role = if run.status == RunStatus::Waiting { Role::Approver } else { Role::Operator };
    caller.check(role, &run.workspace)?;
    engine::take_up(&caller.runtime, run)
}

/// Today's configuration, for the run's engine and its creator.
pub(super) fn config_of(runtime: &Runtime, run: &Run) -> Result<Config> {
    let mut config = definitions::read_config(&runtime.home, &runtime.workspace_of(run)?)?;
    engine::settle(&mut config, false, Some(run));
    config.user = runtime.store.user_defaults(&run.setup.created_by)?.or(&config.user);
    Ok(config)
}

/// Freezes the run's job from today's definitions.
pub(super) fn todays_job(runtime: &Runtime, run: &Run, config: &Config) -> Result<FrozenJob> {
    let workspace = runtime.workspace_of(run)?;
    let source = access::after_moves(runtime, &workspace.id, run.setup.source.as_ref())?;
    let (mut job, _) = definitions::freeze(runtime, &workspace, &source.to_string_lossy(), &run.setup.scope, config)?;
    job.job.budget = super::create::budget_of(&job, run.setup.budget, config, run.parent.is_some());
    let works_where_called = run.setup.inherited_worktree().is_some() && run.setup.worktree.is_none();
    if works_where_called && job.leaves_work_behind {
        job.isolation = Isolation::None;
    }
    Ok(job)
}

/// [`todays_job`], and what a resume would then keep.
fn reloaded(runtime: &Runtime, run: &Run) -> Result<(Arc<FrozenJob>, ReloadPlan)> {
    let (workspace, config) = (runtime.workspace_of(run)?, config_of(runtime, run)?);
    let job = Arc::new(todays_job(runtime, run, &config)?);
    let run_crew = run.setup.crew.as_deref();
    let planned = Planned { job: &job, config: &config, run_crew, tasks: &[], cost_is_capped: false };
    preview(runtime, planned, &mut Vec::new())?;
    let plan = engine::replay(runtime, run)?.machine.plan_reload(&job).map_err(|conflicts| {
        let list: Vec<_> = conflicts.iter().map(ToString::to_string).collect();
        let otherwise = match (&run.parent, &run.setup.start_commit) {
            (None, Some(_)) => {
                format!("make a new run from the first step that changed: `rondo fork {} --reload`", run.id)
            }
            _ => "start a new run".into(),
        };
        Error::refused(format!("run {} cannot be reloaded: {}", run.id, list.join("; ")))
            .with_hint(format!("undo those changes, resume without `--reload`, or {otherwise}"))
    })?;
    Survey { runtime, workspace: &workspace, config: &config, scope: &run.setup.scope }.check(&job, &plan.kept)?;
    Ok((job, plan))
}

pub(crate) fn check_budget(budget: Budget) -> Result<()> {
    match budget.fault() {
        Some((key, reason)) => Err(Error::field(&format!("budget.{key}"), reason)),
        None => Ok(()),
    }
}

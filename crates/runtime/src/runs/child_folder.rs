//! Whether a child run shares its caller's folder, so that no delivery goes out with too little or too much.

use rondo_machine::StepStatus;
use rondo_spec::frozen::{CALL, DELIVERING, FrozenJob, RELEASING};
use rondo_spec::job::{Body, Isolation, Step, descend, steps_after};
use rondo_store::StepFilter;

use super::create::{Parent, worktree_of};
use crate::engine::leftovers;
use crate::{Error, Result, Run, Runtime};

/// Where `job` works as a child.
pub(super) fn isolation_of_child(runtime: &Runtime, parent: Parent, job: &FrozenJob) -> Result<Isolation> {
    if job.isolation == Isolation::None && job.step_that_runs(&RELEASING).is_some() {
        refuse_early_release(runtime, parent.run, job)?;
        leftovers::refuse_start(runtime, parent.run, worktree_of(parent.request), job)?;
    }
    if !job.leaves_work_behind || parent.request.launch.action_name() != Some(CALL) {
        return Ok(job.isolation);
    }
    if worktree_of(parent.request).is_some() {
        return Ok(Isolation::None);
    }
    refuse_delivery_without(runtime, parent, job)?;
    Ok(job.isolation)
}

/// Refuses `job`, which merges or pushes the folder of its caller, if that was lent by a run which is not done with it.
fn refuse_early_release(runtime: &Runtime, caller: &Run, job: &FrozenJob) -> Result<()> {
    for run in runtime.lineage(caller)?.iter().take_while(|run| run.setup.worktrees().next().is_none()) {
        let calling = runtime.store.frozen_job(run.key)?;
        if calling.leaves_work_behind {
            let (child, parent) = (&job.job.name, &calling.job.name);
            let message =
                format!("job `{child}` would also deliver the unfinished work of the run that called `{parent}`");
            return Err(Error::refused(message).with_hint(format!("give `{parent}` `isolation: worktree`")));
        }
    }
    Ok(())
}

/// Refuses `job`, whose work would stay in its own worktree, if a run above it delivers or goes on to start another.
fn refuse_delivery_without(runtime: &Runtime, Parent { run, request }: Parent, job: &FrozenJob) -> Result<()> {
    for above in runtime.lineage(run)? {
        let calling = runtime.store.frozen_job(above.key)?;
        let waiting = if above.id == run.id {
            vec![request.launch.path.name().into()]
        } else {
            open_calls(runtime, &above, &calling)?
        };
        let next_run = || waiting.iter().find_map(|id| next_to_start_a_run(&calling, id));
        if let Some(delivery) = calling.step_that_runs(&DELIVERING).or_else(next_run) {
            let (child, parent, step) = (&job.job.name, &calling.job.name, &delivery.id);
            let message = format!(
                "job `{child}` would work in a worktree of its own, so `{step}` of `{parent}` would lack its work"
            );
            return Err(Error::refused(message).with_hint(format!(
                "give `{parent}` `isolation: worktree`, which `{child}` then shares; to keep that work apart, give it to `{child}`"
            )));
        }
    }
    Ok(())
}

/// Another step that may start a run after the one with this id, also in the next pass of a loop around it.
fn next_to_start_a_run<'a>(job: &'a FrozenJob, id: &str) -> Option<&'a Step> {
    let in_order = Vec::from_iter(job.job.in_running_order().into_iter().cloned());
    let loops = job.job.all_steps().filter(|step| matches!(step.body, Body::Loop(_))).map(|step| step.children());
    let in_next_pass = loops.filter(|body| descend(body).any(|step| step.id == id)).flat_map(descend);
    let mut later = steps_after(&in_order, id).chain(in_next_pass);
    job.step(&later.find(|step| step.id != id && job.called_by(step).is_some_and(|it| it.starts_run()))?.id)
}

/// The ids of the run's steps that are waiting for a child.
fn open_calls(runtime: &Runtime, run: &Run, job: &FrozenJob) -> Result<Vec<String>> {
    let mut records = runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::InProgress))?;
    records.extend(runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))?);
    let ids = records.iter().map(|record| record.path.name());
    Ok(ids.filter(|id| job.step(id).is_some_and(|step| job.runs_action(step, &[CALL]))).map(String::from).collect())
}

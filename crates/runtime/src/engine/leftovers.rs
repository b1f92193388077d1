//! Keeps a child run from delivering what another has left unfinished in the folder that they share.

use rondo_machine::{Launch, Worktree};
use rondo_spec::frozen::{FrozenJob, NEW_WORKTREE, RELEASING};
use rondo_spec::job::Isolation;

use crate::{Error, Result, Run, RunFilter, RunStatus, Runtime};

/// Words of the refusal. The failures of the runs above the one that was refused repeat them.
const HAS_LEFT: &str = "has left in the same folder";

/// A child that is about to work in a folder of the runs above it.
struct Newcomer<'a> {
    runtime: &'a Runtime,
    /// Those runs, nearest first.
    above: Vec<Run>,
    /// Unset for the checkout.
    worktree: Option<&'a Worktree>,
    /// Unset until it has been created.
    run: Option<&'a Run>,
}

/// For a child of `caller` that is about to be created.
pub(crate) fn refuse_start(
    runtime: &Runtime,
    caller: &Run,
    worktree: Option<&Worktree>,
    job: &FrozenJob,
) -> Result<()> {
    if !delivers_callers_folder(job) {
        return Ok(());
    }
    Newcomer { runtime, above: runtime.lineage(caller)?, worktree, run: None }.refuse(job)
}

/// The same for a launch of `run`, which may have been queued behind the one that has failed.
pub(super) fn refuse_launch(runtime: &Runtime, run: &Run, launch: &Launch) -> Result<()> {
    let Some(step) = &run.setup.called_from else { return Ok(()) };
    let job = runtime.store.frozen_job(run.key)?;
    // A step that was to make a worktree may have been skipped.
    let releases = launch.action_name().is_some_and(|action| RELEASING.contains(&action));
    let releases_here = releases && launch.worktree.is_none() && run.setup.worktree.is_none();
    if !releases_here && !delivers_callers_folder(&job) {
        return Ok(());
    }
    let above = runtime.lineage(run)?.split_off(1);
    Newcomer { runtime, above, worktree: step.worktree.as_ref(), run: Some(run) }.refuse(&job)
}

fn delivers_callers_folder(job: &FrozenJob) -> bool {
    job.isolation == Isolation::None
        && job.step_that_runs(&RELEASING).is_some()
        && job.step_that_runs(&[NEW_WORKTREE]).is_none()
}

impl Newcomer<'_> {
    fn refuse(&self, job: &FrozenJob) -> Result<()> {
        for above in &self.above {
            let Some(Run { id, job: other, status, .. }) = self.unfinished_below(above)? else { continue };
            let (state, remedy) = if status.has_ended() {
                ("failed", format!("`rondo resume {id}` must complete that first"))
            } else {
                let apart = format!("give `{other}` `isolation: worktree` and its caller a `land` of its own");
                ("unfinished", format!("in a new run, start them one at a time, or {apart}"))
            };
            // The remedy is in the message, since a run further up passes on no hint.
            let child = &job.job.name;
            let message = format!("job `{child}` would also deliver what the {state} run {id} {HAS_LEFT}; {remedy}");
            return Err(Error::refused(message));
        }
        Ok(())
    }

    /// Another run below `parent` in the same folder, which has yet to deliver, or whose failure nothing has decided on.
    fn unfinished_below(&self, parent: &Run) -> Result<Option<Run>> {
        let store = &self.runtime.store;
        let job = store.frozen_job(parent.key)?;
        let open = job.verdicts_open_to_next_child();
        for child in store.runs(&RunFilter { parent: Some(parent.id.clone()), ..RunFilter::default() })? {
            let Some(step) = &child.setup.called_from else { continue };
            let was_here = child.setup.worktrees().next().is_none() && step.worktree.as_ref() == self.worktree;
            if !was_here || self.is_self_or_above(&child) {
                continue;
            }
            let found = match child.status {
                RunStatus::Failed | RunStatus::Cancelled => {
                    (open.only_shown.contains(&step.id) && child.started_at.is_some() && !was_refused(&child))
                        .then_some(child)
                }
                RunStatus::Completed if !open.unweighed_calls.contains(&step.id) => None,
                RunStatus::Completed => self.unfinished_below(&child)?,
                _ if self.gives_way_to(&child)? => Some(child),
                _ => self.unfinished_below(&child)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn is_self_or_above(&self, other: &Run) -> bool {
        self.above.iter().chain(self.run).any(|run| run.key == other.key)
    }

    /// Whether an unfinished run would deliver the folder while this one works there. The later of the two gives way.
    fn gives_way_to(&self, other: &Run) -> Result<bool> {
        let Some(run) = self.run.filter(|run| other.key < run.key) else { return Ok(false) };
        let job = self.runtime.store.frozen_job(other.key)?;
        let waits_its_turn = other.status == RunStatus::Queued && other.job == run.job && job.job.max_active_runs == 1;
        Ok(delivers_callers_folder(&job) && !waits_its_turn)
    }
}

/// Whether a run has failed only over another's leftovers, so that it must not keep that other from being resumed.
fn was_refused(run: &Run) -> bool {
    run.result.as_ref().and_then(|result| result.fault()).is_some_and(|fault| fault.failure.message.contains(HAS_LEFT))
}

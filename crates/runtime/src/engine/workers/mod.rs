//! The cluster's engine, as the processes beside the store see it. They leave it word in the store, and find a run's
//! files by the checkpoints on the remote.
//!
//! The side that drives the runs is in `rondo-cluster`. This side is in every build, so that any build can show a store
//! that has such runs.

mod files;
pub mod roster;

use std::fs::File;
use std::io;
use std::time::Duration;

use rondo_machine::Wait;
use rondo_spec::job::Isolation;
use rondo_store::OnWorkers;

pub use self::files::{FoundWorktree, fetch_branches, pristine, stand_in, unsaved_worktrees, worktree_at};
use super::{Attendance, Engine, Proposal, RunFiles, uses_git};
use crate::lock::{Mode, try_lock};
use crate::{Error, Home, Result, Run, RunStatus, Runtime};

/// The lock that `rondo serve` holds while it drives a store's runs on Temporal.
pub const COORDINATOR_LOCK: &str = "coordinator";

pub(super) struct Workers;

/// Whether a `rondo serve` drives this store's runs on Temporal.
pub fn is_coordinated(home: &Home) -> bool {
    matches!(try_lock(&home.lock_file(COORDINATOR_LOCK), Mode::Shared), Ok(None))
}

impl Engine for Workers {
    /// It also pushes the commit to start from, if the remote lacks it.
    fn accept(&self, runtime: &Runtime, proposal: &Proposal, warnings: &mut Vec<String>) -> Result<Option<OnWorkers>> {
        if !proposal.is_child && !is_coordinated(&runtime.home) {
            return Err(Error::refused(
                "`[engine] kind = \"temporal\"` needs `rondo serve`, which is not running with it",
            )
            .with_hint("start `rondo serve` on this machine, or set RONDO_SERVER to use another's"));
        }
        if let Some((repo, commit)) = proposal.start
            && let Some(remote) = repo.remote_key()?
        {
            if !repo.share_start(proposal.id, commit)? && !proposal.is_child {
                warnings.push(
                    "the checkout has commits that the remote's branches lack: a run that starts from it publishes \
                     them with its own, and `ship` and `worktree_setup` start without them"
                        .into(),
                );
            }
            return Ok(Some(OnWorkers { repo: Some(remote) }));
        }
        if proposal.job.isolation == Isolation::Worktree || uses_git(proposal.job) {
            return Err(Error::refused("the job works with git, and workers reach a repository only by its remote")
                .with_hint("add one with `git remote add origin URL`, and give it to `rondo worker --repo`"));
        }
        warnings.push("the workspace has no git remote, so steps on workers start in an empty folder".into());
        Ok(Some(OnWorkers { repo: None }))
    }

    /// Only the coordinator drives these runs.
    fn claim(&self, _: &Runtime, _: &str) -> io::Result<Option<File>> {
        Ok(None)
    }

    fn attendance(&self, runtime: &Runtime, run: &Run) -> Result<Attendance> {
        let has_work =
            run.status.needs_engine() || (run.status == RunStatus::Waiting && waits_for_quota(runtime, run)?);
        Ok(if has_work { Attendance::Scheduled } else { Attendance::Idle })
    }

    /// Leaves a nudge, which `rondo serve` passes on to the run's workflow.
    fn notify(&self, runtime: &Runtime, run: &Run) -> Result<()> {
        if run.status != RunStatus::Prepared && !run.status.has_ended() {
            runtime.store.nudge(&run.id)?;
        }
        Ok(())
    }

    fn detach(&self, runtime: &Runtime, run: &Run, _: Option<File>) -> Result<()> {
        self.notify(runtime, run)
    }

    /// A run is queued until its workflow's next cycle.
    fn start_delay(&self) -> Duration {
        Duration::from_secs(3)
    }

    fn why_queued(&self) -> &'static str {
        "`rondo serve` is down or cannot reach Temporal (see its log), or the job is at its `max_active_runs`"
    }

    fn runs_agents_here(&self) -> bool {
        false
    }

    fn files(&self) -> &'static dyn RunFiles {
        &files::Checkpoints
    }
}

fn waits_for_quota(runtime: &Runtime, run: &Run) -> Result<bool> {
    Ok(runtime.waits(run)?.iter().any(|wait| matches!(wait, Wait::Quota { .. })))
}

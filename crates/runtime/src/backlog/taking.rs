//! Gives a new ship what it was made for.

use rondo_spec::task::Status;

use crate::tasks::holding::{self, SHIP_JOB, ShipStart};
use crate::{Result, Run, Runtime, pull_requests};

/// Gives a new ship its task, and the pull request that it is to take up.
pub(super) fn begin_ship(runtime: &Runtime, run: &Run, task_id: &str) -> Result<()> {
    if ShipStart::of(runtime, run)? != ShipStart::Afresh {
        pull_requests::take_up(runtime, run, task_id)?;
    }
    holding::take(runtime, &run.workspace, task_id, &run.id)
}

/// Gives a ship the task that it was made for, if the command that made it was cut off before it could.
pub(crate) fn take_if_cut_off(runtime: &Runtime, run: &Run) -> Result<()> {
    if run.job != SHIP_JOB {
        return Ok(());
    }
    let continues = ShipStart::of(runtime, run)? != ShipStart::Afresh;
    for id in &run.setup.tasks {
        let Some(task) = runtime.store.task(&run.workspace, id)? else { continue };
        let is_due = task.status == Status::Blocked || (task.status == Status::Review && continues);
        let has_moved_since =
            task.history.iter().any(|it| it.status.is_some() && it.at.as_millisecond() > run.created_at);
        if holding::ships(run, &task) && is_due && task.approved && !has_moved_since {
            begin_ship(runtime, run, id)?;
        }
    }
    Ok(())
}

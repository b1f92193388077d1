//! Starts the process that runs the user's `[notify] command`, so that no engine waits for that command.

use std::io;
use std::process::{Command, Stdio};

use rondo_sandbox::process::inside_step;

use crate::definitions::read_users_config;
use crate::{Result, RunStatus, Runtime};

/// The hidden command that calls [`crate::runs::notify::deliver`].
pub const NOTIFY_COMMAND: &str = "__notify";
/// The name of its bookmark among the changes of runs.
pub(crate) const READER: &str = "notify";

/// Whether people are told that a run has reached this status.
pub(crate) fn is_news(status: RunStatus) -> bool {
    matches!(status, RunStatus::Waiting | RunStatus::Failed | RunStatus::Completed)
}

/// Whether the user wants to be told of runs. The bookmark follows that wish, so a command that is new, or that was
/// taken out for a while, is not told of the past. Call it before the change that is to be told.
pub(crate) fn follow_settings(runtime: &Runtime) -> Result<bool> {
    // While the file has a mistake, the changes are kept for when it is mended.
    let Ok(config) = read_users_config(&runtime.home) else { return Ok(false) };
    match (&config.notify, runtime.store.bookmark(READER)?) {
        (Some(_), None) => runtime.store.set_bookmark(READER, Some(runtime.store.last_run_change()?))?,
        (None, Some(_)) => runtime.store.set_bookmark(READER, None)?,
        _ => {}
    }
    Ok(config.notify.is_some())
}

/// Has the changes that are still untold delivered in the background. If that fails, the next run or tick does it.
pub(crate) fn start() {
    // It would end with the step, and the run of that step has its own news to tell.
    if !inside_step()
        && let Err(error) = spawn()
    {
        tracing::warn!(%error, "cannot start the notify command");
    }
}

/// [`start`], if a crash has left any change untold.
pub(crate) fn catch_up(runtime: &Runtime) -> Result<()> {
    if follow_settings(runtime)?
        && let Some(bookmark) = runtime.store.bookmark(READER)?
        && bookmark < runtime.store.last_run_change()?
    {
        start();
    }
    Ok(())
}

fn spawn() -> io::Result<()> {
    let mut command = Command::new(rondo_exec::step_process::installed_program()?);
    let mut child =
        command.arg(NOTIFY_COMMAND).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // A caller that lives long must not collect zombies.
    std::thread::spawn(move || child.wait());
    Ok(())
}

//! Runs the user's `[notify] command` for each run that waits, fails or completes: in order, and at least once.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rondo_machine::{AuditEvent, Code, Failure};
use rondo_sandbox::Supervision;
use rondo_sandbox::process::{self, Options, Stdin};
use rondo_spec::config::Notify;

use super::Notice;
use crate::audit::{self, Origin};
use crate::definitions::read_users_config;
use crate::engine::notifier::READER;
use crate::{Caller, Home, Result, Runtime};

const TIMEOUT: Duration = Duration::from_secs(30);
const CHANGES_AT_ONCE: u32 = 100;

/// Tells of every change that is still untold, in a process of its own. A command that fails is not tried again, and the
/// audit trail says why it failed.
pub fn deliver(caller: &Caller) -> Result<()> {
    caller.check_unlimited("tell of the runs of all of them")?;
    let runtime = &caller.runtime;
    // Leaves the terminal's session, so that neither its closing nor its Ctrl-C loses a notice.
    let _ = rustix::process::setsid();
    let _lock = runtime.home.lock(READER)?;
    let Some(notify) = read_users_config(&runtime.home)?.notify else { return Ok(()) };
    while let Some(after) = runtime.store.bookmark(READER)? {
        let changes = runtime.store.run_changes(after, CHANGES_AT_ONCE)?;
        let Some(last) = changes.last() else { break };
        for change in &changes {
            let Some(notice) = Notice::take(caller, READER, change, None)? else { continue };
            if let Err(failure) = tell(runtime, &notify, &notice) {
                let error =
                    [Some(failure.message), failure.stderr].into_iter().flatten().collect::<Vec<_>>().join(": ");
                let origin = Origin { workspace: &change.run.workspace, run: Some(&change.run.id), step: None };
                audit::record(runtime, origin, &AuditEvent::NotifyFailed { error: error.trim_end().into() })?;
            }
            runtime.store.set_bookmark(READER, Some(change.number))?;
        }
        runtime.store.set_bookmark(READER, Some(last.number))?;
    }
    Ok(())
}

/// Finds the command's program. A relative path starts at the folder of the user's `config.toml`.
pub fn locate(home: &Home, notify: &Notify) -> Result<PathBuf, Failure> {
    which::which_in(notify.program(), std::env::var_os("PATH"), &home.config).map_err(|_| {
        Failure::new(Code::Setup, format!("the program `{}` is not found, or not executable", notify.program()))
            .with_hint("install it, or correct `[notify] command`")
    })
}

fn tell(runtime: &Runtime, notify: &Notify, notice: &Notice) -> Result<(), Failure> {
    let mut command = Command::new(locate(&runtime.home, notify)?);
    // Not where the engine was started, which may be a folder that an agent writes.
    command.args(notify.arguments()).arg(&notice.text).current_dir(&runtime.home.config);
    let mut line = serde_json::to_vec(notice).map_err(std::io::Error::from)?;
    line.push(b'\n');
    let options = Options { stdin: Stdin::Bytes(line), timeout: Some(TIMEOUT), aside: true, ..Options::default() };
    let finished = process::run(&Supervision::logging_to(runtime.home.store().join(READER)), command, options)?;
    finished.failure(notify.program()).map_or(Ok(()), Err)
}

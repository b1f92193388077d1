//! The embedded engine: one process on this machine holds a run's lock, and drives it until it ends or waits.

mod dispatch;
mod driver;
mod files;
mod post;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use rondo_store::OnWorkers;

pub(super) use self::driver::Driver;
use super::{Attendance, Engine, Handle, Proposal, RunFiles};
use crate::{Background, Result, Run, Runtime};

/// The hidden command that calls [`drive_detached`]: `__drive RUN [locked]`.
pub const DRIVE_COMMAND: &str = "__drive";

pub(super) struct Embedded;

impl Engine for Embedded {
    fn accept(&self, _: &Runtime, _: &Proposal, _: &mut Vec<String>) -> Result<Option<OnWorkers>> {
        Ok(None)
    }

    fn claim(&self, runtime: &Runtime, run_id: &str) -> io::Result<Option<File>> {
        runtime.home.lock_run(run_id)
    }

    fn attendance(&self, runtime: &Runtime, run: &Run) -> Result<Attendance> {
        Ok(if runtime.home.is_locked(&run.id) { Attendance::Held } else { Attendance::Nobody })
    }

    /// A driver looks at the store by itself.
    fn notify(&self, _: &Runtime, _: &Run) -> Result<()> {
        Ok(())
    }

    /// Hands the run over with its lock still held, so that it never reads as interrupted.
    fn detach(&self, runtime: &Runtime, run: &Run, claim: Option<File>) -> Result<()> {
        match runtime.surroundings.background {
            Background::Process => start_driver(runtime, run, claim),
            Background::Thread => {
                let handle = Handle::new(runtime, run.clone(), claim);
                std::thread::Builder::new().spawn(move || handle.wait())?;
                Ok(())
            }
        }
    }

    fn start_delay(&self) -> Duration {
        Duration::ZERO
    }

    fn why_queued(&self) -> &'static str {
        "the job is at its `max_active_runs`"
    }

    fn runs_agents_here(&self) -> bool {
        true
    }

    fn files(&self) -> &'static dyn RunFiles {
        &files::OnThisMachine
    }
}

/// Starts a copy of this program that drives the run. It gets the run's lock as its standard input.
fn start_driver(runtime: &Runtime, run: &Run, claim: Option<File>) -> Result<()> {
    let log = File::options().append(true).create(true).open(runtime.home.run_dir(&run.id).join("engine.log"))?;
    let mut command = Command::new(rondo_exec::step_process::installed_program()?);
    command.arg(DRIVE_COMMAND).arg(&run.id).stdout(Stdio::null()).stderr(log);
    match claim {
        Some(lock) => command.arg("locked").stdin(lock),
        None => command.stdin(Stdio::null()),
    };
    let mut child = command.spawn()?;
    // A caller that lives long must not collect zombies.
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// Drives a run in the process that a detach started. With `locked`, standard input is the run's lock.
pub fn drive_detached(runtime: &Runtime, run_id: &str, locked: bool) -> Result<Run> {
    // Leaves the terminal's session, so that neither its closing nor its Ctrl-C reaches the run.
    let _ = rustix::process::setsid();
    let claim = if locked { Some(File::from(io::stdin().as_fd().try_clone_to_owned()?)) } else { None };
    Handle::new(runtime, runtime.stored_run(run_id)?, claim).wait()
}

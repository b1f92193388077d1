//! Lends this process's terminal to an agent's own interface, confined as its step is.
//!
//! The interface runs under a copy of this program that has left the terminal's session. It can read and write the
//! terminal, but that is not its controlling one, so confined code cannot push keys to the person's shell. The signals
//! of the terminal therefore come to this process, which passes them on.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rondo_machine::{Code, Ending, Failure, Outcome};
use rondo_sandbox::Stop;
use rustix::process::{Pid, Signal, getppid, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::launch::execute_for_person;
use crate::launch_folder::LaunchFolder;
use crate::program::installed_program;
use crate::{Context, Host, Request};

/// The hidden command that calls [`serve`] with the folder that follows it.
pub const COMMAND: &str = "__interface";
const TICK: Duration = Duration::from_millis(50);

/// Opens the conversation of `request`, and returns when the person has left it. `dir` is an empty folder. From then on
/// this process outlasts SIGINT, SIGTERM and SIGHUP, so it should end soon.
pub fn run(dir: &Path, request: &Request) -> Result<(), Failure> {
    let folder = LaunchFolder::create(dir)?;
    folder.write_request(request)?;
    let mut signals = Signals::new([SIGWINCH, SIGINT, SIGTERM, SIGHUP])?;
    let mut child = Command::new(installed_program()?).arg(COMMAND).arg(folder.dir()).spawn()?;
    while child.try_wait()?.is_none() {
        for signal in signals.pending() {
            if signal == SIGWINCH {
                let _ = kill_process_group(Pid::from_child(&child), Signal::WINCH);
            } else {
                folder.ask_to_stop();
            }
        }
        thread::sleep(TICK);
    }
    match folder.result()?.map(|outcome| outcome.ending) {
        Some(Ending::Failed { error, .. }) if error.code != Code::Cancelled => Err(error),
        Some(_) => Ok(()),
        None => Err(Failure::new(Code::Io, "the process that held the agent's interface was killed")),
    }
}

/// Carries out the request in `dir`, and leaves its result there. The interface ends with the process that asked for it.
pub fn serve(dir: &Path, make_host: impl FnOnce(&Request) -> Result<Arc<dyn Host>, Failure>) -> Result<(), Failure> {
    let parent = getppid();
    rustix::process::setsid().map_err(std::io::Error::from)?;
    let (folder, stop) = (LaunchFolder::at(dir), Stop::default());
    let (watched, watcher) = (folder.clone(), stop.clone());
    thread::Builder::new().spawn(move || {
        while getppid() == parent && !watched.is_asked_to_stop() {
            thread::sleep(TICK);
        }
        watcher.request();
    })?;
    let outcome = folder.request().and_then(|request| {
        let host = make_host(&request)?;
        Ok(execute_for_person(&Context::new(request, dir.to_owned(), host, stop)?))
    });
    folder.write_result(&outcome.unwrap_or_else(Outcome::from), false)
}

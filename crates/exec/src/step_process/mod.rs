//! Runs a launch in a detached copy of this program, so that its work and its result outlive the engine.
//!
//! The two sides meet only in the attempt's folder. The engine takes the folder's lock and hands it, still held, to
//! the step process. So whoever holds the lock knows that no step process is alive or about to be.

mod serve;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use rondo_machine::{Code, Continuation, Ending, Failure, Mail, Outcome, Reason};
use rondo_sandbox::process::TAG;
use rondo_sandbox::process::tree::{Tree, folder_tag};
use rondo_sandbox::{Stop, logs};

pub use self::serve::serve;
use crate::confine;
use crate::launch_folder::{INPUT_FILE, LaunchFolder};
pub use crate::program::installed_program;
use crate::request::Request;

/// The hidden command that calls [`serve`] with the folder that follows it.
pub const COMMAND: &str = "__step";

/// The outcome of the launch whose folder is `dir`. It is started only if it never was.
pub fn run(dir: &Path, request: impl FnOnce() -> Result<Request, Failure>, stop: &Stop) -> Outcome {
    attend(dir, request, stop).unwrap_or_else(Outcome::from)
}

/// The request of the launch whose folder is `dir`, if its step process ever began the work.
pub fn begun(dir: &Path) -> Option<Request> {
    let folder = LaunchFolder::at(dir);
    if !folder.is_running() {
        let lock = folder.lock().ok()?;
        if !folder.has_started(&lock).ok()? {
            return None;
        }
    }
    folder.request().ok()
}

/// Asks the step process of the launch whose folder is `dir` to stop, if there is one.
pub fn ask_to_stop(dir: &Path) {
    LaunchFolder::at(dir).ask_to_stop();
}

/// Gives new mail to the agent of the launch whose folder is `dir`, which need not have begun.
pub fn tell(dir: &Path, mail: &Mail) -> Result<(), Failure> {
    LaunchFolder::create(dir)?.write_mail(mail)
}

/// The ids of the messages that have reached the agent of the launch whose folder is `dir`.
pub fn delivered(dir: &Path) -> Vec<String> {
    LaunchFolder::at(dir).delivered()
}

/// Whether the step process of the launch whose folder is `dir` is at work.
pub fn is_running(dir: &Path) -> bool {
    LaunchFolder::at(dir).is_running()
}

/// Starts the launch's step process unless one ever began, waits for it, and reads its result.
fn attend(dir: &Path, request: impl FnOnce() -> Result<Request, Failure>, stop: &Stop) -> Result<Outcome, Failure> {
    if stop.is_requested() && !dir.exists() {
        return Err(Failure::cancelled());
    }
    let folder = LaunchFolder::create(dir)?;
    let to_stop = folder.clone();
    let _watch = stop.watch(move || to_stop.ask_to_stop());
    let mut lock = folder.lock()?;
    if !folder.has_started(&lock)? {
        folder.forget_stop();
        if stop.is_requested() {
            return Err(Failure::cancelled());
        }
        folder.write_request(&request()?)?;
        let status = spawn_and_wait(folder.dir(), lock)
            .map_err(|error| Failure::new(Code::Io, format!("cannot start a step process: {error}")))?;
        lock = folder.lock()?;
        if status.code().is_some() && !folder.has_result() {
            clear_away(folder.dir());
            let failure = Failure::new(Code::Io, format!("the step process left no result ({status})"));
            return Err(failure.with_stderr(folder.last_error()));
        }
    }
    let outcome = folder.result()?.unwrap_or_else(|| {
        clear_away(folder.dir());
        Failure::cancelled().into()
    });
    drop(lock);
    // This engine did not ask for the stop: the machine shut down, or an earlier engine died before recording it.
    if matches!(&outcome.ending, Ending::Failed { error, .. } if error.code == Code::Cancelled) && !stop.is_requested()
    {
        let reason = folder.question().map_or(Reason::CutOff, Reason::Asked);
        let cut_off = Continuation { reason, conversation: folder.conversation() };
        return Ok(Outcome { ending: Ending::Again(cut_off), ..outcome });
    }
    Ok(outcome)
}

/// Removes what a step process leaves when its work does not end in order.
fn clear_away(dir: &Path) {
    Tree::of_folder(dir).end(std::thread::sleep);
    confine::remove_abandoned_scratch(dir);
    let _ = std::fs::remove_file(dir.join(INPUT_FILE));
}

/// Starts a step process that holds `lock`, and waits until it exits.
fn spawn_and_wait(dir: &Path, lock: File) -> io::Result<ExitStatus> {
    let installed = installed_program()?;
    // The running image, which reads this engine's files even if an upgrade has replaced it on disk.
    let program = if cfg!(target_os = "linux") { Path::new("/proc/self/exe") } else { &installed };
    let stderr = File::options().append(true).create(true).open(dir.join(logs::STDERR))?;
    let mut command = Command::new(program);
    command.arg0(&installed).arg(COMMAND).arg(dir).env(TAG, folder_tag(dir));
    let mut child = command.stdin(lock).stdout(Stdio::null()).stderr(stderr).spawn()?;
    drop(command);
    child.wait()
}

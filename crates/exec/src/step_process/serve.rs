//! The step process itself.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rondo_machine::{Code, Ending, Failure, Outcome};
use rondo_sandbox::Stop;
use rondo_sandbox::process::tree;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::launch_folder::LaunchFolder;
use crate::{Context, Host, Request, execute};

/// How often it looks for a request to stop. The end of the work is noticed at once.
const TICK: Duration = Duration::from_millis(50);
/// How long work may go on after a request to stop, before it is abandoned.
const PATIENCE: Duration = Duration::from_secs(15);
/// The result of longer work is synced. For shorter work a sync would cost more than the work, and add little: the
/// engine syncs its journal next, and a power cut before that repeats the step as it would have a moment earlier.
const WORTH_A_SYNC: Duration = Duration::from_millis(250);

/// Carries out the request in `dir` and leaves its result there. Call it on the main thread, and then exit.
///
/// An error means that no result could be written. Print it to stderr, where the engine looks for the cause.
pub fn serve(dir: &Path, make_host: impl FnOnce(&Request) -> Result<Arc<dyn Host>, Failure>) -> Result<(), Failure> {
    // Out of reach of the terminal, and of signals to the engine's process group.
    rustix::process::setsid().map_err(std::io::Error::from)?;
    // Stdin is the lock. No child may keep it held once this process is gone.
    rustix::io::fcntl_setfd(std::io::stdin(), rustix::io::FdFlags::CLOEXEC).map_err(std::io::Error::from)?;
    tree::adopt_orphans();
    let began = Instant::now();
    let folder = LaunchFolder::at(dir);
    let outcome = folder.request().and_then(|request| {
        let host = make_host(&request)?;
        supervise(&folder, Context::new(request, dir.to_owned(), host, Stop::default())?)
    });
    folder.write_result(&outcome.unwrap_or_else(Outcome::from), began.elapsed() >= WORTH_A_SYNC)?;
    // It only saves room.
    let _ = folder.drop_rounds();
    Ok(())
}

/// Runs the launch on a thread, and passes on signals and requests to stop.
fn supervise(folder: &LaunchFolder, context: Context) -> Result<Outcome, Failure> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    if folder.is_asked_to_stop() {
        return Err(Failure::cancelled());
    }
    folder.reserve_result()?;
    folder.mark_started()?;
    let stop = context.stop.clone();
    let (sender, finished) = mpsc::channel();
    thread::Builder::new().stack_size(8 << 20).spawn(move || drop(sender.send(execute(&context))))?;

    let mut stopped_at: Option<Instant> = None;
    let failure = loop {
        match finished.recv_timeout(TICK) {
            // After a signal, a failure is no verdict on the work: a shutdown has signalled its programs too.
            Ok(outcome) if matches!(outcome.ending, Ending::Failed { .. }) && signalled(&mut signals) => {
                return Ok(Outcome { ending: Failure::cancelled().into(), ..outcome });
            }
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Disconnected) => {
                break Failure::new(Code::Io, "the step process crashed").with_stderr(folder.last_error());
            }
            Err(RecvTimeoutError::Timeout) => tree::reap_adopted(),
        }
        if stop.is_requested() || signalled(&mut signals) || folder.is_asked_to_stop() {
            stop.request();
            if stopped_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                break Failure::cancelled();
            }
        }
    };
    super::clear_away(folder.dir());
    Err(failure)
}

/// Whether a signal to end has arrived since the last call.
fn signalled(signals: &mut Signals) -> bool {
    signals.pending().next().is_some()
}

//! Runs one child under supervision, and leaves nothing of it behind.

mod output;
mod supervise;
mod table;
#[cfg(test)]
mod tests;
pub mod tree;

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use rondo_machine::{Code, Failure};

pub use output::{Captured, LINE_LIMIT, Lines};
pub use supervise::{cannot_start, run};
pub use table::{TAG, inherited, inside_step};

/// How [`run`] feeds, limits and reads one child.
pub struct Options<'a> {
    /// What the child reads.
    pub stdin: Stdin,
    /// How long the child may run. The supervision's deadline applies as well.
    pub timeout: Option<Duration>,
    /// How long both streams may stay silent.
    pub idle_timeout: Option<Duration>,
    /// Sees each line of stdout that is not blank, before secrets are masked.
    pub on_line: Option<&'a mut dyn FnMut(&str) -> Flow>,
    /// Called several times a second, for what the child does without printing it.
    pub on_tick: Option<&'a mut dyn FnMut() -> Flow>,
    /// How many bytes of each stream to keep.
    pub keep: usize,
    /// Up to how many bytes a stream is also kept whole and unmasked, as [`Captured::whole`].
    pub keep_whole: Option<usize>,
    /// Set for a child that runs beside the step's own program, whose logs and orphans it leaves alone.
    pub aside: bool,
    /// False if its stdout is only data for the caller, and stays out of the logs.
    pub logs_stdout: bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            stdin: Stdin::Closed,
            timeout: None,
            idle_timeout: None,
            on_line: None,
            on_tick: None,
            keep: 1 << 20,
            keep_whole: None,
            aside: false,
            logs_stdout: true,
        }
    }
}

/// What a child reads on its standard input.
pub enum Stdin {
    /// Nothing.
    Closed,
    /// These bytes, and then the end.
    Bytes(Vec<u8>),
    /// The messages of a dialogue. Dropping the sender closes stdin, and dismisses a child that does not then exit.
    Channel(Receiver<Vec<u8>>),
    /// The same for a child that may go on working: dropping the sender only closes stdin.
    Messages(Receiver<Vec<u8>>),
    /// A person's keys. It has this terminal for all three streams and stays in this process's group, and nothing is
    /// logged.
    Terminal(OwnedFd),
}

/// What a callback wants to become of the child.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// It goes on.
    Continue,
    /// It is known to be at work: its silence so far does not count, and an earlier `EndAfter` is withdrawn.
    Busy,
    /// The caller has what it needs: the child has this long to exit, and timeouts no longer count.
    EndAfter(Duration),
    /// The same, and it is asked to wind up, as by Ctrl-C.
    Interrupt(Duration),
}

/// Why a child's run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// It ended by itself.
    Exited(ExitStatus),
    /// Ended at the caller's wish.
    Dismissed,
    /// It passed its timeout or the deadline.
    TimedOut,
    /// It was silent for too long.
    Idle,
    /// A stop was requested.
    Stopped,
}

/// A child that has ended, with what it printed.
#[derive(Debug)]
pub struct Finished {
    pub end: End,
    pub stdout: Captured,
    pub stderr: Captured,
    /// The time until the child ended, or was told to.
    pub duration: Duration,
}

impl Finished {
    /// The child's exit code, if it exited by itself.
    pub fn exit_code(&self) -> Option<i32> {
        if let End::Exited(status) = self.end { status.code() } else { None }
    }

    /// What went wrong, unless the child exited with 0 or was dismissed. `name` is what people call it.
    pub fn failure(&self, name: &str) -> Option<Failure> {
        let seconds = self.duration.as_secs_f64();
        let (code, what) = match self.end {
            End::Dismissed => return None,
            End::Stopped => return Some(Failure::cancelled()),
            End::TimedOut => (Code::Timeout, format!("timed out after {seconds:.1} s")),
            End::Idle => (Code::IdleTimeout, format!("was silent for too long, and was ended after {seconds:.1} s")),
            End::Exited(status) => match status.code() {
                Some(0) => return None,
                Some(code) => (Code::Failed, format!("exited with code {code}")),
                None => (Code::Failed, format!("was ended by signal {}", status.signal().unwrap_or_default())),
            },
        };
        Some(Failure::new(code, format!("`{name}` {what}")).with_stderr(self.stderr.tail()))
    }
}

//! A process under test, and what it printed.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

/// Far more than anything should take, also on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// Panics, naming `what`, if the condition never holds.
#[track_caller]
pub fn wait_until(what: &str, holds: impl FnMut() -> bool) {
    assert!(eventually(holds), "gave up waiting until {what}");
}

fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
    true
}

/// Its output goes to files, so it can be read at any time. Dropping it kills the process.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug, Clone)]
pub struct Ran {
    /// The signal's number, negated, if one ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    /// Its stdin is closed.
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let [out, err] = [&stdout, &stderr].map(|file| file.reopen().expect("the file exists"));
        let child = command.stdin(Stdio::null()).stdout(out).stderr(err).spawn().expect("the program starts");
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process has not been waited for");
    }

    /// So far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// So far.
    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        let ended = eventually(|| !matches!(self.child.try_wait(), Ok(None)));
        assert!(ended, "the process did not end; its stderr:\n{}", self.stderr());
        let status = self.child.wait().expect("the process has ended");
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap_or_default());
        Ran { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// `kill -9` of this process alone.
    pub fn kill(self) -> Ran {
        self.signal(Signal::KILL);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).expect("the file exists")).into_owned()
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}\n{self}");
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn tells(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    /// Stdout, which must be exactly one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON: {error}\n{self}"))
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

//! Where text goes and typed lines come from: this process's own terminal, or a remote client's.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use serde::{Deserialize, Serialize};

use super::keyboard::{self, Keyboard};

static REDIRECTED: OnceLock<Arc<dyn Terminal>> = OnceLock::new();

/// The input and output of the person who gave the command.
pub trait Terminal: Send + Sync {
    fn screen(&self) -> Screen;

    fn write_stdout(&self, data: &[u8]) -> io::Result<()>;

    /// It cannot fail: a run does not stop because nobody is reading its progress.
    fn write_stderr(&self, text: &str);

    /// Waits for a typed line. Gives `None` at the end of the input.
    fn read_line(&self) -> Option<String>;

    /// Drops the keys that were pressed and not yet read.
    fn discard_typed(&self);

    /// Gives each key from now on, for an agent's own interface.
    fn lend(&self) -> io::Result<Keyboard>;

    /// Shows what that interface has printed, as it is.
    fn show(&self, printed: &[u8]) -> io::Result<()>;

    /// Undoes [`Self::lend`].
    fn take_back(&self);
}

/// What a terminal can do.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Screen {
    pub stdout_is_terminal: bool,
    pub stdout_width: Option<u16>,
    pub stdout_has_colour: bool,
    /// Rows and columns.
    pub stderr_size: (u16, u16),
    pub stderr_has_colour: bool,
    /// Stderr is a terminal that can move its cursor.
    pub can_redraw: bool,
    /// A person can read and type: this is not a pipe or the background.
    pub is_attended: bool,
}

impl Screen {
    pub fn current() -> Self {
        current().screen()
    }
}

/// Sends all input and output of this process through `terminal`, from now on.
pub fn redirect(terminal: Arc<dyn Terminal>) {
    let screen = REDIRECTED.get_or_init(|| terminal).screen();
    console::set_colors_enabled(screen.stdout_has_colour);
    console::set_colors_enabled_stderr(screen.stderr_has_colour);
}

/// The terminal of the person who gave the command.
pub fn current() -> &'static dyn Terminal {
    match REDIRECTED.get() {
        Some(terminal) => terminal.as_ref(),
        None => &StandardStreams,
    }
}

/// This process's own stdin, stdout and stderr.
struct StandardStreams;

impl Terminal for StandardStreams {
    fn screen(&self) -> Screen {
        let in_foreground = || tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp());
        Screen {
            stdout_is_terminal: io::stdout().is_terminal(),
            stdout_width: console::Term::stdout().size_checked().map(|(_, width)| width),
            stdout_has_colour: console::colors_enabled(),
            stderr_size: console::Term::stderr().size(),
            stderr_has_colour: console::colors_enabled_stderr(),
            can_redraw: io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|kind| kind != "dumb"),
            is_attended: io::stderr().is_terminal() && in_foreground(),
        }
    }

    fn write_stdout(&self, data: &[u8]) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(data)?;
        stdout.flush()
    }

    fn write_stderr(&self, text: &str) {
        let _ = io::stderr().write_all(text.as_bytes());
    }

    fn read_line(&self) -> Option<String> {
        io::stdin().lines().next()?.ok()
    }

    fn discard_typed(&self) {
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    }

    fn lend(&self) -> io::Result<Keyboard> {
        keyboard::lend()
    }

    fn show(&self, printed: &[u8]) -> io::Result<()> {
        self.write_stdout(printed)
    }

    fn take_back(&self) {
        keyboard::take_back();
    }
}

//! What the person's terminal can do, and what they type. It is on another machine when they are a guest.

use std::io::{self, IsTerminal};

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use serde::{Deserialize, Serialize};

use crate::remote::guest;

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
        guest().map_or_else(Self::own, |guest| guest.screen())
    }

    fn own() -> Self {
        let in_foreground = || tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp());
        Self {
            stdout_is_terminal: io::stdout().is_terminal(),
            stdout_width: console::Term::stdout().size_checked().map(|(_, width)| width),
            stdout_has_colour: console::colors_enabled(),
            stderr_size: console::Term::stderr().size(),
            stderr_has_colour: console::colors_enabled_stderr(),
            can_redraw: io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|kind| kind != "dumb"),
            is_attended: io::stderr().is_terminal() && in_foreground(),
        }
    }
}

/// `None` at the end of the input.
pub fn read_line() -> Option<String> {
    guest().map_or_else(|| io::stdin().lines().next()?.ok(), |guest| guest.read_line())
}

/// Drops the keys that were pressed and not yet read.
pub fn discard_typed() {
    match guest() {
        Some(guest) => guest.discard_typed(),
        None => _ = tcflush(io::stdin(), QueueSelector::IFlush),
    }
}

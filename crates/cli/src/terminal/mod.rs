//! All that reaches stdout and stderr goes through here. Results go to stdout, and the rest to stderr.

pub mod format;
mod screen;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rondo_runtime::{Error, ErrorKind, Result};
use serde::Serialize;

pub use screen::{Screen, discard_typed, read_line};
pub use table::{Table, facts};
pub use text::{Text, Tone};

use crate::remote::guest;

static HAS_SAID: AtomicBool = AtomicBool::new(false);
static STDOUT_FAULT: OnceLock<io::Error> = OnceLock::new();

/// A line on stdout.
pub fn say(text: impl Into<Text>) {
    write_stdout(&(text.into().render(console::colors_enabled()) + "\n"));
}

/// Text that another program may read: exact in a pipe or file, and `shown` on a terminal.
pub fn say_exactly(data: &str, shown: impl FnOnce(&str) -> Text) {
    match data {
        "" => {}
        _ if Screen::current().stdout_is_terminal => say(shown(data.strip_suffix('\n').unwrap_or(data))),
        _ => write_stdout(data),
    }
}

pub fn say_json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(json) => write_stdout(&(escape_controls(json) + "\n")),
        Err(error) => drop(STDOUT_FAULT.set(error.into())),
    }
}

/// JSON lets the controls from DEL upward stand bare, and some terminals obey them.
fn escape_controls(json: String) -> String {
    let is_bare = |c: char| c >= '\x7f' && c.is_control();
    if !json.contains(is_bare) {
        return json;
    }
    json.chars().map(|c| if is_bare(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// A line on stderr.
pub fn note(text: impl Into<Text>) {
    write_stderr(&(text.into().render(console::colors_enabled_stderr()) + "\n"));
}

pub fn warn(message: impl Display) {
    note(Tone::Caution.on("warning: ") + message.to_string());
}

pub fn error(message: impl Display) -> Text {
    Tone::Bad.on("error: ") + Tone::Strong.on(message)
}

pub fn hint(message: impl Display) -> Text {
    Tone::Active.on("hint: ") + message.to_string()
}

fn write_stdout(text: &str) {
    HAS_SAID.store(true, Ordering::Relaxed);
    if let Some(guest) = guest() {
        return guest.write_stdout(text);
    }
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        let _ = STDOUT_FAULT.set(error);
    }
}

/// A run does not stop because nobody is reading its progress.
pub fn write_stderr(rendered: &str) {
    match guest() {
        Some(guest) => guest.write_stderr(rendered),
        None => _ = io::stderr().write_all(rendered.as_bytes()),
    }
}

/// What a server rendered. It is exact in a pipe or file, and a terminal does not have to trust it.
pub fn relay_stdout(rendered: &str) {
    if io::stdout().is_terminal() { write_stdout(&text::tamed(rendered)) } else { write_stdout(rendered) }
}

pub fn relay_stderr(rendered: &str) {
    write_stderr(&text::tamed(rendered));
}

/// Notes that the reader has left.
pub fn close_stdout() {
    let _ = STDOUT_FAULT.set(io::ErrorKind::BrokenPipe.into());
}

pub fn has_said() -> bool {
    HAS_SAID.load(Ordering::Relaxed)
}

/// A reader that left early, as `head` does, is no failure. A full disk is.
pub fn check_stdout() -> Result<()> {
    match STDOUT_FAULT.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => Err(Error::new(ErrorKind::Internal, format!("cannot write the output: {error}"))),
        None => Ok(()),
    }
}

pub fn stdout_is_open() -> bool {
    STDOUT_FAULT.get().is_none()
}

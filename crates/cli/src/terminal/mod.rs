//! All that reaches stdout and stderr goes through here. Results go to stdout, and the rest to stderr.

mod device;
pub mod format;
mod keyboard;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rondo_runtime::{Error, ErrorKind, Result};
use serde::Serialize;

pub use device::{Screen, Terminal, current, redirect};
pub use keyboard::Keyboard;
pub use table::{Table, facts};
pub use text::{Text, Tone};

static HAS_SAID: AtomicBool = AtomicBool::new(false);
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// A line on stdout.
pub fn say(text: impl Into<Text>) {
    write_stdout(text.into().render(console::colors_enabled()) + "\n");
}

/// Text that another program may read: exact in a pipe or file, and `shown` on a terminal.
pub fn say_exactly(data: &str, shown: impl FnOnce(&str) -> Text) {
    match data {
        "" => {}
        _ if Screen::current().stdout_is_terminal => say(shown(data.strip_suffix('\n').unwrap_or(data))),
        _ => write_stdout(data),
    }
}

/// Copies `data` to stdout as it is, and gives how many bytes that were. It is not for a terminal.
pub fn say_bytes(data: impl Read) -> io::Result<u64> {
    const PIECE: u64 = 64 * 1024;
    let (mut data, mut count) = (BufReader::new(data), 0);
    while stdout_is_open() {
        // A piece ends with a line where it can, so that text stays text on its way to a remote client.
        let mut piece = Vec::new();
        data.by_ref().take(PIECE).read_to_end(&mut piece)?;
        data.by_ref().take(PIECE).read_until(b'\n', &mut piece)?;
        if piece.is_empty() {
            break;
        }
        write_stdout(&piece);
        count += piece.len() as u64;
    }
    Ok(count)
}

/// A value on stdout, as indented JSON.
pub fn say_json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(json) => write_stdout(escape_controls(json) + "\n"),
        Err(error) => drop(STDOUT_ERROR.set(error.into())),
    }
}

/// Escapes the controls from DEL upward, which JSON lets stand bare and some terminals obey.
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

fn write_stdout(data: impl AsRef<[u8]>) {
    HAS_SAID.store(true, Ordering::Relaxed);
    if let Err(error) = device::current().write_stdout(data.as_ref()) {
        let _ = STDOUT_ERROR.set(error);
    }
}

/// Writes rendered text to stderr as it is.
pub fn write_stderr(rendered: &str) {
    device::current().write_stderr(rendered);
}

/// Waits for a typed line. Gives `None` at the end of the input.
pub fn read_line() -> Option<String> {
    device::current().read_line()
}

/// Drops the keys that were pressed and not yet read.
pub fn discard_typed() {
    device::current().discard_typed();
}

/// Prints what a server rendered. It is exact in a pipe or file, and a terminal does not have to trust it.
pub fn relay_stdout(rendered: &[u8]) {
    if io::stdout().is_terminal() {
        write_stdout(&*text::without_unsafe_escapes(&String::from_utf8_lossy(rendered)))
    } else {
        write_stdout(rendered)
    }
}

pub fn relay_stderr(rendered: &str) {
    write_stderr(&text::without_unsafe_escapes(rendered));
}

/// Notes that the reader has left.
pub fn close_stdout() {
    let _ = STDOUT_ERROR.set(io::ErrorKind::BrokenPipe.into());
}

/// Whether anything was written to stdout.
pub fn has_said() -> bool {
    HAS_SAID.load(Ordering::Relaxed)
}

/// Fails if stdout could not be written, as on a full disk. A reader that left early, as `head` does, is no failure.
pub fn check_stdout() -> Result<()> {
    match STDOUT_ERROR.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => Err(Error::new(ErrorKind::Internal, format!("cannot write the output: {error}"))),
        None => Ok(()),
    }
}

/// Whether anybody still reads stdout.
pub fn stdout_is_open() -> bool {
    STDOUT_ERROR.get().is_none()
}

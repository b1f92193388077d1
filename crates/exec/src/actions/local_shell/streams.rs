//! What a command printed, as its step's output: all of it, or a value that fails whoever reads it.

use rondo_machine::{Code, Failure};
use rondo_sandbox::process::{Captured, Finished, Options};
use rondo_spec::json::{self, JsonError};
use rondo_spec::withheld::unreadable;
use serde_json::Value;

const LIMIT_MIB: usize = 16;
/// How much of the end of each stream `tail` holds.
const TAIL_BYTES: usize = 8 * 1024;

/// How much to keep of a command's streams.
pub(super) fn options() -> Options<'static> {
    Options { keep: 2 * TAIL_BYTES, keep_whole: Some(LIMIT_MIB << 20), ..Options::default() }
}

/// The stream's text, or why there is none.
fn whole_text(stream: &Captured) -> Result<&str, String> {
    let bytes = stream.whole.as_ref().ok_or_else(|| format!("is over the limit of {LIMIT_MIB} MiB"))?;
    str::from_utf8(bytes).map_err(|error| format!("is not UTF-8 text at byte {}", error.valid_up_to()))
}

/// The value of `stdout` or `stderr`.
pub(super) fn take_text(stream: &mut Captured) -> Value {
    let value = match whole_text(stream) {
        Ok(text) => text.into(),
        Err(why) => unreadable(&format!("{why}; read `tail` for its end, or have the command write a file")),
    };
    stream.whole = None;
    value
}

/// The end of stdout and then that of stderr, for a person or an agent to read.
pub(super) fn tail(finished: &Finished) -> String {
    let mut tail = String::new();
    for Captured { text, .. } in [&finished.stdout, &finished.stderr] {
        if !tail.is_empty() && !tail.ends_with('\n') && !text.is_empty() {
            tail.push('\n');
        }
        tail.push_str(&text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]);
    }
    tail
}

/// The value of `json`.
pub(super) fn parse_json(stdout: &Captured) -> Result<Value, Failure> {
    let refuse = |why: String| Failure::new(Code::InvalidOutput, format!("`parse: json` is set, but stdout {why}"));
    json::parse_text(whole_text(stdout).map_err(refuse)?).map_err(|fault| {
        let failure = refuse(fault.to_string());
        match fault {
            JsonError::Syntax(_) => failure.with_hint("print one JSON value, and send everything else to stderr"),
            JsonError::Inexact(_) => failure,
            _ => failure.with_hint("print a smaller or flatter value, or write it to a file"),
        }
    })
}

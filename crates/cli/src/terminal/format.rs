//! Times, amounts and commands in words.

use rondo_runtime::RunStatus;
pub use rondo_runtime::words::*;

use super::{Text, Tone};

pub fn status(status: RunStatus) -> Text {
    let tone = match status {
        RunStatus::Completed => Tone::Good,
        RunStatus::Failed => Tone::Bad,
        RunStatus::InProgress | RunStatus::Queued => Tone::Active,
        RunStatus::Waiting | RunStatus::Interrupted => Tone::Caution,
        RunStatus::Prepared | RunStatus::Cancelled => Tone::Faint,
    };
    tone.on(status.name())
}

/// A word of a command that can be pasted into a shell.
pub fn quoted(word: impl ToString) -> String {
    let word = word.to_string();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A unified diff in colour.
pub fn diff(diff: &str) -> Text {
    Text::lines(diff.lines().map(|line| match line.as_bytes() {
        [b'd', b'i', b'f', b'f', ..] => Tone::Strong.on(line),
        [b'@', ..] => Tone::Active.on(line),
        [b'+', ..] => Tone::Good.on(line),
        [b'-', ..] => Tone::Bad.on(line),
        _ => line.into(),
    }))
}

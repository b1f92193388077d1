//! What an agent or a model did and said, in events that are the same for every provider.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rondo_machine::{Message, Usage};
use rondo_sandbox::{Supervision, logs};
use rondo_spec::text::shortened;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The version of the events that this release writes.
const VERSION: u32 = 1;

/// How many characters of one text a brief transcript shows.
const BRIEF_LENGTH: usize = 4000;
/// How many of the last lines of a tool's output it shows, after a success and after a failure.
const BRIEF_LINES: (usize, usize) = (3, 20);

/// One line of a transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened in a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// What Rondo sent.
    Prompt {
        text: String,
    },
    /// What the model said.
    Message {
        text: String,
    },
    /// What the model thought. It is never the answer.
    Reasoning {
        text: String,
    },
    /// `subject` is what the call is about, such as a command or a path.
    ToolCall {
        id: String,
        name: String,
        subject: String,
        input: Value,
    },
    /// The end of the call with the same `id`.
    ToolResult {
        id: String,
        failed: bool,
        exit_code: Option<i64>,
        output: String,
    },
    FileEdit {
        path: String,
    },
    /// What the launch has used so far.
    Usage {
        input_tokens: u64,
        cached_input_tokens: u64,
        output_tokens: u64,
        cost_usd: Option<f64>,
        cost_is_upper_bound: bool,
    },
    /// How much of a reply has arrived.
    Progress {
        characters: u64,
    },
    /// A call to the model is made again.
    Retry {
        reason: String,
    },
    /// A call of a tool was not allowed.
    Denial {
        reason: String,
    },
    /// What Rondo has to say about the turn.
    Note {
        text: String,
    },
    /// Why the turn brought no answer.
    Error {
        message: String,
    },
}

/// How much of a transcript to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Messages, calls, and the end of each result.
    Brief,
    /// Everything, uncut.
    Full,
}

impl Event {
    /// The event for a launch that has used this much.
    pub fn usage(usage: Usage) -> Self {
        Self::Usage {
            input_tokens: usage.input_tokens,
            cached_input_tokens: usage.cached_input_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage.cost_usd(),
            cost_is_upper_bound: usage.overpriced_calls > 0,
        }
    }

    /// What the launch had used, if this event tells.
    pub fn used(&self) -> Option<Usage> {
        let &Self::Usage { input_tokens, cached_input_tokens, output_tokens, cost_usd, cost_is_upper_bound } = self
        else {
            return None;
        };
        let call = Usage::call(input_tokens, output_tokens, cost_usd);
        Some(Usage { cached_input_tokens, overpriced_calls: cost_is_upper_bound.into(), ..call })
    }

    /// Whether it is the note that a person's `message` has arrived.
    pub fn is_note_of(&self, message: &Message) -> bool {
        matches!(self, Self::Note { text } if text.starts_with(&crate::envelope::tag(message)))
    }

    /// Whether it tells of something that went wrong.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::ToolResult { failed: true, .. } | Self::Denial { .. } | Self::Error { .. })
    }

    /// The event in words. `None` for one that `detail` leaves out.
    pub fn shown(&self, detail: Detail) -> Option<String> {
        let is_full = detail == Detail::Full;
        let text = match self {
            Self::Prompt { .. } | Self::Reasoning { .. } | Self::Usage { .. } if !is_full => return None,
            Self::Progress { .. } => return None,
            Self::Prompt { text } => format!("prompt:{}", indented(text.lines())),
            Self::Reasoning { text } => format!("reasoning:{}", indented(text.lines())),
            Self::Message { text } | Self::Note { text } => text.trim().to_owned(),
            Self::ToolCall { name, subject, input, .. } => {
                let input = if is_full && !input.is_null() { format!("\n  input: {input}") } else { String::new() };
                format!("→ {}{input}", format!("{name} {subject}").trim())
            }
            Self::ToolResult { failed, exit_code, output, .. } => result(*failed, *exit_code, output, detail),
            Self::FileEdit { path } => format!("  edited {path}"),
            Self::Usage { input_tokens, cached_input_tokens, output_tokens, cost_usd, cost_is_upper_bound } => {
                let bound = if *cost_is_upper_bound { "at most " } else { "" };
                let cost = cost_usd.map(|usd| format!(", {bound}${usd:.4}")).unwrap_or_default();
                format!("so far: {input_tokens} tokens in ({cached_input_tokens} cached), {output_tokens} out{cost}")
            }
            Self::Retry { reason } => format!("retrying: {reason}"),
            Self::Denial { reason } => format!("denied: {reason}"),
            Self::Error { message } => format!("error: {message}"),
        };
        Some(if is_full { text } else { shortened(&text, BRIEF_LENGTH) })
    }
}

/// Whether the `input` of an [`Event::ToolCall`] is that of a shell, under the names that the CLIs' tools have for it.
pub fn is_command(input: &Value) -> bool {
    ["command", "cmd"].iter().any(|key| input.get(key).is_some())
}

/// The text that a call with this `input` replaces in a file, and what it puts there, likewise.
pub fn replacement_in(input: &Value) -> Option<(&str, &str)> {
    let text = |keys: &[&str]| keys.iter().find_map(|key| input.get(key)?.as_str());
    text(&["file_path", "filePath", "path"])?;
    Some((text(&["old_string", "oldString"]).unwrap_or_default(), text(&["new_string", "newString", "content"])?))
}

/// How a call ended, and its output or the end of it.
fn result(failed: bool, exit_code: Option<i64>, output: &str, detail: Detail) -> String {
    let verdict = match (failed, exit_code) {
        (false, _) => "ok".to_owned(),
        (true, Some(code)) => format!("failed with exit code {code}"),
        (true, None) => "failed".to_owned(),
    };
    let lines: Vec<_> = output.trim_end().lines().map(str::trim_end).collect();
    if detail == Detail::Full {
        return format!("  {verdict}{}", indented(lines));
    }
    let hidden = lines.len().saturating_sub(if failed { BRIEF_LINES.1 } else { BRIEF_LINES.0 });
    let note = if hidden > 0 {
        format!(" (the last {} of {} lines)", lines.len() - hidden, lines.len())
    } else {
        String::new()
    };
    format!("  {verdict}{note}{}", indented(lines[hidden..].iter().map(|line| shortened(line, 180))))
}

/// Each line after a line break and a margin.
fn indented(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("\n  │ {}", line.as_ref())).collect()
}

/// Adds an event to the transcript of a launch, with its secrets masked.
pub fn record(supervision: &Supervision, event: Event) {
    if matches!(&event, Event::Message { text } | Event::Reasoning { text } if text.trim().is_empty()) {
        return;
    }
    let entry = supervision.secrets.mask_value(json!(Entry { version: VERSION, at: Timestamp::now(), event }));
    // Paid work is not failed over its transcript.
    let _ = supervision.log(logs::EVENTS).append(format!("{entry}\n").as_bytes());
}

/// Reads the transcript of a launch, also while it grows.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    offset: u64,
}

impl Reader {
    /// Starts at the beginning of the transcript in the launch's folder `dir`.
    pub fn of(dir: &Path) -> Self {
        Self::of_file(dir.join(logs::EVENTS))
    }

    /// Starts at the beginning of any file of JSON lines.
    pub(crate) fn of_file(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// Gives `take` the entries that are new. It passes over those that a crash cut short or a later release wrote.
    pub fn catch_up(&mut self, mut take: impl FnMut(Entry)) -> io::Result<()> {
        self.new_lines(|line| {
            if let Ok(entry @ Entry { version: VERSION, .. }) = serde_json::from_str(line) {
                take(entry);
            }
        })
    }

    /// Gives `take` each whole line that is new. A file that does not exist yet has none.
    pub(crate) fn new_lines(&mut self, mut take: impl FnMut(&str)) -> io::Result<()> {
        if !self.path.is_file() {
            return Ok(());
        }
        let mut file = BufReader::new(File::open(&self.path)?);
        file.seek(SeekFrom::Start(self.offset))?;
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            take(&String::from_utf8_lossy(&line));
            line.clear();
        }
        Ok(())
    }
}

/// Puts the transcript of a launch into words, also while it grows.
#[derive(Debug)]
pub struct Printer {
    reader: Reader,
    detail: Detail,
    /// Each call in one line, by its id.
    calls: HashMap<String, String>,
    /// The id of the call that was shown last, if nothing has been shown since.
    last_call: Option<String>,
}

impl Printer {
    /// Starts at the beginning of the transcript in the launch's folder `dir`.
    pub fn of(dir: &Path, detail: Detail) -> Self {
        Self { reader: Reader::of(dir), detail, calls: HashMap::new(), last_call: None }
    }

    /// Gives `take` each new event that is shown, with its words. A result that is apart from its call names that call.
    pub fn catch_up(&mut self, mut take: impl FnMut(&Event, String)) -> io::Result<()> {
        self.reader.catch_up(|Entry { event, .. }| {
            let Some(mut shown) = event.shown(self.detail) else { return };
            let last_call = self.last_call.take();
            match &event {
                Event::ToolCall { id, name, subject, .. } => {
                    let line = format!("{name} {}", subject.lines().next().unwrap_or_default());
                    self.calls.insert(id.clone(), shortened(line.trim(), 180));
                    self.last_call = Some(id.clone());
                }
                Event::ToolResult { id, .. } if last_call.as_ref() != Some(id) => {
                    shown = format!("← {}\n{shown}", self.calls.get(id).map_or("an earlier call", String::as_str));
                }
                Event::Usage { .. } => self.last_call = last_call,
                _ => {}
            }
            take(&event, shown);
        })
    }
}

/// About the last `bytes` of the brief transcript in the launch's folder `dir`.
pub fn brief_tail(dir: &Path, bytes: usize) -> io::Result<logs::Tail> {
    let mut text = String::new();
    Printer::of(dir, Detail::Brief).catch_up(|_, shown| text.extend([shown.as_str(), "\n"]))?;
    let start = text.ceil_char_boundary(text.len().saturating_sub(bytes));
    Ok(logs::Tail { text: text.split_off(start), cut: start > 0 })
}

/// Where a launch that is under way stands.
#[derive(Debug)]
pub struct Latest {
    reader: Reader,
    /// What it is doing, in one line.
    pub doing: Option<String>,
    pub usage: Usage,
}

impl Latest {
    /// Reads the transcript in the launch's folder `dir`.
    pub fn of(dir: &Path) -> Self {
        let mut latest = Self { reader: Reader::of(dir), doing: None, usage: Usage::default() };
        latest.catch_up();
        latest
    }

    /// Takes in what has happened since. A transcript that cannot be read tells nothing.
    pub fn catch_up(&mut self) {
        let _ = self.reader.catch_up(|Entry { event, .. }| {
            self.usage = event.used().unwrap_or(self.usage);
            let doing = match event {
                Event::Prompt { .. } => Some("waiting for the model".to_owned()),
                Event::Progress { characters } => Some(format!("writing its reply: {characters} characters")),
                Event::ToolResult { failed: false, .. } => None,
                event => event.shown(Detail::Brief).and_then(|text| Some(text.lines().next()?.trim().to_owned())),
            };
            self.doing = doing.or(self.doing.take());
        });
    }
}

#[cfg(test)]
mod tests {
    use rondo_sandbox::Secrets;

    use super::*;

    #[test]
    fn events_come_back_masked_and_a_line_that_is_not_whole_waits() {
        let dir = tempfile::tempdir().unwrap();
        let secrets = Secrets::new(["hunter2-hunter2".to_owned()]).unwrap();
        let supervision = Supervision { secrets, ..Supervision::logging_to(dir.path()) };
        let usage = Usage { cached_input_tokens: 4, ..Usage::call(10, 2, Some(0.5)) };
        record(&supervision, Event::usage(usage));
        record(&supervision, Event::Message { text: "It is hunter2-hunter2.\nYes.".into() });
        let mut log = supervision.log(logs::EVENTS);
        log.append(br#"{"version":1,"at":"2030-01-01T00:00:00Z","type":"retry","#).unwrap();
        let mut latest = Latest::of(dir.path());
        assert_eq!((latest.doing.as_deref(), latest.usage), (Some("It is [masked]."), usage));
        log.append(b"\"reason\":\"busy\"}\nnot an event\n").unwrap();
        latest.catch_up();
        assert_eq!(latest.doing.as_deref(), Some("retrying: busy"));
    }

    #[test]
    fn a_result_that_comes_late_names_its_call() {
        let dir = tempfile::tempdir().unwrap();
        let result = |failed| Event::ToolResult { id: "1".into(), failed, exit_code: None, output: String::new() };
        let call = Event::ToolCall { id: "1".into(), name: "Bash".into(), subject: "make".into(), input: Value::Null };
        for event in [call, result(false), Event::Message { text: "Waiting.".into() }, result(true)] {
            record(&Supervision::logging_to(dir.path()), event);
        }
        assert_eq!(brief_tail(dir.path(), 999).unwrap().text, "→ Bash make\n  ok\nWaiting.\n← Bash make\n  failed\n");
    }

    #[test]
    fn a_brief_result_keeps_the_verdict_and_the_end_and_a_full_one_everything() {
        let output: String = (1..=30).map(|n| format!("line {n}\n")).collect();
        let event = Event::ToolResult { id: "1".into(), failed: true, exit_code: Some(3), output };
        let brief = event.shown(Detail::Brief).unwrap();
        assert!(brief.starts_with("  failed with exit code 3 (the last 20 of 30 lines)\n  │ line 11\n"), "{brief}");
        assert_eq!(event.shown(Detail::Full).unwrap().lines().count(), 31);
    }
}

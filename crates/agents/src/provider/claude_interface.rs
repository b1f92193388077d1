//! What Claude Code's terminal interface needs before a person opens it, and what it may leave unsaid afterwards.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::process::Command;

use rondo_sandbox::home::{Item, PrivateFolder};
use serde_json::{Map, Value, json};

use super::mailbox::files_of;
use super::text;
use crate::transcript::Reader;

const NOTEBOOK: &str = ".claude.json";
/// How many of a key's last characters Claude Code knows it by.
const KEY_END_CHARS: usize = 20;

/// Notes in the private state `folder` that the key which `command` is given may be used. A turn uses it unasked, but the
/// interface would ask, with no as the default.
pub(super) fn approve_key(folder: &Path, command: &Command) -> io::Result<()> {
    let key = command.get_envs().find(|(name, _)| *name == "ANTHROPIC_API_KEY").and_then(|(_, key)| key?.to_str());
    let Some(key) = key.map(str::trim).filter(|key| !key.is_empty()) else { return Ok(()) };
    let end: String = key.chars().skip(key.chars().count().saturating_sub(KEY_END_CHARS)).collect();
    let folder = PrivateFolder::open(folder)?;
    let known = folder.read(Path::new(NOTEBOOK)).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut notebook: Map<String, Value> = known.unwrap_or_default();
    notebook.insert("customApiKeyResponses".into(), json!({"approved": [end], "rejected": []}));
    folder.put(Path::new(NOTEBOOK), &Item::File(Value::Object(notebook).to_string().into()))
}

/// Whether the interface has made calls since the last turn of `session` that the session's totals lack. It saves those
/// only as it exits, and not when it is killed.
pub(super) fn has_lost_calls(sessions: &Path, session: &str) -> bool {
    let mut account = Account::default();
    for file in files_of(sessions, session) {
        let _ = Reader::of_file(file).new_lines(|line| account.read(&serde_json::from_str(line).unwrap_or_default()));
    }
    account.has_lost_calls()
}

/// Compares the calls in a session's file with the totals there.
#[derive(Default)]
struct Account {
    /// The output tokens in the latest total.
    total: u64,
    /// Those of each call that the interface has made since, by its message's id.
    unsaved: HashMap<String, u64>,
    /// Whether a total has left calls out, as it does when the interface is opened again after it was cut off.
    is_short: bool,
}

impl Account {
    fn read(&mut self, entry: &Value) {
        let message = &entry["message"];
        match text(&entry["type"]) {
            "cost-state" => {
                let models = entry["modelUsage"].as_object().into_iter().flat_map(Map::values);
                let total: u64 = models.filter_map(|model| model["outputTokens"].as_u64()).sum();
                let unsaved: u64 = self.unsaved.drain().map(|(_, tokens)| tokens).sum();
                self.is_short |= total.saturating_sub(self.total) < unsaved;
                self.total = total;
            }
            // Those are Claude Code's own words.
            "assistant" if message["model"] == "<synthetic>" => {}
            "assistant" if entry["entrypoint"] == "cli" => {
                let tokens = message["usage"]["output_tokens"].as_u64().unwrap_or(0);
                self.unsaved.insert(text(&message["id"]).into(), tokens);
            }
            // A turn, which has reported what was lost before it.
            "assistant" => *self = Self { total: self.total, ..Self::default() },
            _ => {}
        }
    }

    fn has_lost_calls(&self) -> bool {
        self.is_short || !self.unsaved.is_empty()
    }
}

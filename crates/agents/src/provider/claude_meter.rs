//! What Claude Code's interface spends: the tokens from its session's files, and the cost from its status line.
//!
//! It saves the session's totals only as it exits by itself, so those cannot be relied on.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::claude_stream::count_session;
use super::interface::Meter;
use super::invocation::Invocation;
use super::mailbox::files_of;
use super::{dollars, text, tokens};
use crate::report::{Tally, Tokens, TurnReport};
use crate::transcript::Reader;

/// The file in the scratch folder that takes what the status line is told.
const STATUS: &str = ".claude-status";

pub(super) struct SessionMeter {
    /// The session's own files. Beside each is a folder with those of its subagents.
    own: Vec<PathBuf>,
    readers: BTreeMap<PathBuf, Reader>,
    /// The tokens of each call since the interface was opened, by its message's id.
    calls: HashMap<String, Tokens>,
    /// The session's saved totals when it was opened, and now.
    before: Tally,
    saved: Tally,
    status_file: Option<PathBuf>,
    /// The session's cost as the status line last heard it.
    cost_usd: Option<f64>,
}

impl SessionMeter {
    /// Begins after all that the session holds now.
    pub fn new(sessions: &Path, session: &str) -> Self {
        let mut meter = Self {
            own: files_of(sessions, session),
            readers: BTreeMap::new(),
            calls: HashMap::new(),
            before: Tally::default(),
            saved: Tally::default(),
            status_file: None,
            cost_usd: None,
        };
        meter.read_files();
        meter.calls.clear();
        meter.before = meter.saved;
        meter
    }

    /// Takes the place of the interface's status line, which alone is told the cost after each call.
    pub fn follow_cost(&mut self, command: &mut Command, scratch: &Path) {
        let line = json!({"type": "command", "command": format!(r#"cat > "$ORBIT_SCRATCH_DIR/{STATUS}""#)});
        command.args(["--settings", &json!({ "statusLine": line }).to_string()]);
        self.status_file = Some(scratch.join(STATUS));
    }

    fn read_files(&mut self) {
        let folders = self.own.iter().filter_map(|own| fs::read_dir(own.with_extension("").join("subagents")).ok());
        let of_subagents = folders.flatten().flatten().map(|entry| entry.path());
        for file in of_subagents.filter(|file| file.extension().is_some_and(|it| it == "jsonl")).chain(self.own.clone())
        {
            self.readers.entry(file.clone()).or_insert_with(|| Reader::of_file(file));
        }
        for reader in self.readers.values_mut() {
            let _ = reader.new_lines(|line| {
                let entry: Value = serde_json::from_str(line).unwrap_or_default();
                let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
                let message = &entry["message"];
                if entry["type"] == "cost-state" {
                    let mut report = TurnReport::default();
                    count_session(&entry["modelUsage"], dollars(&entry["totalCostUSD"]), &mut report);
                    self.saved = report.session_total;
                } else if entry["type"] == "assistant"
                    && let Some(used) = tokens(&message["usage"], &inputs, "cache_read_input_tokens", "output_tokens")
                {
                    let known = self.calls.entry(text(&message["id"]).into()).or_default();
                    *known = known.most(used);
                }
            });
        }
    }

    /// What the session has cost since it was opened, if its total is `now`.
    fn cost_since(&self, now: Option<f64>) -> Option<f64> {
        // A session that has tokens and no cost is of a model whose price is made up.
        let before = if self.before.tokens.is_some() { self.before.cost_usd? } else { 0.0 };
        Some((now? - before).max(0.0))
    }
}

impl Meter for SessionMeter {
    fn read(&mut self, _: &Invocation, report: &mut TurnReport) {
        self.read_files();
        let status = self.status_file.as_ref().filter(|file| file.is_file()).and_then(|file| fs::read(file).ok());
        let status: Value = status.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        self.cost_usd = dollars(&status["cost"]["total_cost_usd"]).or(self.cost_usd);
        let tokens = self.calls.values().copied().fold(Tokens::default(), Tokens::plus);
        report.spent = Tally { tokens: Some(tokens), cost_usd: self.cost_since(self.cost_usd) };
    }

    fn close(&mut self, invocation: &Invocation, report: &mut TurnReport) -> Option<Tally> {
        self.read(invocation, report);
        if self.saved == self.before {
            return Some(Tally::default());
        }
        // The totals also have the calls that it makes for its own ends, which are in no file.
        let tokens = self.saved.tokens.map(|now| now.since(self.before.tokens.unwrap_or_default()));
        let gained = Tally { tokens, cost_usd: self.cost_since(self.saved.cost_usd) };
        report.spent.tokens = tokens.into_iter().chain(report.spent.tokens).reduce(Tokens::most);
        report.spent.cost_usd = gained.cost_usd.or(report.spent.cost_usd);
        Some(gained)
    }
}

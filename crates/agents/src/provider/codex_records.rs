//! Reads the tokens of each model call from Codex's session files. It prints them only at the end, and without those of
//! its subagents.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::codex::usage;
use super::text;
use crate::report::{Tokens, TurnReport};
use crate::transcript::Reader;

/// The files of one session: its own, and one for each subagent.
pub(super) struct Records {
    folder: PathBuf,
    /// The session's own file. Names sort by time, so those of its subagents come after it.
    first: Option<PathBuf>,
    /// The files that have been looked at. Those of other sessions have no reader.
    files: BTreeMap<PathBuf, Option<Reader>>,
    /// The tokens of each call, by thread and response. A subagent's file may repeat its parent's history.
    calls: BTreeMap<(String, String), Tokens>,
}

impl Records {
    /// The records under Codex's home folder.
    pub fn under(home: &Path) -> Self {
        Self { folder: home.join("sessions"), first: None, files: BTreeMap::new(), calls: BTreeMap::new() }
    }

    /// Adds the calls that have been recorded since to the session's total.
    pub fn catch_up(&mut self, report: &mut TurnReport) {
        let Some(session) = &report.session else { return };
        self.find_files(session);
        for reader in self.files.values_mut().flatten() {
            let _ = reader.new_lines(|line| {
                if line.contains("token_usage_record")
                    && let Ok(record) = serde_json::from_str::<Value>(line)
                    && record["type"] == "token_usage_record"
                    && let Some(tokens) = usage(&record["payload"]["usage"])
                {
                    let key = ["thread_id", "response_id"].map(|key| text(&record["payload"][key]).to_owned());
                    self.calls.insert(key.into(), tokens);
                }
            });
        }
        report.calls = self.calls.len() as u64;
        if let Some(total) = self.calls.values().copied().reduce(Tokens::plus) {
            report.session_total.tokens = Some(total.most(report.session_total.tokens.unwrap_or_default()));
        }
    }

    fn find_files(&mut self, session: &str) {
        if self.first.is_none() {
            let ending = format!("{session}.jsonl");
            self.first = newest_first(&self.folder).find(|file| file.to_string_lossy().ends_with(&ending));
        }
        let Some(first) = &self.first else { return };
        for file in newest_first(&self.folder).take_while(|file| file >= first) {
            if !self.files.contains_key(&file)
                && let Some(owner) = session_of(&file)
            {
                let reader =
                    if owner == session || file == *first { Some(Reader::of_file(file.clone())) } else { None };
                self.files.insert(file, reader);
            }
        }
    }
}

fn newest_first(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(|a, b| b.cmp(a)).build();
    entries
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(|entry| entry.into_path())
}

/// The session that a file belongs to. `None` until its first line is whole.
fn session_of(file: &Path) -> Option<String> {
    let line = BufReader::new(File::open(file).ok()?).lines().next()?.ok()?;
    Some(text(&serde_json::from_str::<Value>(&line).ok()?["payload"]["session_id"]).to_owned())
}

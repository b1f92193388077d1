//! Reads from Gemini CLI's own files what it leaves out of the protocol: the tokens of each call, why a reply ended,
//! and the exit codes of commands.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{list, text};
use crate::report::{Tokens, TurnReport};
use crate::transcript::Reader;

/// How long to wait for a call to show in the telemetry, which is written once a second.
const PATIENCE: Duration = Duration::from_secs(10);

/// The files of one run of the program.
pub(super) struct Records {
    telemetry: PathBuf,
    offset: u64,
    /// How many calls of the agent itself the telemetry has told of.
    main_calls: u64,
    waiting_since: Option<Instant>,
    /// Set once a wait for the telemetry was in vain.
    is_silent: bool,
    /// Whether the agent's last reply ended at the limit on output tokens.
    pub is_cut: bool,
    /// The folder that holds each project's sessions.
    projects: Option<PathBuf>,
    session_file: Option<Reader>,
    /// The id of each command that failed, and its exit code.
    exit_codes: Vec<(String, i64)>,
}

impl Records {
    pub fn new(telemetry: PathBuf, projects: Option<PathBuf>) -> Self {
        Self {
            telemetry,
            offset: 0,
            main_calls: 0,
            waiting_since: None,
            is_silent: false,
            is_cut: false,
            projects,
            session_file: None,
            exit_codes: Vec::new(),
        }
    }

    /// Adds the calls that have been recorded since to `report`.
    pub fn catch_up(&mut self, report: &mut TurnReport) {
        let Some(bytes) = self.new_telemetry() else { return };
        let mut records = serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>();
        let start = self.offset;
        while let Some(Ok(record)) = records.next() {
            self.offset = start + records.byte_offset() as u64;
            let call = &record["attributes"];
            if call["event.name"] != "gemini_cli.api_response" {
                continue;
            }
            let count = |kind: &str| call[format!("{kind}_token_count")].as_u64().unwrap_or(0);
            let tokens = Tokens {
                input: count("input").saturating_add(count("tool")),
                cached: count("cached_content"),
                output: count("output").saturating_add(count("thoughts")),
            };
            report.spent.tokens = Some(tokens.plus(report.spent.tokens.unwrap_or_default()));
            if call["role"] == "main" {
                self.main_calls += 1;
                self.is_cut = list(&call["finish_reasons"]).contains(&"length".into());
            }
        }
    }

    /// As [`Self::catch_up`], but waits until each call that `report` knows of has been recorded.
    pub fn wait_for_calls(&mut self, report: &mut TurnReport) {
        while self.expects_more(report) {
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// Catches up, and gives whether a call is still missing and worth a wait.
    pub fn expects_more(&mut self, report: &mut TurnReport) -> bool {
        self.catch_up(report);
        if self.is_silent || !self.lacks_calls(report) {
            self.waiting_since = None;
            return false;
        }
        if self.waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            self.is_silent = true;
            report.notes.push("gemini wrote no telemetry, so a reply that was cut short would go unnoticed".into());
        }
        !self.is_silent
    }

    /// Whether `report` knows of a call that has not been recorded.
    pub fn lacks_calls(&self, report: &TurnReport) -> bool {
        self.main_calls < report.calls
    }

    fn new_telemetry(&self) -> Option<Vec<u8>> {
        fs::metadata(&self.telemetry).ok().filter(|file| file.is_file() && file.len() > self.offset)?;
        let (mut file, mut bytes) = (File::open(&self.telemetry).ok()?, Vec::new());
        file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
        Some(bytes)
    }

    /// The exit code of the command with this id, if it failed.
    pub fn exit_code(&mut self, session: &str, id: &str) -> Option<i64> {
        if self.session_file.is_none() {
            self.session_file = self.find_session(session).map(Reader::of_file);
        }
        let _ = self.session_file.as_mut()?.new_lines(|line| {
            if line.contains("Exit Code: ")
                && let Ok(message) = serde_json::from_str::<Value>(line)
            {
                let of_calls = list(&message["toolCalls"]).iter().flat_map(|call| list(&call["result"]));
                self.exit_codes.extend(list(&message["content"]).iter().chain(of_calls).filter_map(failed_command));
            }
        });
        self.exit_codes.iter().rfind(|(known, _)| known == id).map(|(_, code)| *code)
    }

    /// The newest file of the session. Its name ends with the start of the session's id.
    fn find_session(&self, session: &str) -> Option<PathBuf> {
        let ending = format!("-{session:.8}.jsonl");
        let projects = fs::read_dir(self.projects.as_ref()?).ok()?.flatten();
        let files = projects.filter_map(|project| fs::read_dir(project.path().join("chats")).ok()).flatten().flatten();
        let own = files.filter(|file| file.file_name().to_string_lossy().ends_with(&ending));
        own.max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok()).map(|file| file.path())
    }
}

/// The id and exit code in a part of a message, if it is the result of a command that failed.
fn failed_command(part: &Value) -> Option<(String, i64)> {
    let response = &part["functionResponse"];
    let (_, rest) = text(&response["response"]["output"]).rsplit_once("\nExit Code: ")?;
    Some((text(&response["id"]).to_owned(), rest.lines().next()?.trim().parse().ok()?))
}

//! Gets people's messages into an agent's conversation, each once.
//!
//! A message counts as delivered when a crash can no longer lose it. Claude Code and Codex keep a file for each session,
//! so there it is looked for by its tag, also before it is sent. With the others the model must have been heard from,
//! or the message be in the history that the session replays as it is loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rondo_machine::Message;
use serde_json::Value;

use crate::envelope::{tag, worded};
use crate::report::TurnReport;
use crate::runner::Runner;
use crate::transcript::{Event, Reader};

/// How often the folder of sessions is searched, while a message is on its way and the model says nothing.
const SEARCH_EVERY: Duration = Duration::from_millis(250);

/// The messages of one launch.
pub struct Mailbox<'a> {
    runner: &'a dyn Runner,
    /// The folder that holds the program's session files, if it has such files.
    sessions: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The messages that the program has been given and that are not yet delivered.
    sent: Vec<(Message, Way)>,
    delivered: BTreeSet<String>,
    files: BTreeMap<PathBuf, Reader>,
    searched_at: Option<Instant>,
    /// What a session without such files says that it has been told.
    history: String,
}

/// How a message was given to the program.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    InPrompt,
    WhileRunning,
}

impl<'a> Mailbox<'a> {
    pub fn new(runner: &'a dyn Runner, sessions: Option<PathBuf>) -> Self {
        Self { runner, sessions, state: Mutex::default() }
    }

    /// The messages for a prompt that goes on in `session`. A new conversation also gets those that earlier ones had.
    pub fn for_prompt(&self, session: Option<&str>) -> Vec<Message> {
        let (mail, state) = (self.runner.mail(), &mut *self.state());
        let queued = mail.queued.iter().filter(|message| !state.delivered.contains(&message.id));
        state.sent = queued.map(|message| (message.clone(), Way::InPrompt)).collect();
        let Some(session) = session else { return [mail.delivered, mail.queued].concat() };
        self.read_session(state, session);
        let history = std::mem::take(&mut state.history);
        self.deliver(state, |message, _| history.contains(&tag(message)));
        state.sent.iter().map(|(message, _)| message.clone()).collect()
    }

    /// Notes what the session has been told so far, so that the next prompt repeats none of it.
    pub fn note_history(&self, history: String) {
        self.state().history = history;
    }

    /// The messages that have come since, for a program that takes them while it runs.
    pub fn take_new(&self) -> Vec<Message> {
        let state = &mut *self.state();
        let new = self.new_messages(state);
        state.sent.extend(new.iter().map(|message| (message.clone(), Way::WhileRunning)));
        new
    }

    pub fn has_new(&self) -> bool {
        !self.new_messages(&self.state()).is_empty()
    }

    /// Whether any message has yet to reach the agent.
    pub fn has_undelivered(&self) -> bool {
        let state = self.state();
        !state.sent.is_empty() || !self.new_messages(&state).is_empty()
    }

    /// Notes what has arrived by now, as far as a turn that is under way tells.
    pub fn follow(&self, report: &TurnReport) {
        let state = &mut *self.state();
        let is_models =
            |event: &Event| matches!(event, Event::Message { .. } | Event::Reasoning { .. } | Event::ToolCall { .. });
        let is_due =
            report.events.iter().any(is_models) || state.searched_at.is_none_or(|at| at.elapsed() >= SEARCH_EVERY);
        match (&self.sessions, &report.session) {
            (None, _) if report.has_spoken => self.deliver(state, |_, _| true),
            (Some(_), Some(session)) if is_due => self.read_session(state, session),
            _ => {}
        }
    }

    /// The same once the program has ended. An answer then stands in for a session file that was never found.
    pub fn close(&self, report: &TurnReport) {
        let state = &mut *self.state();
        if let Some(session) = &report.session {
            self.read_session(state, session);
        }
        let has_answered = matches!(report.end, Some(Ok(_)));
        let lacks_file = state.files.is_empty();
        self.deliver(state, |_, way| match way {
            Way::InPrompt => has_answered || report.has_spoken,
            Way::WhileRunning => has_answered && lacks_file,
        });
    }

    /// Notes that the program has its prompt, for one that tells nothing of its work.
    pub fn note_prompt_taken(&self) {
        self.deliver(&mut self.state(), |_, way| way == Way::InPrompt);
    }

    fn new_messages(&self, state: &State) -> Vec<Message> {
        let mut queued = self.runner.mail().queued;
        queued.retain(|new| !state.delivered.contains(&new.id) && state.sent.iter().all(|(sent, _)| sent.id != new.id));
        queued
    }

    /// Delivers the sent messages that the session's files have gained.
    fn read_session(&self, state: &mut State, session: &str) {
        let Some(folder) = self.sessions.as_ref().filter(|_| !state.sent.is_empty()) else { return };
        state.searched_at = Some(Instant::now());
        for file in files_of(folder, session) {
            state.files.entry(file.clone()).or_insert_with(|| Reader::of_file(file));
        }
        let tags: Vec<_> = state.sent.iter().map(|(message, _)| tag(message)).collect();
        let mut found = BTreeSet::new();
        for reader in state.files.values_mut() {
            let _ = reader.new_lines(|line| {
                found.extend(tags.iter().filter(|tag| line.contains(tag.as_str()) && !is_only_queued(line)).cloned());
            });
        }
        self.deliver(state, |message, _| found.contains(&tag(message)));
    }

    fn deliver(&self, state: &mut State, has_arrived: impl Fn(&Message, Way) -> bool) {
        for (message, _) in state.sent.extract_if(.., |(message, way)| has_arrived(message, *way)) {
            self.runner.note_delivered(&message.id);
            self.runner.record(Event::Note { text: worded(&message) });
            state.delivered.insert(message.id);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The files under `folder` that are named after `session`.
pub(super) fn files_of(folder: &Path, session: &str) -> Vec<PathBuf> {
    let ending = format!("{session}.jsonl");
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(&ending)).map(|it| it.into_path()).collect()
}

/// Whether a line of Claude Code's file tells of its queue of input, which a crash empties.
fn is_only_queued(line: &str) -> bool {
    serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["type"] == "queue-operation")
}

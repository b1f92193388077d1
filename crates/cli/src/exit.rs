//! Exit codes, and how an error is told.

use std::process::ExitCode;

use rondo_runtime::{Error, ErrorKind, RunStatus};
use rondo_spec::diagnostic::Diagnostic;
use serde_json::json;

use crate::terminal::{self, Text, format, note};

/// How a command ends, with its exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Done = 0,
    /// The run failed, or the request was refused.
    Failed = 1,
    /// Bad usage or a bad definition.
    Invalid = 2,
    Waiting = 3,
    Cancelled = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<RunStatus> for Exit {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Completed => Self::Done,
            RunStatus::Failed | RunStatus::Interrupted => Self::Failed,
            RunStatus::Cancelled => Self::Cancelled,
            RunStatus::Prepared | RunStatus::Queued | RunStatus::InProgress | RunStatus::Waiting => Self::Waiting,
        }
    }
}

/// Gives a command's exit code, and tells its error if it has one. `json` is the option `--json`.
pub fn conclude(result: Result<Exit, Error>, json: bool) -> Exit {
    result.and_then(|exit| terminal::check_stdout().map(|()| exit)).unwrap_or_else(|error| explain(&error, json))
}

/// Tells the error on stderr, and under `--json` also on stdout if nothing is there yet.
fn explain(error: &Error, json: bool) -> Exit {
    let (exit, code, diagnostics): (_, _, &[Diagnostic]) = match &error.kind {
        ErrorKind::Definition(diagnostics) => (Exit::Invalid, "definition", diagnostics),
        ErrorKind::Invalid => (Exit::Invalid, "invalid", &[]),
        ErrorKind::NotFound(_) => (Exit::Invalid, "not_found", &[]),
        ErrorKind::Refused => (Exit::Failed, "refused", &[]),
        ErrorKind::Damaged => (Exit::Failed, "damaged", &[]),
        ErrorKind::JournalMismatch => (Exit::Failed, "journal_mismatch", &[]),
        ErrorKind::Internal => (Exit::Failed, "internal", &[]),
    };
    if diagnostics.is_empty() {
        note(terminal::error(&error.message));
    } else {
        diagnostics.iter().for_each(note);
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        note(terminal::error(format!("the definitions have {}", format::count(errors, "mistake"))));
    }
    if let Some(hint) = &error.hint {
        note(Text::from("  ") + terminal::hint(hint));
    }
    if json && !terminal::has_said() {
        let Error { message, hint, .. } = error;
        terminal::say_json(
            &json!({"error": {"code": code, "message": message, "hint": hint, "diagnostics": diagnostics}}),
        );
    }
    exit
}

//! What a test finds wrong with a run.

use serde::Serialize;

/// One way in which a run departs from its test.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub line: usize,
    pub message: String,
    pub hint: Option<String>,
    /// Lines with `-` were expected, and lines with `+` were found.
    pub diff: Option<String>,
}

impl Problem {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), hint: None, diff: None }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

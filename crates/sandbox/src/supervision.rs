//! What ends a piece of work, and where its output goes.

use rondo_spec::text::shortened;
use std::path::PathBuf;
use std::time::Instant;

use crate::logs::{self, Log};
use crate::{Secrets, Stop};

/// How many characters of one activity line the transcript keeps.
const ACTIVITY_LIMIT: usize = 4000;

/// The limits and logs that all programs and model calls of one piece of work share.
#[derive(Clone)]
pub struct Supervision {
    /// The folder of the logs. Its path also tags the processes that the work starts.
    pub dir: PathBuf,
    /// Ends the work on request.
    pub stop: Stop,
    /// When the work times out.
    pub deadline: Option<Instant>,
    /// The values to mask in logs and in captured output.
    pub secrets: Secrets,
}

impl Supervision {
    /// Logs to `dir`, with no deadline and no secrets.
    pub fn logging_to(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), stop: Stop::default(), deadline: None, secrets: Secrets::default() }
    }

    /// Whether the deadline has passed.
    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// The log of this name, such as [`logs::STDOUT`]. It does not mask what is written to it.
    pub fn log(&self, name: &str) -> Log {
        Log::new(self.dir.join(name))
    }

    /// Adds a line to the transcript, to tell people what the work is doing now.
    pub fn activity(&self, line: &str) {
        let masked = self.secrets.mask_text(line.trim());
        let printable: String = masked.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect();
        let mut shown = shortened(&printable, ACTIVITY_LIMIT);
        if !shown.is_empty() {
            shown.push('\n');
            // Paid work is not failed over a progress note.
            let _ = self.log(logs::TRANSCRIPT).append(shown.as_bytes());
        }
    }
}

//! What becomes of a child's output: all of it goes to a log, and a bounded part is kept.

use std::collections::VecDeque;
use std::io;

use crate::logs::Log;
use crate::secrets::MaskedStream;

/// The longest line that is offered to a callback, in bytes. A longer one is only logged.
pub const LINE_LIMIT: usize = 32 << 20;

/// The kept part of a stream, with secrets masked.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Captured {
    pub text: String,
    /// Whether a note in the text stands for its middle.
    pub cut: bool,
}

impl Captured {
    /// The last few lines, for an error.
    pub fn tail(&self) -> &str {
        let text = self.text.trim_end();
        let twenty_lines = text.rmatch_indices('\n').nth(19).map_or(0, |(at, _)| at + 1);
        &text[twenty_lines.max(text.ceil_char_boundary(text.len().saturating_sub(4096)))..]
    }
}

/// Masks one stream, logs it, and keeps its beginning and its end.
pub(super) struct Recorder {
    mask: MaskedStream,
    log: Option<Log>,
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl Recorder {
    /// A recorder that keeps `keep` bytes at most.
    pub fn new(mask: MaskedStream, log: Option<Log>, keep: usize) -> Self {
        Self { mask, log, half: keep / 2, head: Vec::new(), tail: VecDeque::new(), left_out: 0 }
    }

    /// Takes the next piece of the stream.
    pub fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        let masked = self.mask.push(chunk);
        self.record(&masked)
    }

    /// Ends the stream, and gives what was kept.
    pub fn finish(mut self) -> io::Result<Captured> {
        let rest = self.mask.finish();
        self.record(&rest)?;
        let cut = self.left_out > 0;
        if cut {
            self.head.extend(format!("\n[… {} bytes cut …]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        Ok(Captured { text: String::from_utf8_lossy(&self.head).into_owned(), cut })
    }

    /// Logs and keeps bytes that are already masked.
    fn record(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (early, late) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
        if let Some(log) = &mut self.log {
            log.append(bytes)?;
        }
        Ok(())
    }
}

/// Splits a stream into lines, without their endings. Blank lines are skipped.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    overlong: bool,
}

impl Lines {
    /// Takes the next piece of the stream, and calls `emit` with each line that it completes.
    pub fn push(&mut self, chunk: &[u8], mut emit: impl FnMut(&str)) {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.overlong |= self.line.len() + piece.len() > LINE_LIMIT;
            if !self.overlong {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                if !self.overlong && !self.line.trim_ascii().is_empty() {
                    emit(String::from_utf8_lossy(&self.line).trim_end_matches(['\r', '\n']));
                }
                *self = Self::default();
            }
        }
    }
}

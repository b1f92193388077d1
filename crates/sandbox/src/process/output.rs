//! What becomes of a child's output: all of it goes to a log, and a bounded part is kept.

use std::collections::VecDeque;
use std::io;

use crate::logs::{Log, is_out_of_room};
use crate::secrets::{MaskedStream, Piece};

/// The longest line that is offered to a callback, in bytes. A longer one is only logged.
pub const LINE_LIMIT: usize = 32 << 20;

/// The kept part of a stream. Its secrets are sealed, since an agent may be told it and copy a mask into a file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Captured {
    pub text: String,
    /// Whether a note in the text stands for its middle.
    pub cut: bool,
    /// Every byte as it was printed, secrets included, if that was asked for and is within the limit.
    pub whole: Option<Vec<u8>>,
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
    whole: Option<Vec<u8>>,
    whole_limit: usize,
    /// How many bytes the log has had no room for.
    unlogged: usize,
}

impl Recorder {
    /// A recorder that keeps `keep` bytes at most, and besides that all of a stream of up to `keep_whole` bytes.
    pub fn new(mask: MaskedStream, log: Option<Log>, keep: usize, keep_whole: Option<usize>) -> Self {
        let (whole, whole_limit) = (keep_whole.map(|_| Vec::new()), keep_whole.unwrap_or(0));
        Self {
            mask,
            log,
            half: keep / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            left_out: 0,
            whole,
            whole_limit,
            unlogged: 0,
        }
    }

    /// Takes the next piece of the stream.
    pub fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        match &mut self.whole {
            Some(whole) if whole.len() + chunk.len() <= self.whole_limit => whole.extend_from_slice(chunk),
            _ => self.whole = None,
        }
        let piece = self.mask.push(chunk);
        self.record(&piece)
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
        Ok(Captured { text: String::from_utf8_lossy(&self.head).into_owned(), cut, whole: self.whole })
    }

    /// Logs and keeps a piece.
    fn record(&mut self, Piece { masked, sealed }: &Piece) -> io::Result<()> {
        let (early, late) = sealed.split_at(sealed.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
        let Some(log) = &mut self.log else { return Ok(()) };
        // Work is not ended, and so done twice, for want of room to log it. The log says what it lacks once it can.
        let gap = if self.unlogged > 0 {
            format!("\n[… {} bytes lost: the disk was full …]\n", self.unlogged)
        } else {
            String::new()
        };
        match log.append(gap.as_bytes()).and_then(|()| log.append(masked)) {
            Ok(()) => self.unlogged = 0,
            Err(error) if is_out_of_room(&error) => self.unlogged += masked.len(),
            Err(error) => return Err(error),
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

//! Writes and reads the logs in a launch's folder. Each is made when there is first something to put in it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// What the programs printed to standard output.
pub const STDOUT: &str = "stdout.log";
/// What the programs printed to standard error.
pub const STDERR: &str = "stderr.log";
/// What an action is doing, in short lines for people. Release 0.1 also told here what an agent did.
pub const TRANSCRIPT: &str = "transcript.log";
/// What an agent or a model did and said, as one JSON event to a line.
pub const EVENTS: &str = "transcript.jsonl";
/// The names of all logs.
pub const ALL: [&str; 4] = [STDOUT, STDERR, TRANSCRIPT, EVENTS];

/// Whether a write failed because the disk, or the user's share of it, is full.
pub fn is_out_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// The end of a log.
#[derive(Debug, Default)]
pub struct Tail {
    pub text: String,
    /// Whether there is more before it.
    pub cut: bool,
}

/// The last `bytes` of a log. One that has not been made yet is empty.
pub fn tail(path: &Path, bytes: u64) -> io::Result<Tail> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Tail::default()),
        other => other?,
    };
    let skipped = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    let mut end = Vec::new();
    file.take(bytes).read_to_end(&mut end)?;
    Ok(Tail { text: String::from_utf8_lossy(&end).into_owned(), cut: skipped > 0 })
}

/// A log that is open for appending.
pub struct Log {
    path: PathBuf,
    file: Option<File>,
}

impl Log {
    /// The log at `path`. The file is made by the first write.
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// Adds `bytes` to the end. Does nothing for a launch that has no folder.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        match self.open().and_then(|file| file.write_all(bytes)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display())))
            }
            _ => Ok(()),
        }
    }

    /// The file, which the first call opens or makes.
    fn open(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => File::options().append(true).create(true).open(&self.path)?,
        };
        Ok(self.file.insert(file))
    }
}

//! The logs in an attempt's folder. Each is made when there is first something to put in it.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

pub const STDOUT: &str = "stdout.log";
pub const STDERR: &str = "stderr.log";
/// What an agent did and said, in short lines for people.
pub const TRANSCRIPT: &str = "transcript.log";

pub(crate) struct Log {
    path: PathBuf,
    file: Option<File>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// Does nothing for a launch that has no folder.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let written = match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => File::options()
                .append(true)
                .create(true)
                .open(&self.path)
                .and_then(|file| self.file.insert(file).write_all(bytes)),
        };
        match written {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display())))
            }
            _ => Ok(()),
        }
    }
}

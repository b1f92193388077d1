//! The files between a person and the interface that they have attached to. Both only grow.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_machine::Bytes;
use serde::{Deserialize, Serialize};

/// A person from whom nothing has come for this long has left.
pub const LEASE: Duration = Duration::from_secs(15);
/// Each [`Input`], as a line of JSON.
const INPUT: &str = "input";
/// All that the interface has printed.
const SCREEN: &str = "screen";
/// The most bytes that one read gives.
const PIECE: u64 = 1 << 20;

/// What comes from a person's terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// The first of these opens the interface, and later ones resize it. `kind` is what `TERM` says.
    Terminal {
        kind: String,
        rows: u16,
        columns: u16,
    },
    Keys(Bytes),
    /// The person is still there.
    Alive,
}

/// The channel of one attachment. The person leaves by removing it.
#[derive(Debug, Clone)]
pub struct Channel(PathBuf);

impl Channel {
    /// That of the attachment `id`, in the folder that holds the run's launches.
    pub fn at(run_dir: &Path, id: &str) -> Self {
        Self(run_dir.join(format!("attachment-{id}")))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Makes it for this user alone, unless it is there.
    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        for name in [INPUT, SCREEN] {
            File::options().append(true).create(true).open(self.0.join(name))?;
        }
        Ok(())
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }

    pub fn send(&self, input: &Input) -> io::Result<()> {
        self.add_input(&[serde_json::to_vec(input)?, b"\n".into()].concat())
    }

    /// Adds what [`Self::input_from`] gave of another channel.
    pub fn add_input(&self, lines: &[u8]) -> io::Result<()> {
        self.append(INPUT, lines)
    }

    pub fn input_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        self.read(INPUT, offset)
    }

    pub fn input_length(&self) -> io::Result<u64> {
        Ok(self.0.join(INPUT).metadata()?.len())
    }

    pub fn add_to_screen(&self, printed: &[u8]) -> io::Result<()> {
        self.append(SCREEN, printed)
    }

    pub fn screen_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        self.read(SCREEN, offset)
    }

    pub fn screen_length(&self) -> io::Result<u64> {
        Ok(self.0.join(SCREEN).metadata()?.len())
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        File::options().append(true).open(self.0.join(name))?.write_all(bytes)
    }

    fn read(&self, name: &str, offset: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.0.join(name))?, Vec::new());
        file.seek(SeekFrom::Start(offset.min(file.metadata()?.len())))?;
        file.take(PIECE).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

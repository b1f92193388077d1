//! Who is at work in a working tree. Each writer holds a file's lock and renews its time, so that one that has died
//! still tells until when it lived.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rondo_sandbox::Stop;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// How often a writer says that it lives.
const PULSE: Duration = Duration::from_millis(500);
/// For how long after its last pulse a dead writer is taken to have gone on writing.
const AFTERLIFE: Duration = Duration::from_secs(2);

/// Who wrote a file, which decides whether it is part of the change. Where several are at work at once, what is written
/// counts for the one that stands last here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// Whoever wrote while nothing else was at work.
    Person,
    /// Git and the repository's hooks.
    Git,
    /// What makes a new worktree fit to work in.
    Setup,
    Check,
    Step,
    /// What mends a step's failure, which no job foresees.
    Recovery,
}

/// Something that may write.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Writer {
    pub author: Author,
    /// Whether a model decides what it does.
    pub is_agent: bool,
}

/// A writer that has begun, and whose work no look has yet seen the end of.
pub(super) struct Present {
    pub writer: Writer,
    pub file: PathBuf,
    pub began: SystemTime,
    /// Set if it has died.
    pub lived_until: Option<SystemTime>,
}

/// Holds a writer's place until it is dropped.
pub(super) struct Presence {
    pub file: PathBuf,
    ended: Stop,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    writer: Writer,
    began: SystemTime,
}

impl Presence {
    /// Announces a writer in `folder`.
    pub fn announce(folder: &Path, writer: Writer) -> io::Result<Self> {
        let mut file = NamedTempFile::new_in(folder)?;
        file.as_file().lock()?;
        // The file system's clock, which lags the system's, is the one that dates what is written.
        let began = file.as_file().metadata()?.modified()?;
        file.write_all(&serde_json::to_vec(&Stored { writer, began })?)?;
        let (held, file) = file.keep().map_err(io::Error::from)?;
        let ended = Stop::default();
        let until = ended.clone();
        std::thread::Builder::new().spawn(move || {
            while until.sleep(PULSE).is_ok() {
                let _ = held.set_modified(SystemTime::now());
            }
        })?;
        Ok(Self { file, ended })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.ended.request();
    }
}

impl Present {
    /// Every writer that is announced in `folder`.
    pub fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(folder)? {
            let file = entry?.path();
            // One may end at any moment, and a power cut may have emptied a dead one's file.
            let Ok(opened) = File::open(&file) else { continue };
            let Ok(Stored { writer, began }) = serde_json::from_reader(io::BufReader::new(&opened)) else { continue };
            let is_dead = opened.try_lock_shared().is_ok();
            let lived_until = if is_dead { Some(opened.metadata()?.modified()? + AFTERLIFE) } else { None };
            all.push(Self { writer, file, began, lived_until });
        }
        Ok(all)
    }

    /// Whether it may have made a change at this time. With no time, as for a deleted file, it may.
    pub fn covers(&self, changed_at: Option<SystemTime>) -> bool {
        self.lived_until.zip(changed_at).is_none_or(|(until, at)| at <= until)
    }
}

/// When the file at `path` last changed, if there is one. No program can set this time back.
pub(super) fn changed_at(path: &Path) -> Option<SystemTime> {
    let file = path.symlink_metadata().ok()?;
    Some(UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?))
}

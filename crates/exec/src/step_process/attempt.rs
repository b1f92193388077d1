//! The files through which an engine and a step process talk.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure, Outcome, Payload};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Request, logs};

/// Held while a step process lives. Empty until one begins its work, and then its process id.
const LOCK: &str = "lock";
const REQUEST: &str = "request.json";
const RESULT: &str = "result.json";
const CONVERSATION: &str = "conversation.json";
/// Asks the step process to stop. Unlike a signal, it cannot come too early or reach another process.
const STOP: &str = "stop";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

#[derive(Clone)]
pub(crate) struct Attempt(PathBuf);

impl Attempt {
    pub fn at(dir: &Path) -> Self {
        Self(dir.to_owned())
    }

    pub fn create(dir: &Path) -> Result<Self, Failure> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| dir.canonicalize());
        made.map(Self).map_err(|error| cannot("create", dir, &error))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Waits until no step process is alive.
    pub fn lock(&self) -> Result<File, Failure> {
        let path = self.0.join(LOCK);
        let file = File::options().append(true).create(true).open(&path);
        file.and_then(|file| file.lock().map(|()| file)).map_err(|error| cannot("lock", &path, &error))
    }

    /// An engine holds the lock too, while it prepares a launch that has not started.
    pub fn is_running(&self) -> bool {
        File::open(self.0.join(LOCK))
            .is_ok_and(|lock| self.has_started(&lock).unwrap_or(false) && lock.try_lock_shared().is_err())
    }

    pub fn mark_started(&self) -> Result<(), Failure> {
        let path = self.0.join(LOCK);
        fs::write(&path, std::process::id().to_string()).map_err(|error| cannot("write", &path, &error))
    }

    /// The mark is not synced, so after a power cut the other files may tell when it does not.
    pub fn has_started(&self, lock: &File) -> Result<bool, Failure> {
        Ok(lock.metadata()?.len() > 0 || self.has_result() || self.0.join(CONVERSATION).exists())
    }

    pub fn ask_to_stop(&self) {
        let (request, stop) = (self.0.join(REQUEST), self.0.join(STOP));
        // A link needs no new inode or block, so it has the better chance on a full disk.
        let _ = fs::hard_link(request, &stop).or_else(|_| File::create(&stop).map(drop));
    }

    pub fn forget_stop(&self) {
        let _ = fs::remove_file(self.0.join(STOP));
    }

    pub fn is_asked_to_stop(&self) -> bool {
        self.0.join(STOP).exists()
    }

    /// Not synced: it is written again if the step process never began.
    pub fn write_request(&self, request: &Request) -> Result<(), Failure> {
        let path = self.0.join(REQUEST);
        let write = || fs::write(&path, serde_json::to_vec(request)?);
        write().map_err(|error| cannot("write", &path, &error))
    }

    pub fn request(&self) -> Result<Request, Failure> {
        self.read(REQUEST)
    }

    pub fn write_result(&self, outcome: &Outcome, sync: bool) -> Result<(), Failure> {
        self.replace(RESULT, outcome, sync)
    }

    /// A power cut can leave a file that was not synced empty, or full of zeros.
    pub fn has_result(&self) -> bool {
        let mut first = [0];
        File::open(self.0.join(RESULT)).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first != [0]
    }

    pub fn result(&self) -> Result<Option<Outcome>, Failure> {
        self.has_result().then(|| self.read(RESULT).map(|file: Versioned<_>| file.value)).transpose()
    }

    pub fn save_conversation(&self, conversation: &Payload) -> Result<(), Failure> {
        self.replace(CONVERSATION, conversation, true)
    }

    /// The one last saved, else the one that this launch was to continue.
    pub fn conversation(&self) -> Option<Payload> {
        let saved = self.read(CONVERSATION).ok().map(|file: Versioned<_>| file.value);
        saved.or_else(|| self.request().ok()?.launch.continuation?.conversation)
    }

    /// What a step process said as it gave up.
    pub fn last_error(&self) -> String {
        logs::tail(&self.0.join(logs::STDERR), 1024).unwrap_or_default().text
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T, Failure> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let path = self.0.join(name);
        let bytes = fs::read(&path).map_err(|error| cannot("read", &path, &error))?;
        if serde_json::from_slice(&bytes).is_ok_and(|Header { format }| format > Request::FORMAT) {
            let message = format!("{} was written by a newer release of Rondo", path.display());
            return Err(Failure::new(Code::Setup, message).with_hint("resume the run with that release"));
        }
        serde_json::from_slice(&bytes).map_err(|error| cannot("read", &path, &error.into()))
    }

    /// A reader finds the whole file or none.
    fn replace(&self, name: &str, value: &impl Serialize, sync: bool) -> Result<(), Failure> {
        let (path, draft) = (self.0.join(name), self.0.join(name).with_extension("draft"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&Versioned { format: Request::FORMAT, value })?)?;
            if sync {
                file.sync_data()?;
            }
            fs::rename(&draft, &path)
        };
        write().map_err(|error| cannot("write", &path, &error))
    }
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> Failure {
    Failure::new(Code::Io, format!("cannot {verb} {}: {error}", path.display()))
}

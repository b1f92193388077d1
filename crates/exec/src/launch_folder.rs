//! The files through which an engine and a step process talk.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_machine::{AgentQuestion, Code, Ending, Failure, Mail, Outcome, Payload, Work};
use rondo_sandbox::logs;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::request::Request;

/// Held while a step process lives. Empty until one begins its work, and then its process id.
const LOCK: &str = "lock";
const REQUEST: &str = "request.json";
const RESULT: &str = "result.json";
/// The input of a shell command, for as long as that runs.
pub(crate) const INPUT_FILE: &str = "input.json";
/// How much room is set aside for the result. Larger outputs are blobs.
const RESULT_ROOM: usize = 32 * 1024;
const CONVERSATION: &str = "conversation.json";
/// What people want of the agent, if that has changed since the request.
const MAIL: &str = "mail.json";
/// The ids of the messages that the agent has had, one to a line.
const DELIVERED: &str = "delivered";
/// What the agent has asked a person.
const QUESTION: &str = "question.json";
/// Asks the step process to stop. Unlike a signal, it cannot come too early or reach another process.
const STOP: &str = "stop";

/// A file's content, with the version of its format.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

/// The folder of one launch.
#[derive(Clone)]
pub(crate) struct LaunchFolder(PathBuf);

impl LaunchFolder {
    /// The folder `dir`, which need not exist.
    pub fn at(dir: &Path) -> Self {
        Self(dir.to_owned())
    }

    /// Makes the folder `dir`, for this user alone.
    pub fn create(dir: &Path) -> Result<Self, Failure> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| dir.canonicalize());
        made.map(Self).map_err(|error| cannot("create", dir, &error))
    }

    /// Where it is.
    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Takes the folder's lock, and so waits until no step process is alive.
    pub fn lock(&self) -> Result<File, Failure> {
        let path = self.0.join(LOCK);
        let file = File::options().append(true).create(true).open(&path);
        file.and_then(|file| file.lock().map(|()| file)).map_err(|error| cannot("lock", &path, &error))
    }

    /// Whether a step process is at work. The lock alone does not tell: an engine holds it too, while it prepares a
    /// launch.
    pub fn is_running(&self) -> bool {
        File::open(self.0.join(LOCK))
            .is_ok_and(|lock| self.has_started(&lock).unwrap_or(false) && lock.try_lock_shared().is_err())
    }

    /// Records that this process has begun the work.
    pub fn mark_started(&self) -> Result<(), Failure> {
        let path = self.0.join(LOCK);
        fs::write(&path, std::process::id().to_string()).map_err(|error| cannot("write", &path, &error))
    }

    /// Whether a step process ever began the work. The mark is not synced, so after a power cut the other files may
    /// tell when it does not.
    pub fn has_started(&self, lock: &File) -> Result<bool, Failure> {
        Ok(lock.metadata()?.len() > 0 || self.has_result() || self.0.join(CONVERSATION).exists())
    }

    /// Leaves a request to stop for the step process.
    pub fn ask_to_stop(&self) {
        let (request, stop) = (self.0.join(REQUEST), self.0.join(STOP));
        // A link needs no new inode or block, so it has the better chance on a full disk.
        let _ = fs::hard_link(request, &stop).or_else(|_| File::create(&stop).map(drop));
    }

    /// Withdraws a request to stop.
    pub fn forget_stop(&self) {
        let _ = fs::remove_file(self.0.join(STOP));
    }

    /// Whether there is a request to stop.
    pub fn is_asked_to_stop(&self) -> bool {
        self.0.join(STOP).exists()
    }

    /// Writes the request. It is not synced, since it is written again if the step process never began.
    pub fn write_request(&self, request: &Request) -> Result<(), Failure> {
        let path = self.0.join(REQUEST);
        let write = || fs::write(&path, serde_json::to_vec(request)?);
        write().map_err(|error| cannot("write", &path, &error))
    }

    /// Takes a loop's rounds out of the request of a launch that has its result. They are in the journal, and a copy for
    /// each part would grow with the square of their number.
    pub fn drop_rounds(&self) -> Result<(), Failure> {
        let mut request = self.request()?;
        let Work::Loop(work) = &mut request.launch.work else { return Ok(()) };
        work.rounds.clear();
        let draft = self.draft_of(REQUEST);
        fs::write(&draft, serde_json::to_vec(&request).map_err(io::Error::from)?)?;
        Ok(fs::rename(draft, self.0.join(REQUEST))?)
    }

    /// Reads the request.
    pub fn request(&self) -> Result<Request, Failure> {
        self.read(REQUEST)
    }

    /// Sets room aside for the result, so that work which fills the disk can still say that it is done.
    pub fn reserve_result(&self) -> Result<(), Failure> {
        let draft = self.draft_of(RESULT);
        fs::write(&draft, [0; RESULT_ROOM]).map_err(|error| cannot("write", &draft, &error))
    }

    /// Writes the launch's outcome, and with `sync` waits until it is on disk. If even the room that was set aside is
    /// too little, it waits for more until it is asked to stop: giving up would have the work done again.
    pub fn write_result(&self, outcome: &Outcome, sync: bool) -> Result<(), Failure> {
        let is_done = !matches!(outcome.ending, Ending::Failed { .. });
        loop {
            match self.replace(RESULT, outcome, sync) {
                Err(error) if logs::is_out_of_room(&error) && is_done && !self.is_asked_to_stop() => {
                    std::thread::sleep(Duration::from_millis(250));
                }
                written => return written.map_err(|error| cannot("write", &self.0.join(RESULT), &error)),
            }
        }
    }

    /// Whether there is a result. A power cut can leave a file that was not synced empty, or full of zeros.
    pub fn has_result(&self) -> bool {
        let mut first = [0];
        File::open(self.0.join(RESULT)).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first != [0]
    }

    /// Reads the launch's outcome, if there is one.
    pub fn result(&self) -> Result<Option<Outcome>, Failure> {
        if !self.has_result() {
            return Ok(None);
        }
        let file: Versioned<Outcome> = self.read(RESULT)?;
        Ok(Some(file.value))
    }

    /// Writes where the agent's conversation stands.
    pub fn save_conversation(&self, conversation: &Payload) -> Result<(), Failure> {
        self.replace(CONVERSATION, conversation, true)
            .map_err(|error| cannot("write", &self.0.join(CONVERSATION), &error))
    }

    /// The conversation that was last saved, else the one that this launch was to continue.
    pub fn conversation(&self) -> Option<Payload> {
        match self.read::<Versioned<Payload>>(CONVERSATION) {
            Ok(saved) => Some(saved.value),
            Err(_) => self.request().ok()?.launch.continuation?.conversation,
        }
    }

    /// Leaves the agent's mail for the step process. It is not synced, since every engine that takes up the run writes it.
    pub fn write_mail(&self, mail: &Mail) -> Result<(), Failure> {
        self.replace(MAIL, mail, false).map_err(|error| cannot("write", &self.0.join(MAIL), &error))
    }

    pub fn mail(&self) -> Option<Mail> {
        Some(self.read::<Versioned<Mail>>(MAIL).ok()?.value)
    }

    pub fn note_delivered(&self, id: &str) -> io::Result<()> {
        let mut file = File::options().append(true).create(true).open(self.0.join(DELIVERED))?;
        file.write_all(format!("{id}\n").as_bytes())?;
        file.sync_data()
    }

    /// The ids of the messages that the agent has had.
    pub fn delivered(&self) -> Vec<String> {
        let text = fs::read_to_string(self.0.join(DELIVERED)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(str::to_owned).collect()
    }

    /// Writes the agent's question, so that it is asked also if the launch is cut off.
    pub fn save_question(&self, question: &AgentQuestion) -> Result<(), Failure> {
        self.replace(QUESTION, question, true).map_err(|error| cannot("write", &self.0.join(QUESTION), &error))
    }

    pub fn question(&self) -> Option<AgentQuestion> {
        Some(self.read::<Versioned<AgentQuestion>>(QUESTION).ok()?.value)
    }

    /// What a step process said as it gave up.
    pub fn last_error(&self) -> String {
        logs::tail(&self.0.join(logs::STDERR), 1024).unwrap_or_default().text
    }

    /// Reads the file `name`. Fails if a newer release wrote it.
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

    /// Writes the file `name`, so that a reader finds all of it or none.
    fn replace(&self, name: &str, value: &impl Serialize, sync: bool) -> io::Result<()> {
        let (draft, bytes) = (self.draft_of(name), serde_json::to_vec(&Versioned { format: Request::FORMAT, value })?);
        // It is cut to length last, so that room which was set aside is not given up first.
        let mut file = File::options().write(true).create(true).truncate(false).open(&draft)?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)?;
        if sync {
            file.sync_data()?;
        }
        fs::rename(&draft, self.0.join(name))
    }

    fn draft_of(&self, name: &str) -> PathBuf {
        self.0.join(name).with_extension("draft")
    }
}

/// The failure for a file operation that went wrong.
fn cannot(verb: &str, path: &Path, error: &io::Error) -> Failure {
    Failure::new(Code::Io, format!("cannot {verb} {}: {error}", path.display()))
}

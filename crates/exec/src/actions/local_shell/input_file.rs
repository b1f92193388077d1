//! The file that holds a step's input, and whether a command that needed it has read it.

use std::fs::{self, File, FileTimes};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use rondo_machine::Failure;

use super::variables::{self, Variables};
use crate::Context;
use crate::launch_folder::INPUT_FILE;

/// The access time of a file that nothing has read yet, since the epoch.
const NEVER: Duration = Duration::from_secs(86_400);

/// It is removed when dropped: it may hold secrets, and the journal has the input.
pub(crate) struct InputFile {
    path: PathBuf,
    /// Why the command must read it.
    needed_because: Option<String>,
}

impl InputFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The failure of a command that has ended without a value that its step gave it. No search of its source can tell
    /// that of `make` or of a compiled program.
    pub(super) fn unread_value(&self) -> Option<Failure> {
        let why = self.needed_because.as_ref().filter(|_| self.is_unread())?;
        Some(variables::refusal(format!("the command did not get all of its input: {why}")))
    }

    fn is_unread(&self) -> bool {
        self.path.metadata().and_then(|it| it.accessed()).is_ok_and(|at| at == SystemTime::UNIX_EPOCH + NEVER)
    }

    /// Marks it as unread, and gives whether its file system will note a read.
    fn watch(&self) -> io::Result<bool> {
        let mut file = File::open(&self.path)?;
        let unread = FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH + NEVER);
        file.set_times(unread)?;
        file.read_exact(&mut [0])?;
        let notes_reads = !self.is_unread();
        file.set_times(unread)?;
        Ok(notes_reads)
    }
}

impl Drop for InputFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Gives `command`, whose text is `sources`, the step's input as variables and a file.
pub(crate) fn pass_input<'a>(
    context: &Context,
    command: &mut Command,
    sources: impl Iterator<Item = &'a str>,
    cwd: &Path,
) -> Result<InputFile, Failure> {
    let Variables { set, at_risk } = variables::of_input(&context.input, sources, cwd)?;
    let mut file = InputFile { path: context.dir.join(INPUT_FILE), needed_because: None };
    fs::write(&file.path, context.input.to_string())?;
    if at_risk.is_some() && context.request.launch.has_own_input && file.watch().unwrap_or(false) {
        file.needed_because = at_risk;
    }
    command.envs(set).env("RONDO_INPUT", &file.path);
    Ok(file)
}

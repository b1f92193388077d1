//! What is private in the files that `[workflow] copy` brings. Leaving `.env` out of a commit is not enough, since a step
//! can copy it, or a key from it, to another file.

use std::path::Path;
use std::{fs, io};

use rondo_git::{Repo, linked_git_dir};
use rondo_machine::{Code, Failure};

use super::private_text::{self, Found, PrivateText};

/// The file in a worktree's git folder that keeps them for as long as the worktree lives. Only its owner can read it.
const KEPT: &str = "rondo-copied.json";

/// Keeps what is private in these files of `repo`, which have just been copied.
pub(crate) fn keep(repo: &Repo, files: &[String]) -> Result<(), Failure> {
    let texts = files.iter().map(|file| PrivateText::read(repo.root(), &repo.root().join(file)));
    let texts = texts.collect::<Result<Vec<_>, _>>()?;
    let public = private_text::public_in(repo, &texts)?;
    let private = Vec::from_iter(texts.iter().flat_map(|text| text.secrets(&public)));
    Ok(rondo_sandbox::files::replace(&repo.git_path(KEPT)?, &serde_json::to_vec(&private).map_err(io::Error::from)?)?)
}

/// What was kept for the worktree at `root`.
pub(super) fn kept(root: &Path) -> Result<Vec<Found>, Failure> {
    let Some(file) = linked_git_dir(root).map(|git_dir| git_dir.join(KEPT)) else { return Ok(Vec::new()) };
    let unreadable = |why: String| {
        Failure::new(Code::Io, format!("cannot read {}: {why}", file.display()))
            .with_hint("it lists the secrets of the files that `copy` brought; start a new run")
    };
    let bytes = match fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.map_err(|error| unreadable(error.to_string()))?,
    };
    // The parser's message could quote a secret.
    serde_json::from_slice(&bytes).map_err(|_| unreadable("it is damaged".into()))
}

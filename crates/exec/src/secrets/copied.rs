//! What is private in the files that `[workflow] copy` brings. Leaving `.env` out of a commit is not enough, since a step
//! can copy it, or a key from it, to another file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rondo_git::{Repo, linked_git_dir};
use rondo_machine::Failure;

use super::private_text;
use crate::toolchain::small_text;

/// The file in a worktree's git folder that keeps them for as long as the worktree lives.
const KEPT: &str = "rondo-copied.json";

/// Keeps what is private in these files of `repo`, which have just been copied.
pub(crate) fn keep(repo: &Repo, files: &[String]) -> Result<(), Failure> {
    let texts = Vec::from_iter(files.iter().filter_map(|file| small_text(&repo.root().join(file))));
    let private = private_text::secrets_in(&texts, &private_text::public_in(repo, &texts)?);
    let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(repo.git_path(KEPT)?)?;
    Ok(serde_json::to_writer(file, &private).map_err(io::Error::from)?)
}

/// What was kept for the worktree at `root`.
pub(crate) fn kept(root: &Path) -> Vec<String> {
    // Until it is whole, the worktree is not set up and no step has run in it.
    let stored = linked_git_dir(root).and_then(|git_dir| fs::read(git_dir.join(KEPT)).ok());
    stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

//! What is private in the files that `[workflow] copy` brings. Leaving `.env` out of a commit is not enough, since a step
//! can copy it, or a key from it, to another file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rondo_git::{Repo, linked_git_dir};
use rondo_machine::Failure;
use rondo_sandbox::sounds_secret;

use crate::toolchain::small_text;
use crate::trackers::SHORTEST_GUESSED_SECRET;

/// The file in a worktree's git folder that keeps them for as long as the worktree lives.
const KEPT: &str = "rondo-copied.json";
/// A pattern that brings more files than this names a tool's folder, and not settings.
pub(super) const MOST_FILES: usize = 20;
/// A value that is shorter, such as `false`, is a setting whatever its name.
const SHORTEST_PASSWORD: usize = 6;

/// Keeps what is private in these files of `repo`, which have just been copied.
pub(super) fn keep(repo: &Repo, files: &[String]) -> Result<(), Failure> {
    let mut private = Vec::new();
    for text in files.iter().filter_map(|file| small_text(&repo.root().join(file))) {
        // A value that the repository has anyway is a placeholder from an example file.
        for value in text.lines().flat_map(secrets_in).flatten() {
            if !repo.mentions(value)? {
                private.push(value.to_owned());
            }
        }
        if sounds_secret(&text) || text.trim().len() >= SHORTEST_GUESSED_SECRET {
            private.push(text);
        }
    }
    let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(repo.git_path(KEPT)?)?;
    Ok(serde_json::to_writer(file, &private).map_err(io::Error::from)?)
}

/// What was kept for the worktree at `root`.
pub(crate) fn kept(root: &Path) -> Vec<String> {
    // Until it is whole, the worktree is not set up and no step has run in it.
    let stored = linked_git_dir(root).and_then(|git_dir| fs::read(git_dir.join(KEPT)).ok());
    stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// What gives away a secret of one line: the password in a URL, and the value in `API_KEY=…` or `"token": "…"`. A short
/// value may be an ordinary word, so it counts only together with its name.
fn secrets_in(line: &str) -> [Option<&str>; 2] {
    let in_url = line.split_once("://").and_then(|(_, rest)| {
        let login = &rest[..=rest.find('@')?];
        if login.contains(':') && !login.contains(['/', ' ']) { Some(login) } else { None }
    });
    let named = line.split_once(['=', ':']).filter(|(name, _)| sounds_secret(name)).and_then(|(_, rest)| {
        let value = rest.split([' ', '\t', '"', '\'', ',']).find(|word| !word.is_empty())?;
        let is_setting = value.len() < SHORTEST_PASSWORD || value.bytes().all(|byte| byte.is_ascii_digit());
        match value.len() {
            SHORTEST_GUESSED_SECRET.. => Some(value),
            _ if is_setting => None,
            _ => Some(line.trim().trim_start_matches("export ")),
        }
    });
    [in_url, named]
}

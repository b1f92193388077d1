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
/// Each line of a file costs a search of the repository.
const MOST_LINES: usize = 50;
/// A value that is shorter, such as `false`, is a setting whatever its name.
const SHORTEST_PASSWORD: usize = 6;
/// How the names of secrets end. `TOKEN_TTL` and `KEY_PREFIX` are settings.
const NAME_ENDINGS: [&str; 6] = ["KEY", "PASS", "PASSWORD", "PWD", "SECRET", "TOKEN"];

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
        if text.trim().len() >= SHORTEST_GUESSED_SECRET && has_line_of_its_own(repo, &text)? {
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

/// Whether `text` is more than a copy of an example file.
fn has_line_of_its_own(repo: &Repo, text: &str) -> Result<bool, Failure> {
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')).take(MOST_LINES) {
        if !repo.mentions(line)? {
            return Ok(true);
        }
    }
    Ok(text.lines().count() > MOST_LINES)
}

/// What gives away a secret of one line: the password in a URL, and the value in `API_KEY=…` or `"token": "…"`.
fn secrets_in(line: &str) -> [Option<&str>; 2] {
    let in_url = line.split_once("://").and_then(|(_, rest)| {
        let login = rest.split_once('@')?.0;
        let (user, password) = login.split_once(':').filter(|_| !login.contains(['/', ' ']))?;
        telltale(user, password, login)
    });
    let line = line.trim().trim_start_matches("export ");
    let named = line.split_once(['=', ':']).and_then(|(name, rest)| {
        let value = rest.split([' ', '\t', '"', '\'', ',']).find(|word| !word.is_empty())?;
        let upper = name.trim_end_matches([' ', '"', '\'']).to_ascii_uppercase();
        let is_secret = NAME_ENDINGS.iter().any(|ending| upper.ends_with(ending))
            || (sounds_secret(name) && value.len() >= SHORTEST_GUESSED_SECRET && !value.contains("://"));
        let end = name.len() + 1 + rest.find(value)? + value.len();
        telltale(name, value, &line[..end]).filter(|_| is_secret)
    });
    [in_url, named]
}

/// What to look for to find the secret `value`. A plain word counts only together with its name, which is `both`, and
/// not at all if it repeats that name, as a default does.
fn telltale<'a>(name: &str, value: &'a str, both: &'a str) -> Option<&'a str> {
    if value.len() < SHORTEST_PASSWORD || name.to_ascii_lowercase().contains(&value.to_ascii_lowercase()) {
        return None;
    }
    let is_plain = value.bytes().all(|byte| byte.is_ascii_digit())
        || value.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-./".contains(&byte));
    Some(if is_plain && value.len() < SHORTEST_GUESSED_SECRET { both } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_told_from_settings_and_defaults() {
        let cases = [
            ("DB_PASSWORD=decoy2decoy2 # prod", Some("decoy2decoy2")),
            (r#"  "smtp_pwd": "Decoy-1","#, Some("Decoy-1")),
            ("export DB_PASS=sunshine # prod", Some("DB_PASS=sunshine")),
            ("SECRET_KEY_BASE=0123456789abcdef0123", Some("0123456789abcdef0123")),
            ("URL=db://app:Decoy-1@db/app", Some("Decoy-1")),
            ("URL=db://app:sunshine@db/app", Some("app:sunshine")),
            ("URL=postgres://postgres:postgres@localhost:5432/app", None),
            ("POSTGRES_PASSWORD=postgres", None),
            ("TOKEN_TTL=15minutes", None),
            ("KEY_PREFIX=myapp_", None),
            ("TOKEN_URL=https://login.example.com/token", None),
        ];
        for (line, expected) in cases {
            assert_eq!(secrets_in(line).into_iter().flatten().next(), expected, "{line}");
        }
    }
}

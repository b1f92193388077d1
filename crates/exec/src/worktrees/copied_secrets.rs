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
/// How the words end that make a name a password's.
const PASSWORD_ENDINGS: [&str; 7] = ["KEY", "PASS", "PASSWD", "PASSWORD", "PWD", "SECRET", "TOKEN"];
/// The last words of names that say something about a secret, as `TOKEN_TTL` and `KEY_PATH` do.
const SETTING_WORDS: [&str; 16] = [
    "ALGORITHM",
    "DIR",
    "EXPIRY",
    "FIELD",
    "FILE",
    "HEADER",
    "IN",
    "LENGTH",
    "NAME",
    "PATH",
    "POLICY",
    "PREFIX",
    "TIMEOUT",
    "TTL",
    "TYPE",
    "URL",
];

/// Keeps what is private in these files of `repo`, which have just been copied.
pub(super) fn keep(repo: &Repo, files: &[String]) -> Result<(), Failure> {
    let mut private = Vec::new();
    for text in files.iter().filter_map(|file| small_text(&repo.root().join(file))) {
        // A value that the repository has anyway is a placeholder from an example file.
        for value in text.lines().flat_map(secrets_in) {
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

/// What gives away the secrets of one line: a password in a URL, and the value in `API_KEY=…` or `"token": "…"`.
fn secrets_in(line: &str) -> Vec<&str> {
    let mut found = Vec::from_iter(assigned_secret(line.trim().trim_start_matches("export ")));
    if let Some((_, url)) = line.split_once("://") {
        let url = url.split([' ', '"', '\'']).next().unwrap_or_default();
        found.extend(url.split_once('@').and_then(|(login, _)| {
            let (user, password) = login.split_once(':').filter(|_| !login.contains('/'))?;
            telltale(user, password, login)
        }));
        found.extend(url.split(['?', '&', ';']).skip(1).filter_map(assigned_secret));
    }
    found
}

/// What gives away the value of `NAME=value` or `"name": "value"`, if the name is a secret's.
fn assigned_secret(assignment: &str) -> Option<&str> {
    let (name, rest) = assignment.split_once(['=', ':'])?;
    let rest = rest.trim_start();
    let (from, value) = match rest.strip_prefix(['"', '\'']) {
        Some(quoted) => (quoted, quoted.split(&rest[..1]).next()?),
        None => (rest, rest.split([' ', '\t', ',']).next()?),
    };
    let both = &assignment[..assignment.len() - from.len() + value.len()];
    let (words, telltale) = (words_of(name), telltale(name, value, both)?);
    let (last, is_long) = (words.last()?.as_str(), value.len() >= SHORTEST_GUESSED_SECRET);
    if SETTING_WORDS.contains(&last) {
        return Some(telltale).filter(|_| last == "URL" && is_long && words.iter().any(|word| word == "SECRET"));
    }
    if is_password_word(last) || (sounds_secret(name) && is_long && !value.contains("://")) {
        return Some(telltale);
    }
    // The name does not tell `DB_PASSWORD_PROD` from `PASSWORD_HASHER`, so the value counts only beside it.
    words.iter().any(|word| is_password_word(word)).then_some(both)
}

fn is_password_word(word: &str) -> bool {
    word != "BYPASS" && PASSWORD_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// The words of `DB_PASSWORD2` or `dbPassword`, in capitals.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if before.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_uppercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// What to look for to find the secret `value`. A plain word counts only together with its name, which is `both`, and
/// not at all if it repeats that name, as a default does, or only refers to a variable.
fn telltale<'a>(name: &str, value: &'a str, both: &'a str) -> Option<&'a str> {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with('{') || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    if value.len() < SHORTEST_PASSWORD || is_variable || name.to_ascii_lowercase().contains(&value.to_ascii_lowercase())
    {
        return None;
    }
    let is_plain = value.bytes().all(|byte| byte.is_ascii_digit())
        || value.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-./".contains(&byte))
        || is_camel_case(value);
    Some(if is_plain && value.len() < SHORTEST_GUESSED_SECRET { both } else { value })
}

/// Whether `value` is a few words such as `createdAt`, and not random letters.
fn is_camel_case(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphabetic()) && value.bytes().filter(u8::is_ascii_uppercase).count() <= 2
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
            ("DB_PASSWORD_PROD=decoy2decoy2", Some("DB_PASSWORD_PROD=decoy2decoy2")),
            ("PASSWORD_HASHER=argon2id", Some("PASSWORD_HASHER=argon2id")),
            ("JWTSECRET=Decoy-1", Some("Decoy-1")),
            ("SECRET_HOOK_URL=https://example.com/decoy", Some("https://example.com/decoy")),
            ("DB_PASSWORD2=Decoy-1", Some("Decoy-1")),
            ("PGPASSWORD=Decoy-1", Some("Decoy-1")),
            ("authToken: Decoy-1", Some("Decoy-1")),
            (r#"DB_PASSWORD="my Decoy-1""#, Some("my Decoy-1")),
            ("URL=db://db/app?user=app&password=Decoy-1&ssl=1", Some("Decoy-1")),
            ("URL=db://app:${DB_PASSWORD}@db", None),
            ("SORT_KEY=createdAt", Some("SORT_KEY=createdAt")),
            ("CACHE_BYPASS=enabled", None),
            ("JWT_PRIVATE_KEY_PATH=config/keys/private.pem", None),
            ("TOKEN_TTL=15minutes", None),
            ("KEY_PREFIX=myapp_", None),
            ("TOKEN_URL=https://login.example.com/token", None),
        ];
        for (line, expected) in cases {
            assert_eq!(secrets_in(line).first().copied(), expected, "{line}");
        }
    }
}

//! The credentials that a repository keeps in git's own files, as `actions/checkout` and a clone from
//! `https://user:token@host` leave them there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rondo_machine::Failure;
use rondo_sandbox::home::has_password_in_url;
use rondo_sandbox::{SHORTEST_REAL_SECRET, is_plain_word};

use crate::Repo;
use crate::settings::{folders_in, key_and_value, with_submodules, without_credential, written};
use crate::worktree::linked_git_dir;

/// The files of a git folder that hold settings.
const SETTINGS: [&str; 2] = ["config", "config.worktree"];
/// Those in which git notes the addresses that it was given.
const RECORDS: [&str; 2] = ["FETCH_HEAD", "logs/HEAD"];
/// Git is asked to read a file of settings only if that has one of these words, or a login in an address.
const SIGNS: [&str; 7] = ["apikey", "credential", "extraheader", "include", "pass", "secret", "token"];
/// How the name of a setting ends whose value is a secret.
const SECRET_ENDINGS: [&str; 5] = ["apikey", "pass", "password", "secret", "token"];

/// The credentials in a repository's git folders, and in the files that their settings name.
#[derive(Default)]
pub struct StoredCredentials {
    pub values: Vec<String>,
    /// The real path of each file that holds one.
    holders: BTreeSet<PathBuf>,
    /// The files of settings that hold one or include one that does, with what confined code gets in their place.
    cleaned: BTreeMap<PathBuf, String>,
}

/// How far a search goes.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// The checkout's files and those of one working tree, for the values alone.
    Values,
    /// Those of every working tree, and what to show in their place.
    Everything,
}

impl StoredCredentials {
    /// All that code in the working tree around `folder` could find.
    pub fn around(folder: &Path) -> Result<Self, Failure> {
        Self::find(folder, Search::Everything)
    }

    /// The values that git itself may use or print there. Most repositories need no call of git for this.
    pub fn values_around(folder: &Path) -> Result<Vec<String>, Failure> {
        Ok(Self::find(folder, Search::Values)?.values)
    }

    /// The files that hold one.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.holders.iter().map(PathBuf::as_path)
    }

    pub fn is_empty(&self) -> bool {
        self.holders.is_empty()
    }

    /// Whether `path` is or holds a file that confined code must not get as it is.
    pub(crate) fn lie_in(&self, path: &Path) -> bool {
        self.holders.iter().chain(self.cleaned.keys()).any(|file| file.starts_with(path))
    }

    /// What confined code gets in the place of the file of settings at `path`, unless it gets the file.
    pub(crate) fn cleaned(&self, path: &Path) -> Option<&str> {
        self.cleaned.get(path).map(String::as_str)
    }

    fn find(folder: &Path, search: Search) -> Result<Self, Failure> {
        let mut found = Self::default();
        let Some(root) = folder.ancestors().find(|folder| folder.join(".git").exists()) else { return Ok(found) };
        let Some((own, common)) = git_dirs_of(root) else { return Ok(found) };
        let repo = Repo::new(root.into(), None);
        let mut git_dirs = BTreeSet::from([own, common.clone()]);
        if search == Search::Everything {
            git_dirs.extend(folders_in(&common.join("worktrees")));
        }
        for git_dir in with_submodules(git_dirs.into_iter().collect()) {
            for file in SETTINGS.map(|name| git_dir.join(name)) {
                if found.search_settings(&repo, &file, &mut BTreeSet::new())? && search == Search::Everything {
                    found.cleaned.insert(file.clone(), cleaned_settings(&repo, &file)?);
                }
            }
            for file in RECORDS.map(|name| git_dir.join(name)) {
                let text = text_of(&file);
                // A commit's subject may show an address as an example.
                let lines = text.lines().filter(|line| line.contains("://") && !is_about_commit(line));
                found.add(&file, lines.flat_map(secrets_in_addresses).collect());
            }
        }
        Ok(found)
    }

    /// Adds what `file` and the files that it names hold, under whichever condition. Gives whether there is any.
    fn search_settings(&mut self, repo: &Repo, file: &Path, seen: &mut BTreeSet<PathBuf>) -> Result<bool, Failure> {
        let text = text_of(file).to_lowercase();
        let is_worth_reading = has_password_in_url(&text) || SIGNS.iter().any(|sign| text.contains(sign));
        if !is_worth_reading || !seen.insert(file.canonicalize()?) {
            return Ok(false);
        }
        let mut holds_any = false;
        for entry in entries_of(repo, file, "--no-includes")? {
            let (key, value) = key_and_value(&entry);
            holds_any |= self.add(file, secrets_in_setting(key, value));
            if is_include(key) {
                holds_any |= self.search_settings(repo, &located(value, file.parent().unwrap_or(file)), seen)?;
            } else if let Some(store) = store_named_by(key, value).map(|path| located(path, repo.root()))
                && store.starts_with(repo.root())
            {
                holds_any |= self.add(&store, secrets_in_addresses(&text_of(&store)));
            }
        }
        Ok(holds_any)
    }

    /// Notes that `file` holds `values`. Gives whether there are any.
    fn add(&mut self, file: &Path, values: Vec<String>) -> bool {
        if values.is_empty() {
            return false;
        }
        self.holders.insert(file.canonicalize().unwrap_or_else(|_| file.into()));
        self.values.extend(values);
        true
    }
}

/// The real paths of the git folder of the working tree at `root`, and of the one that all working trees share.
pub(crate) fn git_dirs_of(root: &Path) -> Option<(PathBuf, PathBuf)> {
    let own = linked_git_dir(root).unwrap_or_else(|| root.join(".git")).canonicalize().ok()?;
    let common = match fs::read(own.join("commondir")) {
        Ok(named) => own.join(OsStr::from_bytes(named.trim_ascii_end())).canonicalize().ok()?,
        Err(_) => own.clone(),
    };
    Some((own, common))
}

fn text_of(file: &Path) -> String {
    let bytes = if file.is_file() { fs::read(file).unwrap_or_default() } else { Vec::new() };
    String::from_utf8_lossy(&bytes).into_owned()
}

fn entries_of(repo: &Repo, file: &Path, includes: &str) -> Result<Vec<String>, Failure> {
    Ok(repo.git(["config", "--list", "-z", includes, "--file"]).arg(file).run()?.names())
}

/// The settings of `file` and of those that it includes, without credentials.
fn cleaned_settings(repo: &Repo, file: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    for entry in entries_of(repo, file, "--includes")? {
        let (key, value) = key_and_value(&entry);
        if let Some(value) = without_credential(key, value).filter(|_| !is_include(key)) {
            text += &written(key, &value);
        }
    }
    Ok(text)
}

fn is_include(key: &str) -> bool {
    key == "include.path" || (key.starts_with("includeif.") && key.ends_with(".path"))
}

/// The file in `credential.helper = store --file FILE`.
fn store_named_by<'a>(key: &str, value: &'a str) -> Option<&'a str> {
    let (_, file) = value.split_once("--file").filter(|_| key.starts_with("credential."))?;
    Some(file.trim_matches(['=', ' ', '"', '\'']))
}

/// A path in a setting, in which `~` is the home.
fn located(path: &str, from: &Path) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => from.join(path),
    }
}

/// Whether a line of a reflog is about something else than a transfer.
fn is_about_commit(line: &str) -> bool {
    let Some((_, message)) = line.split_once('\t').filter(|(start, _)| start.contains('>')) else { return false };
    !["clone", "fetch", "pull"].iter().any(|verb| message.starts_with(verb))
}

fn secrets_in_setting(key: &str, value: &str) -> Vec<String> {
    let mut found = [key, value].map(secrets_in_addresses).concat();
    let name = key.rsplit('.').next().unwrap_or(key);
    if name == "extraheader" {
        found.extend(secrets_in_header(value));
    } else if key.starts_with("credential.") {
        // A helper that is a script may print it.
        let printed =
            value.split("password=").skip(1).filter_map(|rest| rest.split([' ', ';', '"', '\'', '\\']).next());
        found.extend(printed.filter(|word| !word.starts_with(['$', '%', '`'])).filter_map(unless_plain));
    } else if SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)) && name != "askpass" {
        found.extend(unless_plain(value));
    }
    found
}

fn unless_plain(value: &str) -> Option<String> {
    if is_plain_word(value) { None } else { Some(value.into()) }
}

/// The token in `Authorization: basic TOKEN`, also decoded. A plain word counts only with its header's name.
fn secrets_in_header(header: &str) -> Vec<String> {
    let Some(token) = header.split_once(':').and_then(|(_, value)| value.split_whitespace().next_back()) else {
        return Vec::new();
    };
    let login = BASE64_STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let mut found = login.filter(|login| login.contains(':')).map(|login| secrets_in_login(&login)).unwrap_or_default();
    found.push(unless_plain(token).unwrap_or_else(|| header.into()));
    found
}

/// The secrets in the logins of the addresses in `text`.
fn secrets_in_addresses(text: &str) -> Vec<String> {
    let authorities =
        text.split("://").skip(1).filter_map(|rest| rest.split(|c: char| c == '/' || c.is_whitespace()).next());
    authorities
        .filter_map(|authority| authority.rsplit_once('@'))
        .flat_map(|(login, _)| secrets_in_login(login))
        .collect()
}

/// The password of `user:password`, and a token that stands in the user's place. A user's name is no secret.
fn secrets_in_login(login: &str) -> Vec<String> {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if user.len() >= SHORTEST_REAL_SECRET && user.contains(|c: char| c.is_ascii_digit()) && !user.contains(['@', '%']) {
        // What follows it is often a mere filler, such as `x-oauth-basic`.
        return [user.into()].into_iter().chain(unless_plain(password)).collect();
    }
    if password.is_empty() { Vec::new() } else { vec![unless_plain(password).unwrap_or_else(|| login.into())] }
}

#[cfg(test)]
mod tests {
    use rondo_testkit::TestRepo;

    use super::*;

    #[test]
    fn credentials_are_told_from_names_and_settings() {
        let cases: [(&str, &str, &[&str]); 12] = [
            ("http.extraheader", "AUTHORIZATION: basic bWU6RGVjb3ktMQ==", &["Decoy-1", "bWU6RGVjb3ktMQ=="]),
            ("http.extraheader", "Authorization: Bearer decoy", &["Authorization: Bearer decoy"]),
            ("http.extraheader", "", &[]),
            ("remote.a.url", "https://me:Decoy-1@example.com/a", &["Decoy-1"]),
            ("remote.a.url", "https://me:sunshine@example.com/a", &["me:sunshine"]),
            ("remote.a.url", "https://decoy_0123456789abcdef:x-oauth-basic@example.com", &["decoy_0123456789abcdef"]),
            ("remote.a.url", "https://a-company-with-a-long-name@example.com/a", &[]),
            ("url.https://me:Decoy-1@example.com/.insteadof", "ssh://git@example.com/", &["Decoy-1"]),
            ("credential.helper", "!f() { echo password=Decoy-1; }; f", &["Decoy-1"]),
            ("credential.helper", "!f() { echo password=$TOKEN_1; }; f", &[]),
            ("github.token", "Decoy-1", &["Decoy-1"]),
            ("user.signingkey", "0123ABCD", &[]),
        ];
        for (key, value, expected) in cases {
            assert_eq!(secrets_in_setting(key, value), expected, "{key} = {value}");
        }
    }

    #[test]
    fn included_files_and_records_are_searched_and_other_settings_stay() {
        let repo = TestRepo::new();
        repo.git(&["commit", "--quiet", "--allow-empty", "--message", "Explain db://me:Example-1@host"]);
        assert!(StoredCredentials::around(repo.path()).unwrap().is_empty());

        repo.write("shared", "[alias]\nmine = status\n[include]\npath = private\npath = shared-not-there\n");
        repo.write("private", "[remote \"a\"]\nurl = https://me:Decoy-1@example.com/a\n");
        repo.write(".git/FETCH_HEAD", "0000\t\tbranch 'main' of https://me:Decoy-2@example.com/a\n");
        repo.git(&["config", "include.path", "../shared"]);
        let found = StoredCredentials::around(repo.path()).unwrap();

        let root = repo.path().canonicalize().unwrap();
        assert_eq!(found.values, ["Decoy-1", "Decoy-2"]);
        assert_eq!(Vec::from_iter(found.files()), [root.join(".git/FETCH_HEAD"), root.join("private")]);
        let cleaned = found.cleaned(&root.join(".git/config")).unwrap();
        assert!(cleaned.contains("mine = \"status\"") && cleaned.contains("\"https://example.com/a\""), "{cleaned}");
        assert!(!cleaned.contains("include"), "{cleaned}");
    }
}

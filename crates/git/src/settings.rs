//! Git's settings as confined programs meet them: which files hold them, and what they get of the user's.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_machine::Failure;
use rondo_sandbox::home::{Credentials, has_password_in_url, without_passwords_in_urls};
use rondo_spec::policy::covers;

use crate::Repo;
use crate::worktree::linked_git_dir;

/// The files of a git folder that can make git run a program, or take another folder's settings.
const FILES: [&str; 5] = ["commondir", "config", "config.worktree", "gitdir", "hooks"];
/// The settings that are of no use in a sandbox, which has neither the files that they name nor keys to sign with, and has
/// a proxy of its own.
const USELESS: [&str; 7] =
    ["include.*", "includeif.*", "commit.gpgsign", "tag.gpgsign", "core.fsmonitor", "init.templatedir", "http.proxy"];
/// The settings that name a file which git reads.
const NAMING_FILES: [&str; 3] = ["core.attributesfile", "core.excludesfile", "http.sslcainfo"];

/// The user's own settings for git, for a private home.
pub struct UserSettings {
    /// The content of `.gitconfig`.
    pub text: String,
    /// The files that it names, as it does.
    pub files: Vec<String>,
}

impl UserSettings {
    /// Those that hold in `folder`, with what they include. Without git there are none.
    pub fn in_folder(folder: &Path, credentials: Credentials) -> Self {
        let here = Repo::new(folder.into(), None);
        let listed = here.git(["config", "--list", "--show-scope", "-z"]).output().map(|output| output.names());
        let listed = listed.unwrap_or_default();
        let of_user = listed.chunks_exact(2).filter(|pair| pair[0] == "global");
        let mut settings = Self { text: String::new(), files: Vec::new() };
        for (key, value) in of_user.map(|pair| key_and_value(&pair[1])) {
            let value =
                if credentials == Credentials::Given { Some(value.into()) } else { without_credential(key, value) };
            if let Some(value) = value.filter(|_| !USELESS.iter().any(|useless| covers(useless, key))) {
                settings.text += &written(key, &value);
                if NAMING_FILES.contains(&key) {
                    settings.files.push(value);
                }
            }
        }
        settings
    }
}

/// The two halves of an entry that `git config --list -z` gives.
pub(crate) fn key_and_value(entry: &str) -> (&str, &str) {
    entry.split_once('\n').unwrap_or((entry, "true"))
}

/// One setting as it stands in a file.
pub(crate) fn written(key: &str, value: &str) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let Some((section, name)) = key.rsplit_once('.') else { return String::new() };
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} \"{}\"", escaped(subsection)),
        None => section.into(),
    };
    format!("[{header}]\n\t{name} = \"{}\"\n", escaped(value))
}

/// What confined code gets of a setting: an address without its login, and nothing of any other credential.
pub(crate) fn without_credential(key: &str, value: &str) -> Option<String> {
    let value = if key.ends_with("url") { without_passwords_in_urls(value) } else { value.into() };
    if is_credential(key, &value) { None } else { Some(value) }
}

fn is_credential(key: &str, value: &str) -> bool {
    let name = key.rsplit('.').next().unwrap_or(key);
    let is_named_so =
        ["token", "pass", "secret", "key", "extraheader", "cookie"].iter().any(|word| name.contains(word));
    key.starts_with("credential.") || is_named_so || has_password_in_url(key) || has_password_in_url(value)
}

impl Repo {
    /// The paths, present or not, that say what git runs in this working tree and in the checkout. A folder comes before
    /// what it holds.
    pub fn settings_files(&self) -> Result<Vec<PathBuf>, Failure> {
        let common = self.common_dir()?;
        let git_dirs = with_submodules([common].into_iter().chain(linked_git_dir(&self.root)).collect());
        Ok(git_dirs.iter().flat_map(|git_dir| FILES.map(|name| git_dir.join(name))).collect())
    }
}

/// These git folders, and those of their submodules at any depth.
pub(crate) fn with_submodules(mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut git_dirs = Vec::new();
    while let Some(folder) = folders.pop() {
        if folder.join("HEAD").exists() {
            folders.extend(folders_in(&folder.join("modules")));
            git_dirs.push(folder);
        } else {
            // The name of a submodule may have slashes.
            folders.extend(folders_in(&folder));
        }
    }
    git_dirs
}

pub(crate) fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

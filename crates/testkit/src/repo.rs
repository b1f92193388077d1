//! A real git repository in a temporary folder.

use std::fs;
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Its path holds a space and non-Latin letters, so every test covers those.
pub struct TestRepo {
    path: PathBuf,
    _folder: TempDir,
}

impl TestRepo {
    /// On `main`, with a committed `README.md`.
    pub fn new() -> Self {
        Self::on("main")
    }

    pub fn on(branch: &str) -> Self {
        let repo = Self::empty(branch);
        repo.commit("README.md", "# Test\n");
        repo
    }

    /// Without a commit.
    pub fn empty(branch: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let path = folder.path().canonicalize().expect("the folder exists").join("my проект");
        fs::create_dir(&path).expect("the folder is writable");
        let repo = Self { path, _folder: folder };
        repo.git(&["init", "--quiet", "--initial-branch", branch]);
        // Local settings beat the developer's own, which the code under test still reads.
        let hooks = repo.path.join(".git/hooks").display().to_string();
        for (key, value) in [
            ("user.name", "Test"),
            ("user.email", "test@example.com"),
            ("commit.gpgSign", "false"),
            ("core.hooksPath", &hooks),
        ] {
            repo.git(&["config", key, value]);
        }
        repo
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path outside the repository that is deleted with it.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.path.with_file_name(name)
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.path, arguments)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("the folder is writable");
        fs::write(path, text).expect("the file is writable");
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Writes and commits one file, and gives the commit's id.
    pub fn commit(&self, name: &str, text: &str) -> String {
        self.write(name, text);
        self.git(&["add", "--", name]);
        self.git(&["commit", "--quiet", "--message", &format!("Write {name}"), "--", name]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn hook(&self, name: &str, script: &str) {
        let name = format!(".git/hooks/{name}");
        self.write(&name, &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path.join(name), fs::Permissions::from_mode(0o755)).expect("the hook exists");
    }

    /// Makes a bare copy the remote `origin`, and gives its path.
    pub fn add_remote(&self) -> PathBuf {
        let remote = self.beside("origin.git");
        self.git(&["clone", "--quiet", "--bare", ".", "../origin.git"]);
        self.git(&["remote", "add", "origin", &remote.display().to_string()]);
        self.git(&["fetch", "--quiet", "origin"]);
        self.git(&["remote", "set-head", "origin", "--auto"]);
        remote
    }
}

impl Default for TestRepo {
    fn default() -> Self {
        Self::new()
    }
}

/// Runs git in `folder` without the developer's configuration, and gives its stdout. Panics if it fails.
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    git_with_input(folder, arguments, "").trim_end().to_owned()
}

/// Like [`git`], with `input` on its stdin. Its stdout is not trimmed.
pub fn git_with_input(folder: &Path, arguments: &[&str], input: &str) -> String {
    let mut stdin = tempfile::tempfile().expect("a temporary file");
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("the file is writable");
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder).stdin(stdin).env_clear().env("GIT_CONFIG_NOSYSTEM", "1");
    let output = command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).output().expect("git is installed");
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

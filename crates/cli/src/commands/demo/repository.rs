//! The scratch repository that the demo works in.

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use rondo_runtime::{Error, Result};

use crate::terminal::{Text, Tone};

pub const JOB_FILE: &str = ".orbit/resources/demo.yaml";
const CONFIG_FILE: &str = ".orbit/config.toml";
const CONFIG: &str = include_str!("config.toml");

const FILES: &[(&str, &str)] = &[
    ("README.md", "# Leap\n\n"),
    ("leap.sh", include_str!("leap.sh")),
    ("check.sh", include_str!("check.sh")),
    (JOB_FILE, include_str!("job.yaml")),
    (".orbit/resources/days.yaml", include_str!("days.yaml")),
    (".orbit/agent.sh", include_str!("agent.sh")),
];

/// So that the demo needs no identity, and meets none of the user's hooks or signing keys.
const GIT_SETTINGS: &[(&str, &str)] = &[
    ("user.name", "Rondo demo"),
    ("user.email", "demo@example.com"),
    ("commit.gpgSign", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.autocrlf", "false"),
    // The scripted agent resolves a conflict by dropping the markers, so nothing else may stand between them.
    ("merge.conflictStyle", "merge"),
];

/// Makes the repository, with a bug in its first commit. It gets a `[workflow] check` only if that `can_be_confined`.
pub fn make(folder: &Path, can_be_confined: bool) -> Result<()> {
    for (name, text) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    let check = if can_be_confined { "check = \"sh check.sh\"\n" } else { "" };
    fs::write(folder.join(CONFIG_FILE), CONFIG.replace("[workflow]\n", &format!("[workflow]\n{check}")))?;
    git(folder, &["init", "--quiet", "--initial-branch", "main"])?;
    for (key, value) in GIT_SETTINGS {
        git(folder, &["config", key, value])?;
    }
    git(folder, &["add", "--all"])?;
    git(folder, &["commit", "--quiet", "--message", "Tell leap years from common years"]).map(drop)
}

/// Runs the repository's check, and shows what it printed.
pub fn show_check(folder: &Path) -> Result<Text> {
    Ok(shown("sh check.sh", &String::from_utf8_lossy(&execute(folder, "sh", &["check.sh"])?.stdout)))
}

/// Shows the newest `count` commits.
pub fn show_log(folder: &Path, count: usize) -> Result<Text> {
    let limit = format!("-{count}");
    Ok(shown(&format!("git log --oneline {limit}"), &git(folder, &["log", "--oneline", &limit])?))
}

/// A command and what it printed, as a terminal would show them.
pub fn shown(command: &str, printed: &str) -> Text {
    (Tone::Faint.on(format!("$ {command}\n")) + Text::of_program(printed.trim_end())).indented("  ")
}

/// Runs git, and gives its stdout.
fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = execute(folder, "git", arguments)?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let reason = String::from_utf8_lossy(&output.stderr);
    Err(Error::refused(format!("`git {}` failed in {}: {}", arguments[0], folder.display(), reason.trim())))
}

/// Runs a program without the user's variables, of which `GIT_DIR` could lead into a real repository.
fn execute(folder: &Path, program: &str, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.output().map_err(|error| {
        Error::refused(format!("cannot run `{program}`: {error}")).with_hint("the demo needs git and sh on PATH")
    })
}

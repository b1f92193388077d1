//! Runs `git` and `gh` with a known environment and no way to prompt.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rondo_machine::{Code, Failure};
use rondo_spec::policy::covers;

use super::Repo;
use crate::Context;
use crate::process::{self, BASE_ENVIRONMENT, End, Options, Stdin};

/// What git needs, beyond the base environment, to find its configuration, name an author and sign.
const SETTINGS: &[&str] =
    &["EMAIL", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_CONFIG_*", "GIT_EXEC_PATH", "GNUPGHOME", "SSH_AUTH_SOCK"];

/// Only for commands that talk to a remote, so that commit hooks do not see them.
const CREDENTIALS: &[&str] = &[
    "GH_*",
    "GITHUB_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GIT_ASKPASS",
    "GIT_SSH*",
    "GIT_SSL_*",
    "SSH_ASKPASS*",
    "VSCODE_GIT_*",
    "GCM_*",
    // The desktop's keyring.
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
];

pub(super) struct Call {
    command: Command,
    /// `git commit`, for messages.
    what: String,
    stdin: Vec<u8>,
    step: Option<Arc<Context>>,
    watched: bool,
}

pub(super) struct Output {
    what: String,
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Repo {
    pub(super) fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Call {
        // Background upkeep would only be ended with the step.
        let settings = ["-c", "maintenance.auto=false", "-c", "gc.auto=0"];
        self.call("git", &settings, arguments)
    }

    pub(super) fn gh<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Call {
        self.call("gh", &[], arguments).remote().env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1")
    }

    fn call<'a>(&self, program: &str, settings: &[&str], arguments: impl IntoIterator<Item = &'a str>) -> Call {
        let arguments: Vec<&str> = arguments.into_iter().collect();
        let verb = arguments.iter().find(|word| !word.contains('=') && **word != "-c").unwrap_or(&"");
        let mut command = match &self.step {
            Some(context) => process::command(context, program),
            None => {
                let mut command = Command::new(program);
                inherit(command.env_clear(), BASE_ENVIRONMENT);
                command
            }
        };
        inherit(&mut command, SETTINGS);
        command.args(settings).args(&arguments).current_dir(&self.root);
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_EDITOR", "true")]);
        Call { command, what: format!("{program} {verb}"), stdin: Vec::new(), step: self.step.clone(), watched: false }
    }
}

fn inherit(command: &mut Command, patterns: &[&str]) {
    let wanted = |name: &str| patterns.iter().any(|pattern| covers(pattern, name));
    command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)));
}

impl Call {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// For a command that runs hooks: its output goes to the step's logs, and it ends when the step does.
    pub fn watched(self) -> Self {
        Self { watched: true, ..self }
    }

    /// For a command that talks to a remote.
    pub fn remote(mut self) -> Self {
        inherit(&mut self.command, CREDENTIALS);
        // Outside a step nothing else ends a transfer that has stalled.
        let stall = [("GIT_HTTP_LOW_SPEED_LIMIT", "1"), ("GIT_HTTP_LOW_SPEED_TIME", "120")];
        self.command.envs(stall.into_iter().filter(|_| self.step.is_none()));
        self.watched()
    }

    /// Whatever its exit code.
    pub fn output(self) -> Result<Output, Failure> {
        let Self { mut command, what, stdin, step, watched } = self;
        if let Some(context) = step.filter(|_| watched) {
            let finished =
                process::run(&context, command, Options { stdin: Stdin::Bytes(stdin), ..Options::default() })?;
            return match (finished.end, finished.failure(&what)) {
                (End::Exited(_), _) | (_, None) => {
                    let code = finished.exit_code();
                    Ok(Output { what, code, stdout: finished.stdout.text.into(), stderr: finished.stderr.text })
                }
                (_, Some(failure)) => Err(failure),
            };
        }
        if stdin.is_empty() {
            command.stdin(Stdio::null());
        } else {
            let mut file = tempfile::tempfile()?;
            file.write_all(&stdin)?;
            file.rewind()?;
            command.stdin(file);
        }
        // Files, not pipes: a daemon that git leaves behind would hold a pipe open for ever.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let status = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).status().map_err(|error| {
            Failure::new(Code::Setup, format!("cannot run `{what}`: {error}"))
                .with_hint("install it and put it on PATH")
        })?;
        let stderr = String::from_utf8_lossy(&written(stderr)?).into_owned();
        Ok(Output { what, code: status.code(), stdout: written(stdout)?, stderr })
    }

    pub fn run(self) -> Result<Output, Failure> {
        self.output()?.checked()
    }

    /// For queries that exit with 1 to say "none" or "no".
    pub fn answer(self) -> Result<Option<String>, Failure> {
        let output = self.output()?;
        if output.code == Some(1) { Ok(None) } else { Ok(Some(output.checked()?.line())) }
    }
}

fn written(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    pub fn checked(self) -> Result<Self, Failure> {
        if self.succeeded() { Ok(self) } else { Err(self.failure(&format!("`{}` failed", self.what))) }
    }

    /// `summary`, followed by the line in which the program gives its reason.
    pub fn failure(&self, summary: &str) -> Failure {
        let lines: Vec<&str> = self.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let reason = lines.iter().find_map(|line| line.strip_prefix("fatal: ").or(line.strip_prefix("error: ")));
        let message = match reason.or(lines.last().copied()) {
            Some(reason) => format!("{summary}: {}", reason.trim()),
            None => summary.to_owned(),
        };
        Failure::new(Code::Failed, message).with_stderr(lines[lines.len().saturating_sub(40)..].join("\n"))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn line(&self) -> String {
        self.text().trim_end().to_owned()
    }

    pub fn path(&self) -> PathBuf {
        OsStr::from_bytes(self.stdout.strip_suffix(b"\n").unwrap_or(&self.stdout)).into()
    }

    /// The entries of `-z` output.
    pub fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.stdout.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
    }

    pub fn names(&self) -> Vec<String> {
        self.entries().map(|entry| String::from_utf8_lossy(entry).into_owned()).collect()
    }
}

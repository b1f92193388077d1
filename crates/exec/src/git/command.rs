//! Runs `git` with a known environment and no way to prompt.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use rondo_machine::{Code, Failure};

use super::Repo;
use crate::{Context, Stop};

/// What git needs to find its configuration, name an author and sign. Hooks see these too.
const SETTINGS: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
    "GNUPGHOME",
    "SSH_AUTH_SOCK",
];

/// The step that commands run for, if any.
#[derive(Debug, Clone, Default)]
pub(super) struct Runner {
    declared: Vec<String>,
    pub stop: Stop,
    pub deadline: Option<Instant>,
}

impl Runner {
    pub fn of(context: &Context) -> Self {
        let env = &context.request.execution.env;
        let declared = env.pass.iter().chain(&env.secrets).cloned().collect();
        Self { declared, stop: context.stop.clone(), deadline: context.deadline }
    }
}

pub(super) struct Call {
    command: Command,
    stdin: Option<Vec<u8>>,
}

pub(super) struct Output {
    what: String,
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Repo {
    pub(super) fn git<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Call {
        let names = SETTINGS.iter().copied().chain(self.runner.declared.iter().map(String::as_str));
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.root).env_clear();
        command.envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_EDITOR", "true")]);
        Call { command, stdin: None }
    }
}

impl Call {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Some(bytes.into()), ..self }
    }

    /// Whatever its exit code.
    pub fn output(mut self) -> Result<Output, Failure> {
        let program = self.command.get_program().display().to_string();
        let verb = self.command.get_args().find(|word| !word.as_bytes().contains(&b'=') && *word != "-c");
        let what = format!("{program} {}", verb.unwrap_or_default().display());
        let stdin = match &self.stdin {
            Some(bytes) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(bytes)?;
                file.rewind()?;
                file.into()
            }
            None => Stdio::null(),
        };
        // Files, not pipes: a daemon that a hook leaves behind would hold a pipe open for ever.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let status = self.command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).status();
        let status = status.map_err(|error| {
            Failure::new(Code::Setup, format!("cannot run `{what}`: {error}"))
                .with_hint(format!("install {program} and put it on PATH"))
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

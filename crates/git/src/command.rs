//! Runs `git` and `gh` with a known environment and no way to prompt.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rondo_machine::{Code, Failure};
use rondo_sandbox::process::{self, End, Options, Stdin};
use rondo_sandbox::{BASE_ENVIRONMENT, Environment, Supervision};
use rondo_spec::policy::covers;

use crate::hooks::HookConfiner;

/// What git needs, beyond the base environment, to find its configuration, name an author and sign.
const SETTINGS: &[&str] =
    &["EMAIL", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_CONFIG_*", "GIT_EXEC_PATH", "GNUPGHOME", "SSH_AUTH_SOCK"];

/// The variables that log in to a remote. Only commands that talk to one get them, so that commit hooks do not.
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

/// The size above which a file is never held in memory.
pub(crate) const LARGE_FILE_BYTES: u64 = 4 << 20;
/// The setting that tells git of that size.
pub(crate) const STREAM_LARGE_FILES: &str = "core.bigFileThreshold=4m";

/// How to run git as part of supervised work.
#[derive(Clone)]
pub struct GitOptions {
    /// The variables that git gets, and passes on to hooks that are not confined.
    pub environment: Environment,
    /// Unset if hooks run unconfined.
    pub hook_confiner: Option<Arc<dyn HookConfiner>>,
    /// Logs what hooks and transfers print, and ends them, and any wait for a lock, on a stop or at the deadline.
    pub supervision: Supervision,
    /// Whether the same work was cut off before, and so may have left git's lock files behind.
    pub was_cut_off: bool,
}

/// One run of `git` or `gh` that is being put together.
pub(crate) struct GitCommand {
    command: Command,
    /// Its name in messages, such as `git commit`.
    what: String,
    stdin: Vec<u8>,
    options: Option<Arc<GitOptions>>,
    watched: bool,
    logs_stdout: bool,
}

/// What a run of `git` or `gh` printed, and its exit code.
pub(crate) struct GitOutput {
    what: String,
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Gives `command` those of this process's variables that match one of `patterns`.
fn inherit(command: &mut Command, patterns: &[&str]) {
    let wanted = |name: &str| patterns.iter().any(|pattern| covers(pattern, name));
    command.envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)));
}

/// The `PATH` that git gets. Where steps are confined it has no relative folder, such as `node_modules/.bin`, which would
/// let an agent's file take the place of git itself.
fn search_path(options: Option<&GitOptions>) -> Option<OsString> {
    let set = options.and_then(|it| it.environment.variables.iter().rfind(|(name, _)| *name == "PATH"));
    let path = set.map(|(_, path)| path.clone()).or_else(|| std::env::var_os("PATH"))?;
    if options.is_some_and(|options| options.hook_confiner.is_none()) {
        return Some(path);
    }
    std::env::join_paths(std::env::split_paths(&path).filter(|folder| folder.is_absolute())).ok()
}

/// Which command of git `arguments` name, such as `commit`.
pub(crate) fn verb_in<'a>(arguments: &[&'a str]) -> &'a str {
    arguments.iter().find(|word| !word.contains('=') && **word != "-c").unwrap_or(&"")
}

/// `word` as a shell reads it back.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> Vec<u8> {
    let pieces: Vec<_> = word.as_ref().as_bytes().split(|byte| *byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

impl GitCommand {
    /// A command for `program` in `folder`. `settings` come before `arguments`, and stay out of messages.
    pub fn new(
        program: &str,
        settings: &[&str],
        arguments: &[&str],
        folder: &Path,
        options: Option<Arc<GitOptions>>,
    ) -> Self {
        let path = search_path(options.as_deref());
        // Given a bare name and a new `PATH`, the standard library forks, which doubles the time of a quick call.
        let file = which::which_in(program, path.as_ref(), folder).ok().filter(|file| file.is_absolute());
        let file = file.unwrap_or_else(|| program.into());
        let mut command = match &options {
            Some(options) => options.environment.command(file),
            None => {
                let mut command = Command::new(file);
                inherit(command.env_clear(), BASE_ENVIRONMENT);
                command
            }
        };
        inherit(&mut command, SETTINGS);
        command.envs(path.map(|path| ("PATH", path)));
        command.args(settings).args(arguments).current_dir(folder);
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_EDITOR", "true")]);
        Self {
            command,
            what: format!("{program} {}", verb_in(arguments)),
            stdin: Vec::new(),
            options,
            watched: false,
            logs_stdout: true,
        }
    }

    pub fn as_command(&self) -> &Command {
        &self.command
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Sets what it reads.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// Puts it under the supervision, if there is one, as a command that runs hooks must be.
    pub fn watched(self) -> Self {
        Self { watched: true, ..self }
    }

    /// Keeps its stdout out of the supervision's logs.
    pub fn silently(self) -> Self {
        Self { logs_stdout: false, ..self }
    }

    /// Gives it the credentials and the supervision that talking to a remote needs.
    pub fn remote(mut self) -> Self {
        inherit(&mut self.command, CREDENTIALS);
        // Without supervision nothing else ends a transfer that has stalled.
        if self.options.is_none() {
            self.command.envs([("GIT_HTTP_LOW_SPEED_LIMIT", "1"), ("GIT_HTTP_LOW_SPEED_TIME", "120")]);
        }
        self.watched()
    }

    /// Runs it, and gives its output whatever its exit code.
    pub fn output(self) -> Result<GitOutput, Failure> {
        match self.options.clone() {
            Some(options) if self.watched => self.supervised_output(&options.supervision),
            _ => self.plain_output(),
        }
    }

    /// Runs it with logs, and fails if it has to be ended.
    fn supervised_output(self, supervision: &Supervision) -> Result<GitOutput, Failure> {
        let Self { command, what, stdin, logs_stdout, .. } = self;
        let options = Options { stdin: Stdin::Bytes(stdin), logs_stdout, ..Options::default() };
        let finished = process::run(supervision, command, options)?;
        if !matches!(finished.end, End::Exited(_))
            && let Some(failure) = finished.failure(&what)
        {
            return Err(failure);
        }
        let code = finished.exit_code();
        Ok(GitOutput { what, code, stdout: finished.stdout.text.into(), stderr: finished.stderr.text })
    }

    /// Runs it to its end, whatever happens meanwhile.
    fn plain_output(self) -> Result<GitOutput, Failure> {
        let (output, stdout) = self.output_apart(Child::wait)?;
        Ok(GitOutput { stdout: written(stdout)?, ..output })
    }

    /// Runs it with no logs, and leaves its stdout in a file. It is killed after `limit` or on a stop, and then has no
    /// exit code.
    pub fn output_within(self, limit: Duration) -> Result<(GitOutput, File), Failure> {
        let stop = self.options.as_ref().map(|options| options.supervision.stop.clone()).unwrap_or_default();
        let began = Instant::now();
        let (output, mut stdout) = self.output_apart(|child| {
            while child.try_wait()?.is_none() {
                if began.elapsed() > limit || stop.sleep(Duration::from_millis(5)).is_err() {
                    child.kill()?;
                    break;
                }
            }
            child.wait()
        })?;
        if stop.is_requested() {
            return Err(Failure::cancelled());
        }
        stdout.rewind()?;
        Ok((output, stdout))
    }

    /// Runs it, fails unless it succeeds, and gives a file to read its stdout from.
    pub fn run_into_file(self) -> Result<File, Failure> {
        let (output, mut stdout) = self.output_apart(Child::wait)?;
        output.checked()?;
        stdout.rewind()?;
        Ok(stdout)
    }

    /// Runs it until `wait` returns, and leaves its stdout in a file.
    fn output_apart(
        self,
        wait: impl FnOnce(&mut Child) -> io::Result<ExitStatus>,
    ) -> Result<(GitOutput, File), Failure> {
        let Self { mut command, what, stdin, .. } = self;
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
        let mut child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn().map_err(|error| {
            Failure::new(Code::Setup, format!("cannot run `{what}`: {error}"))
                .with_hint("install it and put it on PATH")
        })?;
        let status = wait(&mut child)?;
        let stderr = String::from_utf8_lossy(&written(stderr)?).into_owned();
        Ok((GitOutput { what, code: status.code(), stdout: Vec::new(), stderr }, stdout))
    }

    /// Has `git update-ref --stdin` lock the refs for `updates`, calls `meanwhile`, and commits them if that succeeds.
    /// Nothing ends it early, since it stands between two states of a person's files.
    pub fn transaction(self, updates: &str, meanwhile: impl FnOnce() -> io::Result<()>) -> Result<GitOutput, Failure> {
        let (mut command, what, stderr) = (self.command, self.what, tempfile::tempfile()?);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?).spawn()?;
        let mut result = Ok(());
        // Git takes the end of its input for an abort. If it has gone itself, its exit code says so.
        if let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.as_mut())
            && write!(input, "start\n{updates}prepare\n").is_ok()
            && io::BufReader::new(output).lines().map_while(Result::ok).any(|line| line == "prepare: ok")
        {
            result = meanwhile().and_then(|()| input.write_all(b"commit\n"));
        }
        let code = child.wait()?.code();
        result?;
        Ok(GitOutput {
            what,
            code,
            stdout: Vec::new(),
            stderr: String::from_utf8_lossy(&written(stderr)?).into_owned(),
        })
    }

    /// Runs it, and fails unless it succeeds.
    pub fn run(self) -> Result<GitOutput, Failure> {
        self.output()?.checked()
    }

    /// Runs a query and gives its output, or `None` if it exits with 1 to say "none" or "no".
    pub fn answer(self) -> Result<Option<String>, Failure> {
        let output = self.output()?;
        if output.code == Some(1) { Ok(None) } else { Ok(Some(output.checked()?.line())) }
    }
}

/// All that was written to `file`.
fn written(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl GitOutput {
    /// Whether it exited with 0.
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The output if it succeeded, and otherwise its failure.
    pub fn checked(self) -> Result<Self, Failure> {
        if self.succeeded() { Ok(self) } else { Err(self.failure(&format!("`{}` failed", self.what))) }
    }

    /// A failure that says `summary`, and then the line in which the program gives its reason.
    pub fn failure(&self, summary: &str) -> Failure {
        let lines: Vec<&str> = self.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let reason = lines.iter().find_map(|line| line.strip_prefix("fatal: ").or(line.strip_prefix("error: ")));
        let message = match reason.or(lines.last().copied()) {
            Some(reason) => format!("{summary}: {}", reason.trim()),
            None => summary.to_owned(),
        };
        Failure::new(Code::Failed, message).with_stderr(lines[lines.len().saturating_sub(40)..].join("\n"))
    }

    /// Its stdout as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Its stdout without the closing line break.
    pub fn line(&self) -> String {
        self.text().trim_end().to_owned()
    }

    /// Its stdout as one path.
    pub fn path(&self) -> PathBuf {
        OsStr::from_bytes(self.stdout.strip_suffix(b"\n").unwrap_or(&self.stdout)).into()
    }

    /// The entries of `-z` output.
    pub fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.stdout.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
    }

    /// The entries of `-z` output, as text.
    pub fn names(&self) -> Vec<String> {
        self.entries().map(|entry| String::from_utf8_lossy(entry).into_owned()).collect()
    }
}

/// Paths as git reads them from stdin under `-z`.
pub(crate) fn terminated(paths: impl IntoIterator<Item = impl AsRef<[u8]>>, prefix: &str) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [prefix.as_bytes(), path.as_ref(), b"\0"].concat()).collect()
}

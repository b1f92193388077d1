//! A scratch workspace with its own store, home and `PATH`, in which the real binary runs.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use toml::Table;

use crate::running::{Ran, Running, wait_until};
use crate::{TestRepo, sha256};

/// All that a step finds on `PATH`, so that it never reaches an agent CLI of the machine.
const PROGRAMS: &str = "awk basename bash cat chmod cmp cp cut date dd diff dirname echo env expr false find git grep head \
    kill ln ls mkdir mkfifo mktemp mv nohup printf ps pwd readlink rm rmdir sed seq setsid sh sleep sort stat tail tee \
    test touch tr true uname uniq wc xargs yes";

/// Runs before the script of a [`Project::crew`].
const CREW_PRELUDE: &str = r#"ENVELOPE=$(cat)
reply() { printf '{"schemaVersion":1,"status":"success","result":%s%s}\n' "$1" "${2:+,\"usage\":$2}"; }
"#;

/// It derefs to its repository, for `path`, `write`, `read`, `commit`, `git` and `beside`.
/// Dropping it kills every process that it left.
pub struct Project {
    repo: TestRepo,
    binary: PathBuf,
}

impl Project {
    /// A git repository on `main`, with one commit. `binary` is `env!("CARGO_BIN_EXE_rondo")`.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::of(TestRepo::new(), binary)
    }

    /// An empty folder that is in no repository.
    pub fn plain(binary: impl Into<PathBuf>) -> Self {
        let project = Self::of(TestRepo::empty("main"), binary);
        fs::remove_dir_all(project.path().join(".git")).expect("the folder is writable");
        project
    }

    pub fn of(repo: TestRepo, binary: impl Into<PathBuf>) -> Self {
        let project = Self { repo, binary: binary.into() };
        for folder in [project.home(), project.user_home(), project.bin()] {
            fs::create_dir(folder).expect("the folder is writable");
        }
        for (name, found) in PROGRAMS.split(' ').filter_map(|name| Some((name, which::which(name).ok()?))) {
            project.link(name, &found);
        }
        project.link("rondo", &project.binary);
        // These tests need nothing but git, and their scripts keep notes outside the workspace.
        project.config("execution.sandbox = 'off'");
        project
    }

    /// `RONDO_HOME`.
    pub fn home(&self) -> PathBuf {
        self.beside("rondo-home")
    }

    /// `HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.beside("home")
    }

    /// The one folder on `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.beside("bin")
    }

    /// Puts a program on `PATH`.
    pub fn link(&self, name: &str, program: &Path) {
        symlink(program, self.bin().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
    }

    /// Puts one more of the machine's programs on `PATH`, such as `bwrap` or `node`. Panics if it is missing.
    pub fn allow(&self, name: &str) {
        self.link(name, &which::which(name).unwrap_or_else(|_| panic!("`{name}` is not installed")));
    }

    /// Puts a shell script on `PATH`.
    pub fn script(&self, name: &str, script: &str) -> PathBuf {
        let path = self.bin().join(name);
        // The name may be a link to one of the machine's programs, which must not be written through.
        let _ = fs::remove_file(&path);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).expect("the folder is writable");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).expect("the script exists");
        path
    }

    /// Writes `.orbit/resources/NAME.yaml`. `spec` is what goes under `spec:`, at any indentation.
    /// A job's `state` and another definition's `description` may be left out.
    pub fn define(&self, kind: &str, name: &str, spec: &str) {
        let first = spec.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let margin = &first[..first.len() - first.trim_start().len()];
        let (key, value) = if kind == "Job" { ("state", "enabled") } else { ("description", name) };
        let is_given = spec.lines().any(|line| line.starts_with(&format!("{margin}{key}:")));
        let filler = (!is_given).then(|| format!("{margin}{key}: {value}"));
        let spec: String =
            filler.as_deref().into_iter().chain(spec.lines()).map(|line| format!("  {line}\n")).collect();
        let text = format!("schemaVersion: 2\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n{spec}");
        self.write(&format!(".orbit/resources/{name}.yaml"), &text);
    }

    pub fn job(&self, name: &str, spec: &str) {
        self.define("Job", name, spec);
    }

    pub fn activity(&self, name: &str, spec: &str) {
        self.define("Activity", name, spec);
    }

    /// An activity that runs a shell script.
    pub fn shell(&self, name: &str, script: &str) {
        self.activity(
            name,
            &format!("type: deterministic\naction: local_shell\nconfig: {{script: {}}}", Value::from(script)),
        );
    }

    /// Merges TOML into the user's `config.toml`.
    pub fn config(&self, toml: &str) {
        let mut table: Table = self.config_text().parse().expect("the file is TOML");
        merge(&mut table, toml.parse().unwrap_or_else(|error| panic!("{error}")));
        fs::write(self.home().join("config.toml"), table.to_string()).expect("the folder is writable");
    }

    /// Sets a variable for every command that is started from now on.
    pub fn export(&self, name: &str, value: &str) {
        let lines = format!("{}{name}={value}\n", self.exported());
        fs::write(self.beside("variables"), lines).expect("the folder is writable");
    }

    /// The lines `NAME=VALUE` of [`Self::export`].
    pub(crate) fn exported(&self) -> String {
        fs::read_to_string(self.beside("variables")).unwrap_or_default()
    }

    pub(crate) fn config_text(&self) -> String {
        fs::read_to_string(self.home().join("config.toml")).unwrap_or_default()
    }

    pub(crate) fn binary(&self) -> &Path {
        &self.binary
    }

    /// A crew of the `command` provider, which becomes the default. Its shell script has the envelope in
    /// `$ENVELOPE`, and can end with `reply RESULT_JSON [USAGE_JSON]`.
    pub fn crew(&self, name: &str, script: &str) {
        let program = self.script(&format!("crew-{name}"), &format!("{CREW_PRELUDE}{script}"));
        let program = Value::from(program.to_string_lossy());
        self.config(&format!(
            "workflow.default_crew = '{name}'\n[crews.{name}]\nprovider = 'command'\ncommand = [{program}]"
        ));
    }

    /// The binary in the workspace, with a cleared environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(&self.binary, arguments)
    }

    /// Runs a line in a shell, as a user would in the workspace.
    pub fn paste(&self, line: &str) -> Ran {
        Running::start(&mut self.program(&self.bin().join("sh"), &["-c", line])).wait()
    }

    fn program(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.path()).env_clear();
        command.envs([("RONDO_HOME", self.home()), ("HOME", self.user_home()), ("PATH", self.bin())]);
        command.envs([("USER", "tester"), ("TZ", "UTC"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        command.envs(self.exported().lines().filter_map(|line| line.split_once('=')));
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn rondo(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).wait()
    }

    /// What the command prints under `--json`. It must exit with 0.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.rondo(&[arguments, &["--json"]].concat()).exits(0).json()
    }

    /// The run as `show --json` gives it.
    #[track_caller]
    pub fn show(&self, run: &str) -> Value {
        self.json(&["show", run])
    }

    /// Waits until the run, which may be `last` and may not exist yet, has this status.
    #[track_caller]
    pub fn wait_for_status(&self, run: &str, status: &str) -> Value {
        wait_until(&format!("run {run} is {status}"), || {
            self.rondo(&["show", run, "--json"]).json()["status"] == status
        });
        self.show(run)
    }

    /// Waits until a file of the workspace exists.
    #[track_caller]
    pub fn wait_for_file(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.path().join(name).exists());
    }

    /// The live processes that descend from this project's commands, known by their `HOME`, which may be a private one.
    pub fn processes(&self) -> Vec<i32> {
        let mark = format!("HOME={}", self.user_home().with_file_name("").display());
        environments().into_iter().filter(|(_, text)| text.contains(&mark)).map(|(pid, _)| pid).collect()
    }

    /// Ends all of [`Self::processes`] as a power cut would: each is stopped first, so that none sees another die.
    pub fn kill_processes(&self) {
        // One may start another while they are being killed.
        wait_until("no process is left", || {
            let left = self.processes();
            for signal in [Signal::STOP, Signal::KILL] {
                for pid in left.iter().copied().filter_map(Pid::from_raw) {
                    let _ = kill_process(pid, signal);
                }
            }
            left.is_empty()
        });
    }

    /// The id that the store gives this workspace, which follows from its path.
    pub fn workspace_id(&self) -> String {
        sha256(self.path().as_os_str().as_encoded_bytes())[..12].to_owned()
    }
}

impl Deref for Project {
    type Target = TestRepo;

    fn deref(&self) -> &TestRepo {
        &self.repo
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // One may start another while they are being killed.
        for left in std::iter::repeat_with(|| self.processes()).take(20).take_while(|left| !left.is_empty()) {
            for pid in left.into_iter().filter_map(Pid::from_raw) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

/// The step with this path, in a run's JSON.
#[track_caller]
pub fn step<'a>(run: &'a Value, path: &str) -> &'a Value {
    let found = run["steps"].as_array().and_then(|steps| steps.iter().find(|step| step["path"] == path));
    found.unwrap_or_else(|| panic!("no step `{path}` in {run:#}"))
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(into)), toml::Value::Table(from)) => merge(into, from),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

#[cfg(target_os = "linux")]
fn environments() -> Vec<(i32, String)> {
    let of = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some((pid, String::from_utf8_lossy(&fs::read(entry.path().join("environ")).ok()?).into_owned()))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(of).collect()
}

#[cfg(not(target_os = "linux"))]
fn environments() -> Vec<(i32, String)> {
    let listing = Command::new("ps").args(["-xEww", "-o", "pid=,command="]).output().map(|ps| ps.stdout);
    let of = |line: &str| Some((line.split_whitespace().next()?.parse().ok()?, line.to_owned()));
    String::from_utf8_lossy(&listing.unwrap_or_default()).lines().filter_map(of).collect()
}

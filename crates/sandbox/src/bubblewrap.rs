//! Confines a program's view of the file system with bubblewrap.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rondo_machine::{Code, Failure};
use rondo_spec::activity::Access;
use rondo_spec::config::Sandbox;

/// The folder for temporary files. The sandbox has one of its own.
const TMP: &str = "/tmp";
/// What root keeps: enough to own files and for a CLI to nest its own sandbox, and too little to undo a mount.
const ROOT_CAPABILITIES: [&str; 4] = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETFCAP"];

/// Where bubblewrap is, if it works here; otherwise why it does not.
pub fn probe() -> Result<PathBuf, String> {
    if !cfg!(target_os = "linux") {
        return Err("bubblewrap exists only on Linux".into());
    }
    let program = which::which("bwrap").map_err(|_| "bubblewrap (`bwrap`) is not on PATH")?;
    let trial = read_only_system(&program).args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output();
    match trial {
        Ok(trial) if trial.status.success() => Ok(program),
        Ok(trial) => Err(format!("bubblewrap does not work here: {}", String::from_utf8_lossy(&trial.stderr).trim())),
        Err(error) => Err(format!("cannot start {}: {error}", program.display())),
    }
}

/// A bubblewrap command that shows the whole system read-only, with a private `/tmp` and process table.
fn read_only_system(bwrap: &Path) -> Command {
    let mut command = Command::new(bwrap);
    command.env_clear().args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", TMP]);
    command.args(["--unshare-pid", "--unshare-ipc", "--die-with-parent"]);
    if rustix::process::geteuid().is_root() {
        command.args(["--cap-drop", "ALL"]).args(ROOT_CAPABILITIES.iter().flat_map(|name| ["--cap-add", name]));
    }
    command
}

/// How a path appears in the sandbox. Of two rules for the same path, the later one holds. A rule for a path inside
/// another holds there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    /// Brought back into the private `/tmp`, to be read.
    Visible,
    Writable,
    ReadOnly,
    Hidden,
}

/// The rules by path. They are sorted, so that a folder is mounted before what it holds.
#[derive(Clone, Default)]
struct Mounts(BTreeSet<(PathBuf, Rule)>);

impl Mounts {
    /// Adds a rule for `path`. A path that does not exist needs none.
    fn add(&mut self, rule: Rule, path: &Path) {
        if let Ok(path) = path.canonicalize() {
            self.0.insert((path, rule));
        }
    }

    /// If `path` lies in `/tmp`, or leads there, keeps that entry of `/tmp` in sight.
    fn keep_visible(&mut self, path: &Path) {
        self.keep_entry_visible(path);
        if let Ok(target) = path.canonicalize() {
            self.keep_entry_visible(&target);
        }
    }

    /// Keeps in sight the entry of `/tmp` that holds `path`, unless a rule covers it already.
    fn keep_entry_visible(&mut self, path: &Path) {
        let Some(entry) = path.ancestors().find(|ancestor| ancestor.parent() == Some(Path::new(TMP))) else { return };
        let is_covered = self.0.iter().any(|(outer, _)| entry.starts_with(outer));
        if entry.file_name().is_some() && entry.exists() && !is_covered {
            self.0.insert((entry.to_owned(), Rule::Visible));
        }
    }
}

/// What a confined program may do with which paths. All others are read-only.
pub struct FileRules {
    /// The folder that it works in.
    pub folder: PathBuf,
    /// Whether it may write that folder.
    pub access: Access,
    /// What else it may write, besides the package managers' download caches. Missing folders are made.
    pub writable: Vec<PathBuf>,
    /// What it may only read, also inside a writable folder.
    pub read_only: Vec<PathBuf>,
    /// What it finds empty.
    pub hidden: Vec<PathBuf>,
    /// What it must still find if it lies in `/tmp`.
    pub visible: Vec<PathBuf>,
}

/// Where bubblewrap is, if `setting` asks for a sandbox and there can be one. Fails if one is required in vain.
pub fn find(setting: Sandbox) -> Result<Option<PathBuf>, Failure> {
    match setting {
        Sandbox::Off => Ok(None),
        Sandbox::Auto => Ok(probe().ok()),
        Sandbox::Required => match probe() {
            Ok(program) => Ok(Some(program)),
            Err(why) => Err(Failure::new(Code::Setup, format!("`sandbox = \"required\"` is set, but {why}"))
                .with_hint("install bubblewrap, or set `sandbox = \"auto\"` under [execution] in your config.toml")),
        },
    }
}

/// A sandbox in which commands can be run.
pub struct Bubblewrap {
    program: PathBuf,
    mounts: Mounts,
}

impl Bubblewrap {
    /// A sandbox that holds to `rules`. `program` is what [`find`] gave.
    pub fn new(program: PathBuf, rules: &FileRules) -> Self {
        let mut mounts = Mounts::default();
        for path in rules.writable.iter().cloned().chain(caches()) {
            // The program could not make it, with its parent read-only. A name with an extension is taken for a file.
            if path.extension().is_none() {
                let _ = std::fs::create_dir_all(&path);
            }
            mounts.add(Rule::Writable, &path);
        }
        mounts.add(if rules.access == Access::Write { Rule::Writable } else { Rule::ReadOnly }, &rules.folder);
        for path in &rules.read_only {
            mounts.add(Rule::ReadOnly, path);
        }
        for path in &rules.hidden {
            mounts.add(Rule::Hidden, path);
        }
        for path in rules.read_only.iter().chain(&rules.visible) {
            mounts.keep_visible(path);
        }
        Self { program, mounts }
    }

    /// A command that runs `inner` inside the sandbox. `program` is where its program was found.
    pub fn wrap(&self, program: &Path, inner: &Command) -> Command {
        let variables = || inner.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let mut mounts = self.mounts.clone();
        let mentioned = inner.get_args().chain(variables().map(|(_, value)| value)).flat_map(env::split_paths);
        for path in mentioned {
            mounts.keep_visible(&path);
        }
        mounts.keep_visible(program);

        let mut command = read_only_system(&self.program);
        let mut emptied = Vec::new();
        for (path, rule) in &mounts.0 {
            match rule {
                Rule::Writable => command.arg("--bind").arg(path),
                // Binding a link would show its target without the rules that cover it.
                Rule::Visible if let Ok(target) = path.read_link() => command.arg("--symlink").arg(target),
                Rule::Visible | Rule::ReadOnly => command.arg("--ro-bind").arg(path),
                Rule::Hidden if path.is_dir() => {
                    emptied.extend([OsStr::new("--remount-ro"), path.as_os_str()]);
                    command.arg("--tmpfs")
                }
                Rule::Hidden => command.args(["--ro-bind", "/dev/null"]),
            }
            .arg(path);
        }
        // Last, since a mount inside a hidden folder needs a mount point made there.
        command.args(emptied);
        if let Some(folder) = inner.get_current_dir() {
            command.current_dir(folder);
        }
        command.arg("--").arg(program).args(inner.get_args()).envs(variables());
        command
    }
}

/// The download caches of the package managers on `PATH`, without their programs and settings.
fn caches() -> impl Iterator<Item = PathBuf> {
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let folder = |variable, default| env::var_os(variable).map_or_else(|| home.join(default), PathBuf::from);
    let cargo = folder("CARGO_HOME", ".cargo");
    let cache = folder("XDG_CACHE_HOME", ".cache");
    let by_program = [
        ("cargo", cargo.join("registry")),
        ("cargo", cargo.join("git")),
        ("npm", home.join(".npm")),
        ("python3", cache.join("pip")),
    ];
    by_program.into_iter().filter(|(program, _)| which::which(program).is_ok()).map(|(_, path)| path)
}

//! Confines an agent's view of the file system with bubblewrap.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rondo_machine::{Code, Failure};
use rondo_spec::activity::Access;
use rondo_spec::config::Sandbox;

use crate::Context;
use crate::git::Repo;

/// The sandbox has one of its own.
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

fn read_only_system(bwrap: &Path) -> Command {
    let mut command = Command::new(bwrap);
    command.env_clear().args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", TMP]);
    command.args(["--unshare-pid", "--unshare-ipc", "--die-with-parent"]);
    if rustix::process::geteuid().is_root() {
        command.args(["--cap-drop", "ALL"]).args(ROOT_CAPABILITIES.iter().flat_map(|name| ["--cap-add", name]));
    }
    command
}

/// Of two rules for the same path, the later one holds. A rule for a path inside another holds there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    /// Brought back into the private `/tmp`, to be read.
    Visible,
    Writable,
    ReadOnly,
    Hidden,
}

/// Sorted, so that a folder is mounted before what it holds.
#[derive(Clone, Default)]
struct Mounts(BTreeSet<(PathBuf, Rule)>);

impl Mounts {
    /// A path that does not exist needs no rule.
    fn add(&mut self, rule: Rule, path: &Path) {
        self.0.extend(path.canonicalize().map(|path| (path, rule)));
    }

    /// If `path` lies in `/tmp`, or leads there, keeps that entry of `/tmp` in sight.
    fn keep_visible(&mut self, path: &Path) {
        for path in [Ok(path.to_owned()), path.canonicalize()].into_iter().flatten() {
            let entry = path.ancestors().find(|ancestor| ancestor.parent() == Some(Path::new(TMP)));
            let covered = |entry: &Path| self.0.iter().any(|(outer, _)| entry.starts_with(outer));
            if let Some(entry) = entry.filter(|entry| entry.file_name().is_some() && entry.exists() && !covered(entry))
            {
                self.0.insert((entry.to_owned(), Rule::Visible));
            }
        }
    }
}

pub(crate) struct Bubblewrap {
    program: PathBuf,
    mounts: Mounts,
}

impl Bubblewrap {
    /// The sandbox that `[execution]` asks for, if there is to be one.
    pub fn for_launch(
        context: &Context,
        access: Access,
        writable: &[PathBuf],
        needed: &[&Path],
    ) -> Result<Option<Self>, Failure> {
        let request = &context.request;
        let program = match request.execution.sandbox {
            Sandbox::Off => None,
            Sandbox::Auto => probe().ok(),
            Sandbox::Required => Some(probe().map_err(|why| {
                Failure::new(Code::Setup, format!("`sandbox = \"required\"` is set, but {why}"))
                    .with_hint("install bubblewrap, or set `sandbox = \"auto\"` under [execution] in your config.toml")
            })?),
        };
        let Some(program) = program else { return Ok(None) };

        let mut mounts = Mounts::default();
        let home = env::home_dir().unwrap_or_else(|| "/".into());
        let configured = (request.execution.writable.iter().map(Path::new))
            .map(|path| path.strip_prefix("~").map_or_else(|_| request.workspace.join(path), |rest| home.join(rest)));
        for path in writable.iter().cloned().chain(caches(&home)).chain(configured) {
            // The agent could not make it, with its parent read-only. A name with an extension is taken for a file.
            if path.extension().is_none() {
                let _ = std::fs::create_dir_all(&path);
            }
            mounts.add(Rule::Writable, &path);
        }
        mounts.add(if access == Access::Write { Rule::Writable } else { Rule::ReadOnly }, &request.folder);
        let mut metadata = vec![request.folder.join(".git")];
        if let Ok(Some(repo)) = Repo::find(&request.folder) {
            metadata.extend([repo.root().join(".git"), repo.common_dir()?]);
        }
        metadata.iter().for_each(|path| mounts.add(Rule::ReadOnly, path));
        request.hidden.iter().for_each(|path| mounts.add(Rule::Hidden, path));

        let named = context.input.as_object().into_iter().flat_map(|input| input.values().filter_map(|it| it.as_str()));
        let known = metadata.iter().chain([&request.workspace]).map(PathBuf::as_path);
        known.chain(needed.iter().copied()).chain(named.map(Path::new)).for_each(|path| mounts.keep_visible(path));
        Ok(Some(Self { program, mounts }))
    }

    /// `inner` inside the sandbox. `program` is where its program was found.
    pub fn wrap(&self, program: &Path, inner: &Command) -> Command {
        let variables = || inner.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let mut mounts = self.mounts.clone();
        let mentioned = inner.get_args().chain(variables().map(|(_, value)| value)).flat_map(env::split_paths);
        mentioned.chain([program.to_owned()]).for_each(|path| mounts.keep_visible(&path));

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
fn caches(home: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = |variable, default| env::var_os(variable).map_or_else(|| home.join(default), PathBuf::from);
    let (cargo, cache) = (folder("CARGO_HOME", ".cargo"), folder("XDG_CACHE_HOME", ".cache"));
    let by_program = [
        ("cargo", cargo.join("registry")),
        ("cargo", cargo.join("git")),
        ("npm", home.join(".npm")),
        ("python3", cache.join("pip")),
    ];
    by_program.into_iter().filter(|(program, _)| which::which(program).is_ok()).map(|(_, path)| path)
}

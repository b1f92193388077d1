//! Confines a program with bubblewrap, which gives it mounts and a process table of its own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

use super::NetworkRules;
use super::rules::{FileRules, Rule};

/// What root keeps: enough to own files and for a CLI to nest its own sandbox, and too little to undo a mount.
const ROOT_CAPABILITIES: [&str; 4] = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETFCAP"];

/// Where bubblewrap is, if it works here; otherwise why it does not.
pub fn probe() -> Result<PathBuf, String> {
    // Only success is remembered, so that a server notices when the package has been installed.
    static FOUND: OnceLock<PathBuf> = OnceLock::new();
    if let Some(program) = FOUND.get() {
        return Ok(program.clone());
    }
    if !cfg!(target_os = "linux") {
        return Err("bubblewrap exists only on Linux".into());
    }
    // A relative entry of PATH may lead into an agent's folder.
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let program = folders.find_map(|folder| which::which(folder.join("bwrap")).ok());
    let program = program.ok_or("bubblewrap (`bwrap`) is not on PATH")?;
    let trial = read_only_system(&program).args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output();
    match trial {
        Ok(trial) if trial.status.success() => Ok(FOUND.get_or_init(|| program).clone()),
        Ok(trial) => Err(format!("bubblewrap does not work here: {}", String::from_utf8_lossy(&trial.stderr).trim())),
        Err(error) => Err(format!("cannot start {}: {error}", program.display())),
    }
}

/// A bubblewrap command that shows the whole system read-only, with devices and a process table of its own.
fn read_only_system(bwrap: &Path) -> Command {
    let mut command = Command::new(bwrap);
    command.env_clear().args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]);
    command.args(["--unshare-pid", "--unshare-ipc", "--die-with-parent"]);
    if rustix::process::geteuid().is_root() {
        command.args(["--cap-drop", "ALL"]).args(ROOT_CAPABILITIES.iter().flat_map(|name| ["--cap-add", name]));
    }
    command
}

/// Hides the sockets on which this machine listens outside the usual folders. A read-only mount does not stop a connection.
pub(super) fn hide_sockets(files: &mut FileRules) {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    for line in table.split(|byte| *byte == b'\n') {
        let Some(start) = line.windows(2).position(|pair| pair == b" /") else { continue };
        let path = Path::new(OsStr::from_bytes(&line[start + 1..]));
        if files.rule_for(path).is_none()
            && let Ok(real) = path.canonicalize()
            && files.rule_for(&real).is_none()
            && !real.starts_with("/dev")
            && real.metadata().is_ok_and(|found| found.file_type().is_socket())
        {
            files.hide(&real);
        }
    }
}

/// The command up to the program that it is to run.
pub(super) fn command(bwrap: &Path, files: &FileRules, network: &NetworkRules) -> Command {
    let is_empty = |rule: Option<&Rule>| matches!(rule, Some(Rule::Hidden | Rule::Scratch));
    let mut command = read_only_system(bwrap);
    let mut emptied = Vec::new();
    for (path, rule) in &files.paths {
        let around = files.rule_around(path);
        match rule {
            Rule::Write => command.arg("--bind").arg(path),
            Rule::Private(folder) => command.arg("--bind").arg(folder),
            Rule::Substitute(folder) => command.arg("--ro-bind").arg(folder),
            Rule::Read => command.arg("--ro-bind-try").arg(path),
            Rule::Scratch => command.arg("--tmpfs"),
            Rule::Hidden if around == Some(&Rule::Hidden) => continue,
            Rule::Hidden if path.is_dir() => {
                emptied.extend([OsStr::new("--remount-ro"), path.as_os_str()]);
                command.arg("--tmpfs")
            }
            Rule::Hidden if is_empty(around) || !path.exists() => continue,
            Rule::Hidden => command.args(["--ro-bind", "/dev/null"]),
        }
        .arg(path);
    }
    for (link, target) in files.links.iter().filter(|(link, _)| is_empty(files.rule_around(link))) {
        command.arg("--symlink").arg(target).arg(link);
    }
    // Last, since a mount inside a hidden folder needs a mount point made there.
    command.args(&network.bubblewrap_arguments).args(emptied).arg("--");
    command
}

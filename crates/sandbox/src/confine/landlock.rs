//! Confines a program with Landlock, which needs neither privileges nor namespaces.
//!
//! Landlock only grants: a right on a folder holds for all inside it. So a folder that holds something hidden is granted
//! entry by entry. A copy of Rondo's program restricts itself, and then becomes the program.

use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use ::landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rondo_machine::{Code, Failure};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use strum::{EnumString, IntoStaticStr};

use super::rules::{FileRules, Rule};
use super::{LANDLOCK_COMMAND, NetworkRules};
use crate::files::is_git_dir;

/// The first version that can restrict TCP, from Linux 6.7.
const OLDEST: ABI = ABI::V4;
/// The version whose rights are used where the kernel has them.
const NEWEST: ABI = ABI::V10;
/// What programs need of `/dev`.
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "ptmx", "pts", "shm"];
/// The argument that closes the network, but for the ranges of TCP ports that follow it.
const PORTS: &str = "tcp";

/// What is granted on a path, as the arguments of [`enter`] name it.
#[derive(Clone, Copy, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Grant {
    /// The names of files. Some runtimes do not start unless they can open each folder above their own.
    List,
    /// Files, but not sockets.
    System,
    Read,
    Write,
    /// A git folder, in which git would follow a symlink and write outside.
    WriteGit,
    Private,
}

impl Grant {
    fn rights(self) -> BitFlags<AccessFs> {
        let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        match self {
            Self::List => AccessFs::ReadDir.into(),
            Self::System => AccessFs::from_read(NEWEST),
            Self::Read => AccessFs::from_read(NEWEST) | AccessFs::ResolveUnix,
            Self::Write => write,
            Self::WriteGit => write & !AccessFs::MakeSym,
            // The kernel refuses a hard link through which a file would gain a right. This one is of no use in a home.
            Self::Private => write & !AccessFs::IoctlDev,
        }
    }
}

/// Fails with the reason unless this kernel can confine files and TCP.
pub fn probe() -> Result<(), String> {
    let trial = oldest_ruleset().and_then(Ruleset::create);
    trial.map(drop).map_err(|_| "Landlock is switched off, or older than that of Linux 6.7".into())
}

fn oldest_ruleset() -> Result<Ruleset, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .handle_access(AccessNet::ConnectTcp)
}

/// The command up to the program that it is to run.
pub(super) fn command(rondo: &Path, files: &FileRules, network: &NetworkRules) -> Result<Command, Failure> {
    let mut files = files.clone();
    files.hide(Path::new("/dev"));
    let mut grants = vec![(Grant::List, PathBuf::from("/"))];
    grants.extend(DEVICES.map(|name| (Grant::Write, Path::new("/dev").join(name))));
    grant_around_hidden(&files, Grant::System, Path::new("/"), &mut grants);
    for (path, rule) in &files.paths {
        match rule {
            Rule::Hidden | Rule::Scratch | Rule::Substitute(_) => {}
            Rule::Read => grant_around_hidden(&files, Grant::Read, path, &mut grants),
            Rule::Write if let Some(hidden) = hidden_inside(&files, path) => {
                let [path, hidden] = [path, hidden].map(|path| path.display());
                let message = format!("Landlock cannot keep {hidden} out of sight inside {path}, which is writable");
                return Err(Failure::new(Code::Setup, message).with_hint("install bubblewrap, or move one of the two"));
            }
            Rule::Write if is_git_dir(path) => grants.push((Grant::WriteGit, path.clone())),
            Rule::Write => grants.push((Grant::Write, path.clone())),
            Rule::Private(folder) => grants.push((Grant::Private, folder.clone())),
        }
    }
    let mut command = Command::new(rondo);
    command.args([LANDLOCK_COMMAND, "--"]);
    for (grant, path) in grants {
        command.arg(<&str>::from(grant)).arg(path);
    }
    if let Some(ranges) = &network.tcp_ports {
        let ranges: Vec<_> = ranges.iter().map(|range| format!("{}-{}", range.start(), range.end())).collect();
        command.arg(PORTS).arg(ranges.join(","));
    }
    command.arg("--");
    Ok(command)
}

/// Something inside `folder` that is to be out of sight.
fn hidden_inside<'a>(files: &'a FileRules, folder: &Path) -> Option<&'a PathBuf> {
    let after = files.paths.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
    let mut inside = after.take_while(|(path, _)| path.starts_with(folder));
    inside.find(|(_, rule)| matches!(rule, Rule::Hidden | Rule::Scratch)).map(|(path, _)| path)
}

/// Grants `path`, but for what is hidden inside it.
fn grant_around_hidden(files: &FileRules, grant: Grant, path: &Path, grants: &mut Vec<(Grant, PathBuf)>) {
    if hidden_inside(files, path).is_none() {
        return grants.push((grant, path.into()));
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        // A grant on a symlink would be one on its target.
        if !files.paths.contains_key(&entry.path()) && entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            grant_around_hidden(files, grant, &entry.path(), grants);
        }
    }
}

/// Restricts this process as `arguments` say, and replaces it with the program that they end with. Returns only on failure.
pub fn enter(arguments: &[OsString]) -> io::Error {
    let Some(end) = arguments.iter().position(|argument| argument == "--") else { return malformed() };
    let [program, rest @ ..] = &arguments[end + 1..] else { return malformed() };
    match restrict(&arguments[..end]) {
        Ok(()) => Command::new(program).args(rest).exec(),
        Err(error) => error,
    }
}

fn restrict(arguments: &[OsString]) -> io::Result<()> {
    let (mut grants, mut ports) = (Vec::new(), None);
    for pair in arguments.chunks(2) {
        match pair {
            [name, ranges] if name == PORTS => ports = Some(ports_in(ranges).ok_or_else(malformed)?),
            [name, path] => grants.push((name.to_str().and_then(|it| it.parse().ok()).ok_or_else(malformed)?, &**path)),
            _ => return Err(malformed()),
        }
    }
    apply(&grants, ports).map_err(io::Error::other)?;
    // No program gains a capability under Landlock, so root stays without the others.
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let mut sets = capabilities(None)?;
    sets.permitted &= kept;
    sets.effective &= kept;
    sets.inheritable &= kept;
    Ok(set_capabilities(None, sets)?)
}

fn apply(grants: &[(Grant, &OsStr)], ports: Option<Vec<u16>>) -> Result<(), RulesetError> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let mut ruleset = required.handle_access(AccessFs::from_all(OLDEST))?.set_compatibility(CompatLevel::BestEffort);
    ruleset = ruleset.handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
    if ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp | AccessNet::ConnectSendUdp)?;
    }
    let mut ruleset = ruleset.create()?;
    for (grant, path) in grants {
        ruleset = ruleset.add_rules(path_beneath_rules([path], grant.rights()))?;
    }
    for port in ports.into_iter().flatten() {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    ruleset.restrict_self().map(drop)
}

/// Every port in ranges such as `80-80,8000-8099`.
fn ports_in(ranges: &OsStr) -> Option<Vec<u16>> {
    let mut ports = Vec::new();
    for range in ranges.to_str()?.split_terminator(',') {
        let (first, last) = range.split_once('-')?;
        ports.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
    }
    Some(ports)
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "the sandbox's rules are malformed")
}

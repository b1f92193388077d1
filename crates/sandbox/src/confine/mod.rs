//! Confines a program: which files it reaches, and the system's mechanisms that hold it to them.

pub mod bubblewrap;
mod guarded;
#[cfg(target_os = "linux")]
pub mod landlock;
mod rules;
mod seatbelt;
mod system;

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_machine::Failure;

pub use self::guarded::Guarded;
pub use self::rules::FileRules;
pub(crate) use self::system::is_everybodys;

/// The hidden command of Rondo's program that calls `landlock::enter` with the arguments that follow it.
pub const LANDLOCK_COMMAND: &str = "__landlock";

/// What holds an agent to its access, as a launch's facts name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Confinement {
    Bubblewrap,
    Landlock,
    /// The sandbox of macOS, for all but agents.
    Seatbelt,
    /// The system sandbox that the provider's program puts around its commands.
    Provider,
    None,
}

/// A way in which this machine can confine any program.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mechanism {
    /// With the path of its program.
    Bubblewrap(PathBuf),
    Landlock,
    /// The sandbox of macOS, through `sandbox-exec`.
    Seatbelt,
}

impl Mechanism {
    /// The best one that works here, or why none does.
    #[cfg(target_os = "linux")]
    pub fn best() -> Result<Self, String> {
        bubblewrap::probe().map(Self::Bubblewrap).or_else(|no_bubblewrap| match landlock::probe() {
            Ok(()) => Ok(Self::Landlock),
            Err(no_landlock) => Err(format!("{no_bubblewrap}, and {no_landlock}")),
        })
    }

    /// The best one that works here, or why none does.
    #[cfg(not(target_os = "linux"))]
    pub fn best() -> Result<Self, String> {
        if Path::new(seatbelt::PROGRAM).exists() { Ok(Self::Seatbelt) } else { Err("it has no `sandbox-exec`".into()) }
    }

    /// Whether it can show one folder in the place of another.
    pub fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap(_))
    }
}

/// What a confined program reaches of the network. By default that is the machine's own.
#[derive(Debug, Default)]
pub struct NetworkRules {
    /// For bubblewrap, after all mounts.
    pub bubblewrap_arguments: Vec<OsString>,
    /// If there are any, Rondo's program runs with them inside the sandbox, followed by the program and its arguments.
    pub wrapper_arguments: Vec<OsString>,
    /// Without bubblewrap, the only TCP ports that may be connected to.
    pub tcp_ports: Option<Vec<RangeInclusive<u16>>>,
}

impl NetworkRules {
    /// No network at all.
    pub fn closed() -> Self {
        Self { bubblewrap_arguments: vec!["--unshare-net".into()], tcp_ports: Some(Vec::new()), ..Self::default() }
    }
}

/// A sandbox in which commands can be run.
pub struct Sandbox {
    mechanism: Mechanism,
    /// Rondo's own program.
    rondo: PathBuf,
    files: FileRules,
}

impl Sandbox {
    /// A sandbox that holds to `files`. `rondo` is Rondo's own program, which is always in sight there.
    pub fn new(mechanism: Mechanism, rondo: PathBuf, mut files: FileRules) -> Self {
        files.read(&rondo);
        if mechanism.has_mounts() {
            bubblewrap::hide_sockets(&mut files);
        }
        Self { mechanism, rondo, files }
    }

    pub fn mechanism(&self) -> &Mechanism {
        &self.mechanism
    }

    pub fn files(&self) -> &FileRules {
        &self.files
    }

    /// A command that runs `inner` inside the sandbox, with only the variables that are set on `inner`. `program` is
    /// where its program was found. Arguments that are added to the result go to that program.
    pub fn wrap(&self, program: &Path, inner: &Command, network: &NetworkRules) -> Result<Command, Failure> {
        let mut command = match &self.mechanism {
            Mechanism::Bubblewrap(bwrap) => bubblewrap::command(bwrap, &self.files, network),
            #[cfg(target_os = "linux")]
            Mechanism::Landlock => landlock::command(&self.rondo, &self.files, network)?,
            #[cfg(not(target_os = "linux"))]
            Mechanism::Landlock => return Err(std::io::Error::other("Landlock exists only on Linux").into()),
            Mechanism::Seatbelt => seatbelt::command(&self.files, network),
        };
        command.env_clear();
        if !network.wrapper_arguments.is_empty() {
            command.arg(&self.rondo).args(&network.wrapper_arguments);
        }
        // The mechanism's own program starts outside, and must not load a library from a folder that an agent writes.
        let variables = inner.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let (of_loader, others): (Vec<_>, Vec<_>) = variables.partition(|(name, _)| steers_loader(name));
        if !of_loader.is_empty() {
            command.arg("/usr/bin/env").args(of_loader.iter().map(|(name, value)| [*name, *value].join("=".as_ref())));
            // `env` would take a path that holds `=` for one more variable.
            command.args(["/bin/sh", "-c", r#"exec "$0" "$@""#]);
        }
        if let Some(folder) = inner.get_current_dir() {
            command.current_dir(folder);
        }
        command.arg(program).args(inner.get_args()).envs(others);
        Ok(command)
    }
}

/// Whether the variable `name` has a say in which code a program loads as it starts.
fn steers_loader(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b"LD_") || name.starts_with(b"DYLD_") || name == b"GCONV_PATH"
}

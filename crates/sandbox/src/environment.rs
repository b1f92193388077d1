//! The environment that children get in place of Rondo's own.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

/// The variables that every child inherits, with every `LC_*`. None of these chooses an account or holds its key.
pub const BASE_ENVIRONMENT: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "RONDO_HOME",
];

/// The variables that no child inherits, even if declared: with a token, it could decide in a person's place.
const WITHHELD: [&str; 2] = ["RONDO_SERVER", "RONDO_TOKEN"];

/// Where children start, and which variables they get.
#[derive(Debug, Clone)]
pub struct Environment {
    /// The folder in which a child starts.
    pub folder: PathBuf,
    /// The names of the variables that it inherits beyond [`BASE_ENVIRONMENT`].
    pub declared: Vec<String>,
    /// The variables that are set for it.
    pub variables: Vec<(&'static str, OsString)>,
}

impl Environment {
    /// A command that starts `program` in this environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(|name| self.inherits(name)));
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().envs(inherited).envs(self.variables.iter().cloned());
        command
    }

    /// Whether a child gets this process's variable `name`.
    fn inherits(&self, name: &str) -> bool {
        if BASE_ENVIRONMENT.contains(&name) || name.starts_with("LC_") {
            return true;
        }
        !WITHHELD.contains(&name) && self.declared.iter().any(|declared| declared == name)
    }
}

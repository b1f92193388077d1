//! Starts an agent's programs with its variables, inside its sandbox.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use rondo_machine::Failure;
use rondo_sandbox::process::{Finished, Options};

use crate::Context;
use crate::confine::Confined;

/// Starts the agent's own program and those that the gate starts for it, all in the same way.
pub(crate) struct Spawner {
    /// The folder that goes first on `PATH`.
    pub bin: PathBuf,
    /// The variables that each program gets besides the step's.
    pub variables: Vec<(&'static str, OsString)>,
    pub confined: Confined,
}

impl Spawner {
    /// Runs a command from [`Context::command`].
    pub fn run(&self, context: &Context, mut command: Command, options: Options) -> Result<Finished, Failure> {
        let mut path = OsString::from(&self.bin);
        path.push(":");
        let inherited = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
        path.push(inherited.unwrap_or("/usr/bin:/bin".as_ref()));
        command.env("PATH", &path).envs(self.variables.iter().map(|(name, value)| (name, value)));
        self.confined.run(context, command, options)
    }
}

//! Starts an agent's programs with its variables, inside its sandbox.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use rondo_machine::Failure;
use rondo_sandbox::bubblewrap::Bubblewrap;
use rondo_sandbox::process::{self, Finished, Options};

use crate::Context;

/// Starts the agent's own program and those that the gate starts for it, all in the same way.
pub(crate) struct Spawner {
    /// The folder that goes first on `PATH`.
    pub bin: PathBuf,
    /// The variables that each program gets besides the step's.
    pub variables: Vec<(&'static str, OsString)>,
    /// The sandbox, if there is one.
    pub sandbox: Option<Bubblewrap>,
}

impl Spawner {
    /// Runs a command from [`Context::command`].
    pub fn run(&self, context: &Context, mut command: Command, options: Options) -> Result<Finished, Failure> {
        let mut path = OsString::from(&self.bin);
        path.push(":");
        let inherited = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
        path.push(inherited.unwrap_or("/usr/bin:/bin".as_ref()));
        command.env("PATH", &path).envs(self.variables.iter().map(|(name, value)| (name, value)));
        if let Some(sandbox) = &self.sandbox {
            // Bubblewrap would report a missing program as an ordinary exit code.
            let program = which::which_in(command.get_program(), Some(path), &context.request.folder)
                .map_err(|_| process::cannot_start(&command, &io::ErrorKind::NotFound.into()))?;
            command = sandbox.wrap(&program, &command);
        }
        context.run(command, options)
    }
}

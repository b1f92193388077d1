//! The commands with which Rondo starts copies of itself.

use std::path::PathBuf;

use rondo_exec::step_process;
use rondo_runtime::engine::embedded::drive_detached;
use rondo_runtime::{Error, Home, Result, Runtime, tools};

use crate::app::Global;
use crate::exit::Exit;

/// Carries out the launch in a folder.
pub mod step {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        dir: PathBuf,
    }

    pub fn run(args: Args, _: Global) -> Result<Exit> {
        step_process::serve(&args.dir, |request| {
            if request.hosted.is_some() { crate::temporal::step_host(request) } else { tools::local_host(request) }
        })?;
        Ok(Exit::Done)
    }
}

/// Drives a run that was detached.
pub mod drive {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        run: String,
        #[arg(value_parser = ["locked"])]
        locked: Option<String>,
    }

    pub fn run(args: Args, _: Global) -> Result<Exit> {
        let runtime = Runtime::open(Home::locate()?)?;
        Ok(drive_detached(&runtime, &args.run, args.locked.is_some())?.status.into())
    }
}

/// Runs the user's notify command for what is still untold.
pub mod notify {
    use rondo_runtime::{Caller, runs};

    use super::*;

    #[derive(clap::Args)]
    pub struct Args {}

    pub fn run(_: Args, _: Global) -> Result<Exit> {
        let runtime = Runtime::open(Home::locate()?)?;
        runs::notify::deliver(&Caller::local(&runtime, "notify"))?;
        Ok(Exit::Done)
    }
}

/// Connects an agent's MCP client to its gate.
pub mod relay {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        socket: PathBuf,
    }

    pub fn run(args: Args, _: Global) -> Result<Exit> {
        rondo_exec::gate::relay(&args.socket)?;
        Ok(Exit::Done)
    }
}

/// Restricts itself with Landlock, and becomes a confined program.
pub mod landlock {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        #[arg(last = true)]
        arguments: Vec<std::ffi::OsString>,
    }

    #[cfg(target_os = "linux")]
    pub fn run(args: Args, _: Global) -> Result<Exit> {
        let error = rondo_sandbox::confine::landlock::enter(&args.arguments);
        eprintln!("cannot start the program under Landlock: {error}");
        // As a shell does for a program that cannot be run.
        std::process::exit(126)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn run(_: Args, _: Global) -> Result<Exit> {
        Err(Error::invalid("Landlock exists only on Linux"))
    }
}

/// Runs a filter or a merge driver for git, confined.
pub mod driver {
    use rondo_runtime::definitions::read_users_config;

    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        #[arg(last = true)]
        arguments: Vec<String>,
    }

    /// The command line of this command, unless the user has turned the sandbox off.
    pub fn command_line() -> Option<Vec<String>> {
        let config = Home::locate().and_then(|home| read_users_config(&home));
        if config.is_ok_and(|config| !config.execution.confines()) {
            return None;
        }
        rondo_exec::confine::driver_command_line()
    }

    pub fn run(args: Args, _: Global) -> Result<Exit> {
        let driver = rondo_git::Driver::from_arguments(&args.arguments)
            .ok_or_else(|| Error::invalid("the arguments name no filter or merge driver"))?;
        let home = Home::locate()?;
        // A person may be halfway through an edit of the file.
        let execution = read_users_config(&home).unwrap_or_default().execution;
        let status = rondo_exec::confine::run_driver(&driver, &execution, &[home.config_file(), home.data])?;
        std::process::exit(status.code().unwrap_or(128))
    }
}

/// Hands the listeners of a sandbox's own network to its proxy, and becomes a confined program.
pub mod enter {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        #[arg(value_delimiter = ',')]
        ports: Vec<u16>,
        #[arg(last = true, required = true)]
        command: Vec<std::ffi::OsString>,
    }

    pub fn run(Args { ports, command: words }: Args, _: Global) -> Result<Exit> {
        let mut command = std::process::Command::new(&words[0]);
        command.args(&words[1..]);
        let Err(error) = rondo_sandbox::network::enter(&ports, command);
        eprintln!("cannot start {} in the sandbox's network: {error}", words[0].display());
        // As a shell does for a program that cannot be run.
        std::process::exit(126)
    }
}

//! The commands with which Rondo starts copies of itself.

use std::path::PathBuf;

use rondo_exec::step_process;
use rondo_runtime::engine::embedded::drive_detached;
use rondo_runtime::{Home, Result, Runtime, tools};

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

//! The commands with which Rondo starts copies of itself.

use std::path::PathBuf;

use rondo_runtime::{Home, Result, Runtime};

use crate::app::Global;
use crate::exit::Exit;

pub mod step {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        dir: PathBuf,
    }

    pub fn run(args: Args, _: Global) -> Result<Exit> {
        rondo_runtime::serve_step(&args.dir)?;
        Ok(Exit::Done)
    }
}

pub mod drive {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {
        run: String,
        #[arg(value_parser = ["locked"])]
        locked: Option<String>,
    }

    pub fn run(args: Args, _: Global) -> Result<Exit> {
        Ok(Runtime::open(Home::locate()?)?.drive_detached(&args.run, args.locked.is_some())?.status.into())
    }
}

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

pub mod remote {
    use super::*;

    #[derive(clap::Args)]
    pub struct Args {}

    pub fn run(_: Args, _: Global) -> Result<Exit> {
        crate::remote::guest::serve()
    }
}

//! `rondo receipt`.

use rondo_runtime::{Result, runs};

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;

/// Show what a run delivered, and the checks, reviews and approvals that held for exactly those files
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let receipt = runs::receipt(&app.caller, &app.find_run(&args.run.name)?)?;
    global.print(&receipt, || receipt.to_string());
    Ok(Exit::Done)
}

//! `rondo cancel`.

use rondo_runtime::{Error, Result, RunStatus, runs};

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::standing;

/// End a run, and return once all its processes are gone
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = runs::cancel(&app.caller, &app.find_run(&args.run.name)?)?.wait()?;
    if run.status != RunStatus::Cancelled {
        return Err(Error::refused(format!("run {} was not cancelled: it is now {}", run.id, run.status.name())));
    }
    let view = if global.json { runs::view(&app.caller, &run)? } else { runs::outline(&app.caller, &run)? };
    global.print(&view, || standing::headline(&view.summary));
    Ok(Exit::Done)
}

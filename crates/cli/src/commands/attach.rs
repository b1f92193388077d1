//! `rondo attach`.

use std::io;

use rondo_runtime::runs::{self, Attachment};
use rondo_runtime::{Error, Result};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::interrupt::ctrl_c;
use crate::standing;
use crate::terminal::{self, Screen, Tone, note};

/// Pause a running agent, and open its conversation in its CLI's own interface. The run goes on when you leave
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// The path or id of the agent's step, when several are under way
    step: Option<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = app.find_run(&args.run.name)?;
    let screen = Screen::current();
    if global.json || !screen.is_attended || !screen.stdout_is_terminal {
        return Err(Error::invalid("`rondo attach` needs a terminal, and takes no `--json`")
            .with_hint(format!("`rondo steer {} TEXT` reaches the agent without one", run.id)));
    }
    let cancel = ctrl_c()?;
    let attachment = runs::attach(&app.caller, &run, args.step.as_deref())?;
    let step = attachment.step.clone();
    note(Tone::Faint.on(format!("Pausing `{step}`, as soon as its agent is not waiting for the model.")));
    let talked = attachment.wait_for_pause(&cancel).and_then(|()| open(&attachment));
    attachment.release()?;
    if talked.is_err() && cancel.is_requested() {
        return Ok(Exit::Cancelled);
    }
    talked?;
    note(runs::why_left(&app.caller, &run)?.unwrap_or_else(|| format!("`{step}` goes on with the files as they are.")));
    note(standing::next([(format!("rondo logs {} -f", run.id), "follow it")]));
    Ok(Exit::Done)
}

/// Opens the interface, and leaves the terminal as it was, also if that is killed.
fn open(attachment: &Attachment) -> Result<()> {
    let settings = tcgetattr(io::stdin()).map_err(io::Error::from)?;
    let opened = attachment.open();
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, &settings);
    // Confined code can have the terminal answer a query, which the person's shell would read as keys.
    terminal::discard_typed();
    opened
}

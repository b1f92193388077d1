//! `rondo steer`.

use std::time::Duration;

use rondo_runtime::runs::{self, MessageStatus, NewMessage};
use rondo_runtime::{Error, Result, RunStatus};

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{self, Tone, note};

const POLL: Duration = Duration::from_millis(200);

/// Send a message to a running agent, and wait until it has arrived
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// What the agent is told
    text: String,
    /// The path or id of the agent's step, when several are under way
    #[arg(long)]
    step: Option<String>,
    /// Return once the message is queued
    #[arg(long)]
    no_wait: bool,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let (caller, run) = (&app.caller, app.find_run(&args.run.name)?);
    let mut message = runs::steer(caller, &run, NewMessage { text: args.text, step: args.step, id: None })?;
    let step = message.step.clone();
    if !args.no_wait && runs::is_at_work(caller, &run, &step)? {
        note(Tone::Faint.on(format!("Queued for `{step}`. It stays queued if you stop waiting.")));
    }
    while !args.no_wait && message.status == MessageStatus::Queued && terminal::stdout_is_open() {
        let is_on_its_way = runs::is_at_work(caller, &run, &step)?;
        message = runs::message(caller, &run, &message.id)?;
        if !is_on_its_way {
            break;
        }
        std::thread::sleep(POLL);
    }
    let said = match message.status {
        MessageStatus::TooLate => {
            return Err(Error::refused(format!("the message came too late: `{step}` ended without it"))
                .with_hint(format!("no other step gets it; `rondo show {}` tells where the run stands", run.id)));
        }
        MessageStatus::Delivered => format!("The agent of `{step}` has the message."),
        MessageStatus::Queued if runs::get(caller, &run.id)?.status == RunStatus::Interrupted => {
            format!("The message is queued for `{step}`, until `rondo resume {}` takes the run up.", run.id)
        }
        MessageStatus::Queued => format!("The message is queued for `{step}`."),
    };
    global.print(&message, || said);
    Ok(Exit::Done)
}

//! The hidden command with which `rondo serve` carries out a client's command.

use std::time::Duration;

use rondo_runtime::engine::Follower;
use rondo_runtime::{Result, RunStatus, runs};

use super::{Cli, Routing};
use crate::app::{App, Global};
use crate::drive;
use crate::exit::{self, Exit};
use crate::interrupt::ctrl_c;
use crate::progress::Lines;
use crate::remote::Order;
use crate::terminal::{self, note};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: Global) -> Result<Exit> {
    // Leaves the server's session, so that a Ctrl-C there does not reach the run.
    let _ = rustix::process::setsid();
    let order = Order::receive()?;
    let exit = match Cli::read(order.arguments().iter().map(Into::into)) {
        Ok((cli, routing)) => {
            let json = cli.global.json;
            exit::conclude(carry_out(&order, cli, &routing), json)
        }
        // The client has parsed them already, so it is of another release.
        Err(error) => {
            note(error.to_string().trim_end());
            note(terminal::hint(concat!("the server has rondo ", env!("CARGO_PKG_VERSION"))));
            Exit::Invalid
        }
    };
    order.finish(exit);
    Ok(exit)
}

/// Runs the client's command as the holder of its token.
fn carry_out(order: &Order, Cli { command, mut global }: Cli, routing: &Routing) -> Result<Exit> {
    let needs = routing.on_server()?;
    let client = order.accept(needs.drives)?;
    client.caller.require(needs.role, "this command")?;
    global.remote = Some(client.clone());
    match client.run_to_follow() {
        Some(run) => follow(&global.open()?, run),
        None => command.run(global),
    }
}

/// Follows a run again after the connection to its client broke, and ends as the command that began it would have.
/// Unlike a resume, it retries nothing that failed meanwhile.
fn follow(app: &App, id: &str) -> Result<Exit> {
    let (caller, cancel, mut run) = (&app.caller, ctrl_c()?, app.find_run(id)?);
    note(format!("Following run {} again.", run.id));
    let (mut lines, mut follower) = (Lines::new(caller, &run, None)?, Follower::new(caller, &run)?);
    // The server takes up a run that is interrupted.
    while (run.status.needs_engine() || run.status == RunStatus::Interrupted) && terminal::stdout_is_open() {
        if cancel.sleep(POLL).is_err() {
            break;
        }
        run = runs::get(caller, &run.id)?;
        follower.catch_up(&run, &mut |update| lines.observe(update))?;
    }
    if cancel.is_requested() && !run.status.has_ended() {
        run = drive::drive(app, runs::cancel(caller, &run)?, None)?;
    }
    drive::report(app, &drive::ask_in_place(app, run)?)
}

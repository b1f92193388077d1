//! `rondo tick`.

use std::process::Command;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use rondo_runtime::schedule::{self, TickAction, Ticked, Timer};
use rondo_runtime::{Result, definitions};
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{self, Text, format, note};

/// Start the routines that are due, look at pull requests, and resume interrupted runs
#[derive(clap::Args)]
pub struct Args {
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The time that routines and polling see, such as 2027-03-28T01:00:00Z; without an offset, local time
    #[arg(long, value_name = "TIME", value_parser = time)]
    now: Option<Timestamp>,
    /// Have the system run this each minute, through a systemd user timer or a launchd agent
    #[arg(long, conflicts_with_all = ["dry_run", "now"])]
    install: bool,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    if args.install {
        return install(global);
    }
    // The folder that a timer starts in is no workspace.
    let caller = global.caller()?;
    let done = schedule::tick(&caller, args.now.unwrap_or_else(|| caller.runtime().timestamp()), args.dry_run)?;
    let (problems, actions): (Vec<_>, Vec<_>) = done.iter().partition(|it| it.action == TickAction::Problem);
    global.print(&done, || Text::lines(actions.iter().map(|it| line(it, args.dry_run))));
    problems.iter().for_each(|it| note(terminal::error(line(it, args.dry_run))));
    Ok(if problems.is_empty() { Exit::Done } else { Exit::Failed })
}

fn line(ticked: &Ticked, dry_run: bool) -> String {
    let verb = match (ticked.action, dry_run) {
        (TickAction::Started, false) => "started ",
        (TickAction::Started, true) => "would start ",
        (TickAction::Retried | TickAction::TookUp, false) => "resumed ",
        (TickAction::Retried | TickAction::TookUp, true) => "would resume ",
        (TickAction::Noticed | TickAction::Skipped | TickAction::Problem, _) => "",
    };
    let routine = ticked.routine.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let run = ticked.run_id.as_ref().map(|id| format!(" (run {id})")).unwrap_or_default();
    format!("{routine}{verb}{}{run}", ticked.detail)
}

fn install(global: Global) -> Result<Exit> {
    let app = global.open()?;
    let timer = Timer::install(&definitions::config(&app.caller, &app.workspace)?.execution.env)?;
    if !timer.left_out.is_empty() {
        let names = timer.left_out.join(", ");
        terminal::warn(format!("the timer keeps no secret, so routines start without {names}; `rondo serve` has them"));
    }
    let files: Vec<_> = timer.files.iter().map(|(path, _)| path.display().to_string()).collect();
    let active =
        Command::new(&timer.activate[0]).args(&timer.activate[1..]).output().is_ok_and(|ran| ran.status.success());
    global.print(&json!({ "files": files, "active": active }), || {
        Text::lines(files.iter().map(|file| format!("wrote {file}")))
    });
    if active {
        note("The timer is on.");
    } else {
        let command = Vec::from_iter(timer.activate.iter().map(format::quoted)).join(" ");
        terminal::warn(format!("the timer could not be switched on from here; run `{command}`"));
    }
    Ok(Exit::Done)
}

fn time(text: &str) -> Result<Timestamp, jiff::Error> {
    text.parse().or_else(|_| TimeZone::system().to_timestamp(text.parse::<civil::DateTime>()?))
}

//! `rondo routine list|enable|pause`.

use rondo_runtime::Result;
use rondo_runtime::schedule::{self, RoutineStatus, RoutineView};

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, format, note};

/// List, enable and pause the routines in .orbit/routines
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show each routine's next firing and last result
    List,
    /// Let routines fire on this host
    #[command(alias = "resume")]
    Enable(Which),
    /// Keep routines from firing
    Pause(Which),
}

#[derive(clap::Args)]
struct Which {
    /// Default: every routine of this workspace, and those added later
    name: Option<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let (caller, workspace) = (&app.caller, &app.workspace);
    match &args.verb {
        Verb::List => {}
        Verb::Enable(which) => schedule::switch_routine(caller, workspace, which.name.as_deref(), true)?,
        Verb::Pause(which) => schedule::switch_routine(caller, workspace, which.name.as_deref(), false)?,
    }
    let routines = schedule::routines(caller, workspace)?;
    routines.diagnostics.iter().for_each(note);
    let views = schedule::routine_views(caller, workspace, &routines)?;
    global
        .print(&views, || Table::new(["ROUTINE", "JOB", "SCHEDULE", "STATUS", "NEXT", "LAST"], views.iter().map(row)));
    if views.is_empty() {
        note("This workspace has no routines. Each is a YAML file in .orbit/routines/.");
    } else if matches!(args.verb, Verb::Enable(_)) {
        note("They fire while `rondo serve` runs, or once `rondo tick --install` has set up a timer.");
    } else if views.iter().any(|view| view.status == RoutineStatus::NotEnabled) {
        note("`rondo routine enable` lets them fire on this host.");
    }
    Ok(Exit::Done)
}

fn row(view: &RoutineView) -> [Text; 6] {
    let last_run = view.last_run.iter().map(|run| format::status(run.status) + format!(" {}", run.id));
    [
        Text::from(&view.name),
        Text::from(&view.job),
        Text::from(&view.cron),
        Text::from(if view.problem.is_some() { "failing" } else { view.status.name() }),
        view.next_firing.map(format::time).unwrap_or_default().into(),
        Text::join(last_run.chain(view.problem.as_ref().or(view.note.as_ref()).map(Text::from)), "; "),
    ]
}

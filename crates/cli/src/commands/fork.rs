//! `rondo fork`.

use rondo_runtime::engine::Handle;
use rondo_runtime::runs::{self, NewFork};
use rondo_runtime::{Result, Run, RunStatus};

use super::{RunName, compare};
use crate::app::{App, Global};
use crate::drive::{self, Detach};
use crate::exit::Exit;
use crate::remote::was_sent;
use crate::standing;
use crate::terminal::{Text, Tone, note, warn};

/// Go back to a step of a run, and try again from there as a new run
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// The first step to run again, by id or path [default: the first that `--reload` changes, or else the job's first]
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    /// The crew of the agents that follow. Several make a fork each
    #[arg(long)]
    crew: Vec<String>,
    /// The model of the agents that follow
    #[arg(long)]
    model: Option<String>,
    /// Take today's definitions
    #[arg(long)]
    reload: bool,
    /// Something to tell that step's agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    #[command(flatten)]
    detach: Detach,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let origin = app.find_run(&args.run.name)?;
    if args.reload && was_sent(app.caller.runtime().home(), &origin) {
        warn("this run's own file stays as it was sent to the server; start a new run to take in edits to it");
    }
    let new = NewFork { from: args.from, crews: args.crew, model: args.model, reload: args.reload, note: args.note };
    let (mut handles, mut told) = (Vec::new(), Vec::new());
    for created in runs::fork(&app.caller, &origin, &new)? {
        for warning in created.warnings {
            if !told.contains(&warning) {
                warn(&warning);
                told.push(warning);
            }
        }
        note(announcement(&origin, &created.handle.run));
        handles.push(created.handle);
    }
    if handles.len() == 1 {
        return args.detach.finish(&app, handles.remove(0));
    }
    if args.detach.detach {
        let forks = handles.into_iter().map(Handle::detach).collect::<Result<Vec<_>>>()?;
        global.print(&views(&app, &forks)?, || Text::lines(forks.iter().map(|fork| Text::from(&fork.id))));
        note(standing::next([(compare_command(&origin, &forks), "see how they do")]));
        return Ok(Exit::Done);
    }
    report(&app, origin, &drive_all(&app, handles)?)
}

fn announcement(origin: &Run, fork: &Run) -> Text {
    let step = fork.setup.fork.as_ref().and_then(|fork| fork.step.as_ref());
    let from = match step {
        Some(step) if step.is_root() => "its end".into(),
        Some(step) => format!("`{step}`"),
        None => "its start".into(),
    };
    let crew = fork.setup.crew.as_ref().map(|crew| format!(", with {crew}")).unwrap_or_default();
    Tone::Faint.on(format!("Run {} is a fork of {} from {from}{crew}.", fork.id, origin.id))
}

/// Drives the forks side by side, each with its crew before its lines.
fn drive_all(app: &App, handles: Vec<Handle>) -> Result<Vec<Run>> {
    std::thread::scope(|scope| {
        let drive = |handle: Handle| {
            let label = handle.run.setup.crew.clone();
            scope.spawn(move || drive::drive(app, handle, label.as_deref()))
        };
        let threads: Vec<_> = handles.into_iter().map(drive).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Puts the forks beside their origin, and gives the worst of their exit codes.
fn report(app: &App, origin: Run, forks: &[Run]) -> Result<Exit> {
    let compared = runs::compare(&app.caller, &[&[origin], forks].concat())?;
    app.global.print(&views(app, forks)?, || compare::table(&compared));
    let mut commands = vec![("rondo diff RUN".to_owned(), "see the change of one")];
    if forks.iter().any(|fork| fork.status == RunStatus::Waiting) {
        commands.push(("rondo show RUN".into(), "see what it waits for"));
        commands.push(("rondo approve RUN".into(), "let one go on"));
        commands.push(("rondo cancel RUN".into(), "end another"));
    }
    note(Text::from("\n") + standing::next(commands));
    let exits: Vec<_> = forks.iter().map(|fork| Exit::from(fork.status)).collect();
    Ok([Exit::Cancelled, Exit::Failed, Exit::Waiting]
        .into_iter()
        .find(|worst| exits.contains(worst))
        .unwrap_or(Exit::Done))
}

fn views(app: &App, forks: &[Run]) -> Result<Vec<runs::RunView>> {
    forks.iter().map(|fork| runs::view(&app.caller, fork)).collect()
}

fn compare_command(origin: &Run, forks: &[Run]) -> String {
    format!("rondo compare {} {}", origin.id, Vec::from_iter(forks.iter().map(|fork| fork.id.as_str())).join(" "))
}

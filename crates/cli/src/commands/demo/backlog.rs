//! The demo's third part: three tasks land through the queue, and two of them conflict.

use rondo_runtime::backlog::{Delivery, Selection, ShipOptions, Shipper};
use rondo_runtime::runs::{self, Created};
use rondo_runtime::{Result, Run, RunStatus, tasks};
use rondo_spec::task::{NewTask, Task};

use super::repository;
use crate::app::App;
use crate::interrupt::ctrl_c;
use crate::terminal::{Table, Text, Tone, format, say};

/// `agent.sh` knows them by their ids, which follow this order.
const TITLES: [&str; 3] = ["Describe leap.sh in the README", "Describe days.sh in the README", "Add february.sh"];

/// Files the tasks and ships them all at once. Gives their runs.
pub fn play(app: &App) -> Result<Vec<Run>> {
    say("Three tasks are implemented, checked and reviewed at once, each in a worktree of its own.\n");
    for title in TITLES {
        tasks::add(&app.caller, &app.workspace, NewTask { title: title.into(), ..NewTask::default() }, None)?;
        say(Tone::Faint.on(format!("  $ rondo task add \"{title}\"")));
    }
    say(Tone::Faint.on("  $ rondo ship --all"));
    let options = ShipOptions { mode: Some(Delivery::Local), embedded: true, ..ShipOptions::default() };
    let stop = ctrl_c()?;
    let drive = |_: &Task, created: Created| created.handle.drive(&stop, &mut |_| {});
    let shipper = Shipper::new(&app.caller, &app.workspace, options)?;
    let mut shipped = shipper.drain(&Selection::Backlog, TITLES.len(), &stop, &drive, &|_| {})?;
    if let Some(error) = shipped.errors.pop() {
        return Err(error);
    }

    shipped.runs.sort_by(|a, b| a.setup.tasks.cmp(&b.setup.tasks));
    let row = |run: &Run| [run.setup.tasks.join(" ").into(), (&run.id).into(), format::status(run.status)];
    say(Text::from(Table::bare(shipped.runs.iter().map(row))).indented("  "));
    if shipped.runs.len() == TITLES.len() && shipped.runs.iter().all(|run| run.status == RunStatus::Completed) {
        for run in &shipped.runs {
            tell_repairs(app, run)?;
        }
        say(Text::from("\nmain moved only to commits that had passed the check in a clean folder.\n")
            + repository::show_log(&app.workspace.root, TITLES.len())?);
    }
    Ok(shipped.runs)
}

/// Says why the queue sent a completed run's change back, if it did.
fn tell_repairs(app: &App, run: &Run) -> Result<()> {
    let view = runs::view(&app.caller, run)?;
    let landings = view.steps.iter().filter(|step| step.id == "land").flat_map(|step| &step.launches);
    for reason in landings.filter_map(|launch| launch.error.as_ref()) {
        let task = view.tasks.join(" ");
        say(format!("\nThe queue sent {task} back: {reason}.\nIts agent repaired that, and the change then landed."));
    }
    Ok(())
}

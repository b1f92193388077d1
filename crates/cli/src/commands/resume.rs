//! `rondo resume`.

use rondo_machine::ReloadPlan;
use rondo_runtime::Result;
use rondo_runtime::runs::{self, Resume};

use super::{BudgetOption, RunName};
use crate::app::Global;
use crate::drive::Detach;
use crate::exit::Exit;
use crate::remote::was_sent;
use crate::terminal::{Table, Text, Tone, warn};

/// Continue a run that was interrupted, failed, was cancelled or waits. Finished steps do not run again
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Take today's definitions for the steps that have not finished
    #[arg(long)]
    reload: bool,
    #[command(flatten)]
    budget: BudgetOption,
    /// Show what is kept and what would run, and change nothing
    #[arg(long, conflicts_with = "detach")]
    dry_run: bool,
    #[command(flatten)]
    detach: Detach,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let budget = args.budget.read()?;
    let app = global.open()?;
    let run = app.find_run(&args.run.name)?;
    if args.reload && was_sent(app.caller.runtime().home(), &run) {
        warn("this run's own file stays as it was sent to the server; start a new run to take in edits to it");
    }
    if args.dry_run {
        let plan = runs::plan_resume(&app.caller, &run, args.reload)?;
        global.print(&plan, || describe(&plan));
        return Ok(Exit::Done);
    }
    args.detach
        .finish(&app, runs::resume(&app.caller, &run, Resume { reload: args.reload, budget, lifts_pauses: true })?)
}

fn describe(plan: &ReloadPlan) -> Table<2> {
    let kept = plan.kept.iter().map(|id| [Text::from(id), Tone::Good.on("kept")]);
    let to_run = plan.will_run.iter().map(|id| {
        [Text::from(id), Tone::Active.on("will run") + if plan.changed.contains(id) { ", changed" } else { "" }]
    });
    Table::new(["STEP", "ON RESUME"], kept.chain(to_run))
}

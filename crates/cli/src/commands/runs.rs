//! `rondo runs`.

use std::collections::HashMap;

use rondo_runtime::runs::{self, RunSummary};
use rondo_runtime::{Result, Run, RunFilter, RunStatus, access};

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, Tone, format, note};

/// List this workspace's runs, newest first
#[derive(clap::Args)]
pub struct Args {
    /// List the runs of every workspace
    #[arg(long)]
    all: bool,
    /// Only runs of this job
    #[arg(long)]
    job: Option<String>,
    /// Only runs with one of these statuses, such as `waiting,interrupted`
    #[arg(long, value_delimiter = ',')]
    status: Vec<RunStatus>,
    #[command(flatten)]
    limit: super::Limit,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let filter = RunFilter {
        workspace: if args.all { None } else { Some(app.workspace.id.clone()) },
        job: args.job,
        statuses: args.status,
        limit: args.limit.to_fetch(),
        ..RunFilter::default()
    };
    let found = runs::list(&app.caller, &filter)?;
    let runs: Vec<_> = found.iter().map(RunSummary::from).collect();
    let in_table = if global.json { &[][..] } else { &found };
    let own: HashMap<_, _> = in_table.iter().map(|run| &run.id).zip(runs::own_usages(&app.caller, in_table)?).collect();
    let failed_check = runs::with_failed_last_check(&app.caller, in_table)?;
    let workspaces = if args.all { access::workspaces(&app.caller)? } else { Vec::new() };
    let roots: HashMap<_, _> = workspaces.iter().map(|it| (&it.id, it.root.display().to_string())).collect();
    let subjects: HashMap<_, _> = in_table.iter().filter_map(|run| Some((&run.id, subject(run)?))).collect();
    let row = |run: &RunSummary| {
        let caution =
            if failed_check.contains(&&run.id) { Tone::Caution.on(", last check failed") } else { Text::default() };
        [
            Text::from(&run.id),
            Text::from(&run.job),
            format::status(run.status) + caution,
            format::time(run.created_at).into(),
            format::run_time(run).into(),
            format::own_cost(own[&run.id].map(Into::into), run.usage).into(),
            subjects.get(&run.id).map(Text::from).unwrap_or_default(),
            roots.get(&run.workspace_id).map(Text::from).unwrap_or_default(),
        ]
    };
    let (about, workspace) = (if subjects.is_empty() { "" } else { "ABOUT" }, if args.all { "WORKSPACE" } else { "" });
    let header = ["RUN", "JOB", "STATUS", "CREATED", "TIME", "COST", about, workspace];
    args.limit.show(&runs, |runs| global.print(&runs, || Table::new(header, runs.iter().map(row))));
    if runs.is_empty() && !global.json {
        note("No runs to list. `rondo run JOB` starts one, and `rondo job list` shows the jobs.");
    }
    Ok(Exit::Done)
}

/// What tells a run from others of its job: its tasks, and the run that it was forked from.
fn subject(run: &Run) -> Option<String> {
    let origin = run.setup.fork.as_ref().map(|fork| format!("fork of {}", fork.origin));
    let parts = Vec::from_iter(run.setup.tasks.iter().cloned().chain(origin));
    (!parts.is_empty()).then(|| parts.join(", "))
}

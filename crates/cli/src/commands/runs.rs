//! `rondo runs`.

use std::collections::{HashMap, HashSet};

use rondo_runtime::runs::{self, RunSummary};
use rondo_runtime::{Result, RunFilter, RunStatus, access};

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
    let mut own = HashMap::new();
    for run in found.iter().filter(|run| !global.json && !run.usage.is_zero()) {
        own.insert(&run.id, runs::own_usage(&app.caller, run)?.into());
    }
    let mut failed_check = HashSet::new();
    for run in found.iter().filter(|_| !global.json) {
        // A damaged run must not keep the others from being listed.
        if matches!(runs::last_check_failed(&app.caller, run), Ok(true)) {
            failed_check.insert(&run.id);
        }
    }
    let workspaces = if args.all { access::workspaces(&app.caller)? } else { Vec::new() };
    let roots: HashMap<_, _> = workspaces.iter().map(|it| (&it.id, it.root.display().to_string())).collect();
    let row = |run: &RunSummary| {
        let caution =
            if failed_check.contains(&run.id) { Tone::Caution.on(", last check failed") } else { Text::default() };
        [
            Text::from(&run.id),
            Text::from(&run.job),
            format::status(run.status) + caution,
            format::time(run.created_at).into(),
            format::run_time(run).into(),
            format::own_cost(own.get(&run.id).copied().unwrap_or(run.usage), run.usage).into(),
            roots.get(&run.workspace_id).map(Text::from).unwrap_or_default(),
        ]
    };
    let header = ["RUN", "JOB", "STATUS", "CREATED", "TIME", "COST", if args.all { "WORKSPACE" } else { "" }];
    args.limit.show(&runs, |runs| global.print(&runs, || Table::new(header, runs.iter().map(row))));
    if runs.is_empty() && !global.json {
        note("No runs to list. `rondo run JOB` starts one, and `rondo job list` shows the jobs.");
    }
    Ok(Exit::Done)
}

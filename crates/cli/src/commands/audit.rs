//! `rondo audit`.

use rondo_runtime::Result;
use rondo_runtime::runs::{self, AuditView};

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, format, note};

/// List agent launches, tool calls, denials and decisions, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only those of this run
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    limit: super::Limit,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = args.run.map(|name| app.find_run(&name)).transpose()?;
    let entries = runs::audit_trail(&app.caller, &app.workspace, run.as_ref(), args.limit.to_fetch())?;
    let header = ["TIME", "RUN", "STEP", "EVENT", "DETAIL"];
    args.limit.show(&entries, |entries| global.print(&entries, || Table::new(header, entries.iter().map(row))));
    if entries.is_empty() && !global.json {
        note("The audit trail is empty.");
    }
    Ok(Exit::Done)
}

fn row(entry: &AuditView) -> [Text; 5] {
    let (run, step) = (Text::join(&entry.run_id, ""), Text::join(&entry.step, ""));
    [format::time(entry.at).into(), run, step, Text::from(&entry.event), entry.detail.to_string().into()]
}

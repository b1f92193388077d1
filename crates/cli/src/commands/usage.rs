//! `rondo usage`.

use rondo_machine::Usage;
use rondo_runtime::Result;
use rondo_runtime::runs::{self, SpendGroup, SpendRow, UsageView};
use serde::Serialize;
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, Tone, format};

const DAY_MS: i64 = 86_400_000;

/// Sum tokens and cost by job, crew and day
#[derive(clap::Args)]
pub struct Args {
    /// Count every workspace
    #[arg(long)]
    all: bool,
    /// How far back to count
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
}

#[derive(Serialize)]
struct Sum {
    name: String,
    calls: u32,
    #[serde(flatten)]
    usage: UsageView,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let workspace = if args.all { None } else { Some(app.workspace.id.as_str()) };
    let since = app.caller.runtime().now() - i64::from(args.days) * DAY_MS;
    let spend = |group| runs::spend(&app.caller, workspace, since, group);
    let groups = [spend(SpendGroup::Job)?, spend(SpendGroup::Crew)?, spend(SpendGroup::Day)?];
    let mut total = SpendRow { name: "total".into(), calls: 0, usage: Usage::default() };
    for row in &groups[0] {
        total.calls += row.calls;
        total.usage += row.usage;
    }
    let sum = |row: SpendRow| Sum { name: row.name, calls: row.calls, usage: row.usage.into() };
    let (total, [jobs, crews, days]) = (sum(total), groups.map(|rows| Vec::from_iter(rows.into_iter().map(sum))));
    let value = json!({"days": args.days, "total": total, "by_job": jobs, "by_crew": crews, "by_day": days});
    global.print(&value, || {
        let period = format::count(args.days as usize, "day");
        if total.calls == 0 {
            return Text::from(format!("No agent or model was called in the last {period}."));
        }
        let mut rows = Vec::new();
        for (name, sums) in [("JOB", &jobs), ("CREW", &crews), ("DAY", &days)] {
            rows.push([name, "CALLS", "TOKENS IN", "TOKENS OUT", "COST"].map(|head| Tone::Faint.on(head)));
            rows.extend(sums.iter().map(row).chain([Default::default()]));
        }
        Table::bare(rows.into_iter().chain([row(&Sum { name: format!("last {period}"), ..total })])).into()
    });
    Ok(Exit::Done)
}

fn row(Sum { name, calls, usage }: &Sum) -> [Text; 5] {
    let [calls, input, output] = [u64::from(*calls), usage.input_tokens, usage.output_tokens].map(format::number);
    [name.clone(), calls, input, output, format::cost(*usage)].map(Text::from)
}

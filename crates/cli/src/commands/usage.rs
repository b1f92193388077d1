//! `rondo usage`.

use rondo_runtime::Result;
use rondo_runtime::runs::{self, SpendRow, UsageReport, UsageView};
use serde::Serialize;
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, Tone, format};

/// Sum tokens and cost by job, crew and day
#[derive(clap::Args)]
pub struct Args {
    /// Count every workspace
    #[arg(long)]
    all: bool,
    /// How many days to count, today among them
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
    let UsageReport { first_day, zone, total, by_day, by_job, by_crew } =
        runs::usage_report(&app.caller, workspace, args.days)?;
    let groups = [by_job.spend, by_crew.spend, by_day.spend];
    let sum = |row: SpendRow| Sum { name: row.name, calls: row.calls, usage: row.usage.into() };
    let (total, [jobs, crews, days]) = (sum(total), groups.map(|rows| Vec::from_iter(rows.into_iter().map(sum))));
    let value = json!({"days": args.days, "first_day": first_day, "zone": zone, "total": total, "by_job": jobs, "by_crew": crews, "by_day": days});
    global.print(&value, || {
        let period = format::count(args.days as usize, "day");
        if total.calls == 0 {
            return Text::from(format!("No agent or model was called in the last {period}."));
        }
        let mut rows = Vec::new();
        for (name, sums) in [("JOB", &jobs), ("CREW", &crews), (format!("DAY ({zone})").as_str(), &days)] {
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

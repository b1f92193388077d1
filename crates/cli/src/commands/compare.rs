//! `rondo compare`.

use jiff::SignedDuration;
use rondo_runtime::Result;
use rondo_runtime::runs::{self, Compared, Diffstat, Verdicts};

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, Tone, format};

/// Put runs side by side: outcome, check, reviews, cost, time and the size of the change
#[derive(clap::Args)]
pub struct Args {
    /// Each a run's id, a unique prefix of it, or `last`
    #[arg(value_name = "RUN", required = true, num_args = 2..)]
    runs: Vec<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let runs = args.runs.iter().map(|name| app.find_run(name)).collect::<Result<Vec<_>>>()?;
    let compared = runs::compare(&app.caller, &runs)?;
    global.print(&compared, || table(&compared));
    Ok(Exit::Done)
}

/// A row for each run, and under them what the forks kept and why runs failed.
pub(super) fn table(compared: &[Compared]) -> Text {
    let header = ["RUN", "AGENTS", "OUTCOME", "CHECK", "REVIEWS", "COST", "TIME", "CHANGE"];
    let table = Table::new(header, compared.iter().map(row));
    Text::join([table.into(), Text::lines(compared.iter().flat_map(remarks))], "\n\n")
}

fn row(run: &Compared) -> [Text; 8] {
    let agents = run.agents.iter().map(|agent| Text::join([&agent.crew, &agent.model].into_iter().flatten(), " "));
    [
        Text::from(&run.summary.id),
        Text::join(agents, ", "),
        format::status(run.summary.status),
        verdicts(run.checks, "passed", "failed"),
        verdicts(run.reviews, "approved", "rejected"),
        format::cost(run.summary.usage).into(),
        time(run.worked_ms).into(),
        change(run.diffstat).into(),
    ]
}

/// The last verdict, and how many were against if that is not the only one.
fn verdicts(all: Verdicts, good: &str, bad: &str) -> Text {
    match (all.last_passed, all.failed) {
        (None, _) => Tone::Faint.on("none"),
        (Some(true), 0) => Tone::Good.on(good),
        (Some(true), failed) => Tone::Good.on(good) + format!(" after {failed} {bad}"),
        (Some(false), 1) => Tone::Bad.on(bad),
        (Some(false), failed) => Tone::Bad.on(bad) + format!(" {failed} times"),
    }
}

fn time(ms: u64) -> String {
    format::duration(SignedDuration::from_millis(ms.try_into().unwrap_or(i64::MAX)))
}

fn change(diffstat: Option<Diffstat>) -> String {
    match diffstat {
        None => "not known".into(),
        Some(Diffstat { files: 0, .. }) => "none".into(),
        Some(Diffstat { files, insertions, deletions }) => {
            format!("{}, +{insertions} -{deletions}", format::count(files as usize, "file"))
        }
    }
}

fn remarks(run: &Compared) -> Vec<Text> {
    let (id, mut lines) = (&run.summary.id, Vec::new());
    if let Some(fork) = &run.forked_from
        && let Some(step) = &fork.step
    {
        let took = Text::join([format::cost(fork.kept_usage), time(fork.kept_ms)], " and ");
        let before = if step.is_root() { "the steps".into() } else { format!("the steps before `{step}`") };
        let reuses = format!("{id} reuses {before} from {}. They took ", fork.run_id);
        lines.push(Text::from(reuses) + took + ", which its own figures leave out.");
    }
    if let Some(error) = &run.summary.error {
        let place = if error.step.is_root() { String::new() } else { format!(" in `{}`", error.step) };
        lines.push(format!("{id} ended{place}: {}", error.message).into());
    }
    lines
}

//! `rondo show`.

use rondo_machine::{StepKind, StepPath, StepStatus};
use rondo_runtime::{Result, RunView, StepView};
use serde_json::Value;

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::progress::{MOST_ITEMS_LISTED, Row};
use crate::standing;
use crate::terminal::{self, Table, Text, Tone, format};

const VALUE_WIDTH: usize = 200;

/// Show a run: its steps, what each cost, what it waits for, and what to do next
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// List every item of a large fan-out
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = app.find_run(&args.run.name)?;
    let view = app.runtime.view(&run)?;
    if global.json {
        terminal::say_json(&view);
    } else {
        let parts =
            [facts(&view), steps(&view.steps, args.all), children(&view), standing::details(&app.runtime, &run)?];
        terminal::say(Text::join(parts, "\n\n"));
    }
    Ok(Exit::Done)
}

fn facts(view: &RunView) -> Text {
    let run = &view.summary;
    let brief = |value: &Value| match value {
        Value::Null => Text::default(),
        Value::Object(fields) if fields.is_empty() => Text::default(),
        _ => Text::from(value.to_string()).fitted(VALUE_WIDTH),
    };
    let facts = [
        ("job", Text::from(&run.job)),
        ("created", format!("{} by {}", format::time(run.created_at), run.created_by).into()),
        ("parent", Text::join(&run.parent, "")),
        ("tasks", Text::join(&view.tasks, ", ")),
        ("branch", Text::join(&run.branch, "")),
        ("worktree", Text::join(view.worktree.iter().filter(|it| it.exists()).map(|it| it.display().to_string()), "")),
        ("input", brief(&view.input)),
        ("output", brief(&view.output)),
    ];
    standing::headline(run) + "\n" + terminal::facts(facts)
}

fn steps(steps: &[StepView], all: bool) -> Text {
    let (mut rows, mut left_out) = (Vec::new(), 0);
    // The large fan-outs that enclose the current step, each with how many of its items are listed.
    let mut large: Vec<(&StepPath, u32)> = Vec::new();
    let mut hidden: Option<&StepPath> = None;
    for step in steps {
        large.retain(|(block, _)| step.path.is_within(block));
        if let Some((_, listed)) = large.last_mut().filter(|(block, _)| block.depth() + 1 == step.path.depth()) {
            let is_dull = matches!(step.status, StepStatus::Completed | StepStatus::Skipped);
            hidden = (is_dull || *listed == MOST_ITEMS_LISTED).then_some(&step.path);
            *listed += u32::from(hidden.is_none());
        }
        if hidden.is_some_and(|item| step.path.is_within(item)) {
            left_out += 1;
            continue;
        }
        if !all && step.kind == StepKind::FanOut && step.progress.is_some_and(|it| it.total > MOST_ITEMS_LISTED) {
            large.push((&step.path, 0));
        }
        rows.extend(std::iter::once(step).chain(&step.turns).map(row));
    }
    let table = Text::from(Table::new(["STEP", "STATUS", "TIME", "USAGE", ""], rows));
    let rest = format!("{} inside large fan-outs left out; `--all` lists them.", format::count(left_out, "step"));
    Text::join([table, if left_out > 0 { Tone::Faint.on(rest) } else { Text::default() }], "\n")
}

fn row(step: &StepView) -> [Text; 5] {
    let row = Row::from(step);
    let facts = step.launches.iter().rev().find_map(|launch| launch.facts.as_ref());
    let agent = facts.map(|it| Text::join([it.crew.as_ref(), it.model.as_ref()].into_iter().flatten(), " "));
    let repairs = step.launches.iter().filter(|launch| launch.repair.is_some()).count();
    let repairs = (repairs > 0).then(|| Tone::Caution.on(format::count(repairs, "repair")));
    let decision = step.output["decided_by"].as_str().filter(|_| step.status == StepStatus::Completed);
    let decision = decision.filter(|_| step.kind.is_human());
    let host = step.launches.last().and_then(|launch| launch.host.as_ref());
    let host = host.map(|host| Tone::Faint.on(format!("on {host}")));
    let notes = [agent, host, repairs, decision.map(|by| format!("approved by {by}").into())].into_iter().flatten();
    let notes = Text::join(notes.chain([row.progress().into(), row.remarks()]), ", ");
    [row.label(""), row.tone().on(step.status.name()), row.elapsed().into(), row.usage().into(), notes]
}

fn children(view: &RunView) -> Text {
    let rows = view.children.iter().map(|run| {
        [Text::from(&run.id), Text::from(&run.job), format::status(run.status), format::usage(run.usage).into()]
    });
    Table::new(["CHILD RUN", "JOB", "STATUS", "USAGE"], rows).into()
}

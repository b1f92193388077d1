//! `rondo show`.

use std::collections::BTreeSet;

use rondo_machine::{HumanDecision, StepKind, StepPath, StepStatus};
use rondo_runtime::Result;
use rondo_runtime::runs::{self, ErrorView, ForkView, MessageStatus, RunView, StepView};
use serde::Deserialize;
use serde_json::Value;

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::progress::{MOST_ITEMS_LISTED, Row};
use crate::standing;
use crate::terminal::{self, Table, Text, Tone, format};

const VALUE_WIDTH: usize = 200;
const MOST_NOTES: usize = 10;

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
    let view = if global.json { runs::view(&app.caller, &run)? } else { runs::outline(&app.caller, &run)? };
    if global.json {
        terminal::say_json(&view);
    } else {
        let parts = [
            facts(&view),
            steps(&view.steps, args.all),
            notes(&view),
            messages(&view),
            failed_check(&view),
            children(&view),
            standing::details(&app.caller, &run)?,
        ];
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
    let folders = view.worktrees.iter().flat_map(|worktree| &worktree.path);
    let facts = [
        ("job", Text::from(&run.job)),
        ("created", format!("{} by {}", format::time(run.created_at), run.created_by).into()),
        ("parent", Text::join(&run.parent, "")),
        ("fork of", Text::join(view.forked_from.iter().map(origin), "")),
        ("note", Text::join(view.forked_from.iter().flat_map(|fork| &fork.note), "").fitted(VALUE_WIDTH)),
        ("tasks", Text::join(&view.tasks, ", ")),
        ("branch", Text::join(view.worktrees.iter().map(|worktree| &worktree.branch), ", ")),
        ("worktree", Text::join(folders.filter(|it| it.exists()).map(|it| it.display().to_string()), ", ")),
        ("input", brief(&view.input)),
        ("output", brief(&view.output)),
    ];
    standing::headline(run) + "\n" + terminal::facts(facts)
}

fn origin(fork: &ForkView) -> String {
    match fork.step.as_ref().filter(|step| !step.is_root()) {
        Some(step) => format!("{}, from `{step}`", fork.run_id),
        None => fork.run_id.clone(),
    }
}

/// The table of steps. Without `all`, it lists only the items of a large fan-out that need attention.
fn steps(steps: &[StepView], all: bool) -> Text {
    let (mut rows, mut left_out) = (Vec::new(), 0);
    // The large fan-outs that enclose the current step, each with how many of its items are listed.
    let mut large: Vec<(&StepPath, u32)> = Vec::new();
    let mut hidden: Option<&StepPath> = None;
    for step in steps {
        large.retain(|(block, _)| step.path.is_within(block));
        if let Some((_, listed)) = large.last_mut().filter(|(block, _)| block.depth() + 1 == step.path.depth()) {
            let is_dull = matches!(step.status, StepStatus::Completed | StepStatus::Skipped);
            if is_dull || *listed == MOST_ITEMS_LISTED {
                hidden = Some(&step.path);
            } else {
                hidden = None;
                *listed += 1;
            }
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
    let mut notes = Vec::from_iter(step.kept.map(|_| Tone::Faint.on("kept")));
    if let Some(facts) = step.launches.iter().rev().find_map(|launch| launch.facts.as_ref()) {
        let model = facts.model.as_ref().filter(|_| facts.model != facts.crew);
        notes.push(Text::join([facts.crew.as_ref(), model].into_iter().flatten(), " "));
    }
    if let Some(host) = step.launches.last().and_then(|launch| launch.host.as_ref()) {
        notes.push(Tone::Faint.on(format!("on {host}")));
    }
    let repairs = step.launches.iter().filter(|launch| launch.repair.is_some()).count();
    if repairs > 0 {
        notes.push(Tone::Caution.on(format::count(repairs, "repair")));
    }
    if step.kind.is_human()
        && step.status == StepStatus::Completed
        && let Ok(decision) = HumanDecision::deserialize(&step.output)
    {
        notes.push(format!("approved by {}", decision.decided_by).into());
    }
    notes.extend(step.doing.iter().map(|doing| Tone::Faint.on(doing).fitted(VALUE_WIDTH)));
    notes.extend([row.progress().into(), row.remarks()]);
    let notes = Text::join(notes, ", ");
    [row.label(""), row.tone().on(step.status.name()), row.elapsed().into(), row.usage().into(), notes]
}

/// What agents were refused or had to do without, as their launches noted it.
fn notes(view: &RunView) -> Text {
    let mut lines = Vec::new();
    for step in view.steps.iter().flat_map(|step| std::iter::once(step).chain(&step.turns)) {
        let facts = step.launches.iter().filter_map(|launch| launch.facts.as_ref());
        let notes: BTreeSet<_> = facts.flat_map(|facts| &facts.notes).collect();
        lines.extend(
            notes.into_iter().map(|note| Tone::Caution.on(format!("{}: {note}", step.path)).fitted(VALUE_WIDTH)),
        );
    }
    if lines.len() > MOST_NOTES {
        let rest = format::count(lines.len() - MOST_NOTES, "note");
        lines.truncate(MOST_NOTES);
        lines.push(Tone::Faint.on(format!("{rest} left out; `--json` has all.")));
    }
    Text::lines(lines)
}

/// What people have told agents, and whether it arrived.
fn messages(view: &RunView) -> Text {
    let steps = view.steps.iter().flat_map(|step| std::iter::once(step).chain(&step.turns));
    Text::lines(steps.flat_map(|step| &step.messages).map(|message| {
        let status = match message.status {
            MessageStatus::Queued => Tone::Active.on("queued"),
            MessageStatus::Delivered => Tone::Faint.on("delivered"),
            MessageStatus::TooLate => Tone::Caution.on("came too late"),
        };
        let (kind, text) =
            (if message.answers.is_some() { "answer" } else { "message" }, message.text.replace('\n', " "));
        (Text::from(format!("{}: {kind} from {}, ", message.step, message.by)) + status + format!(": {text}"))
            .fitted(VALUE_WIDTH)
    }))
}

/// The end of what the latest failed check printed, unless the run's own error has it.
fn failed_check(view: &RunView) -> Text {
    let all = view.steps.iter().flat_map(|step| std::iter::once(step).chain(&step.turns));
    let failed = all.filter(|step| step.check.as_ref().is_some_and(|check| !check.passed));
    let Some(step) = failed.max_by_key(|step| step.finished_at) else { return Text::default() };
    let output_of = |error: &Option<ErrorView>| error.as_ref().and_then(|error| error.stderr.clone());
    if output_of(&step.error).is_none() || output_of(&step.error) == output_of(&view.summary.error) {
        return Text::default();
    }
    let title = Text::from(format!("The check in `{}` ended with:", step.path));
    Text::lines(std::iter::once(title).chain(Row::from(step).check_output()))
}

fn children(view: &RunView) -> Text {
    let rows = view.children.iter().map(|run| {
        [Text::from(&run.id), Text::from(&run.job), format::status(run.status), format::usage(run.usage).into()]
    });
    Table::new(["CHILD RUN", "JOB", "STATUS", "USAGE"], rows).into()
}

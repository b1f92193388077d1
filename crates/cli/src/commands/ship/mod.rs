//! `rondo ship`.

pub mod background;

use std::num::NonZeroUsize;

use rondo_machine::Usage;
use rondo_runtime::backlog::{self, Delivery, Selection, ShipOptions, Shipped, Shipper, Until};
use rondo_runtime::runs::{self, Created, RunSummary, RunView};
use rondo_runtime::{Error, Result, Run, RunStatus, definitions, tasks};
use rondo_spec::task::{Actor, NewTask, Status, Task, number_of};
use rondo_spec::text::shortened;

use super::BudgetOption;
use crate::app::{App, Global};
use crate::drive::{self, Detach, warn_of};
use crate::exit::Exit;
use crate::standing;
use crate::terminal::{self, Table, Text, Tone, format, note};

/// Longer text from `--new` becomes the description, under a shortened title.
const TITLE_CHARS: usize = 120;
const DEFAULT_CONCURRENCY: usize = 4;
const BUDGET_HELP: &str = "A limit for all the tasks together: max_cost_usd, max_tokens or max_duration_seconds";

/// Implement, check, review and deliver tasks, each in a worktree of its own
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
#[command(mut_arg("budget", |budget| budget.help(BUDGET_HELP)))]
pub struct Args {
    /// Tasks in the backlog
    #[arg(value_name = "TASK", group = "what")]
    tasks: Vec<String>,
    /// File a task with this text, and ship it
    #[arg(long, value_name = "TEXT", group = "what", allow_hyphen_values = true)]
    new: Option<String>,
    /// File an issue as a task, and ship it in a pull request that closes it
    #[arg(long, value_name = "N|URL", group = "what")]
    issue: Option<String>,
    /// The label that a writer has put on that issue. A stranger's issue needs one
    #[arg(long, value_name = "NAME", conflicts_with_all = ["tasks", "new", "all", "stop"])]
    label: Option<String>,
    /// Ship the whole backlog, by priority and dependency
    #[arg(long, group = "what")]
    all: bool,
    /// Stop this workspace's drains from starting more tasks. Runs that are under way go on
    #[arg(long, group = "what", conflicts_with_all = ["mode", "base", "concurrency", "crew", "budget", "detach", "until", "continues"])]
    stop: bool,
    /// `local` merges into the base branch and `pr` opens a pull request [default: `[workflow] ship_mode`, else pr if there is a remote]
    #[arg(long, value_parser = ["local", "pr"])]
    mode: Option<String>,
    /// How far to take the pull request, mending what CI and reviewers find [default: opened; with --continue, green]
    #[arg(long, value_parser = ["opened", "green", "merged"])]
    until: Option<String>,
    /// Take up each task's open pull request, in place of new work
    #[arg(long = "continue", conflicts_with_all = ["new", "all", "base"])]
    continues: bool,
    /// The branch to deliver to
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// How many tasks to ship at once [default: 4]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// The crew of its agents
    #[arg(long)]
    crew: Option<String>,
    #[command(flatten)]
    budget: BudgetOption,
    #[command(flatten)]
    detach: Detach,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let (app, session) = global.open_session()?;
    if args.stop {
        backlog::stop_drains(&app.caller, &app.workspace)?;
        global.print(
            &serde_json::json!({"stopped": true}),
            || "No more tasks are started. Runs that are under way go on.",
        );
        return Ok(Exit::Done);
    }
    if args.detach.detach && !args.all && args.concurrency.is_some() {
        return Err(Error::invalid(
            "`--detach` starts all the named tasks at once, so `--concurrency` goes only with `--all`",
        ));
    }
    let concurrency = args.concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroUsize::get);
    let alone = !args.all && args.tasks.len() <= 1;
    let mode = args.mode.map(|mode| if mode == "pr" { Delivery::Pr } else { Delivery::Local });
    let until = match args.until.as_deref() {
        Some("green") => Until::Green,
        Some("merged") => Until::Merged,
        _ => Until::Opened,
    };
    let continues = args.continues;
    let mut options = ShipOptions {
        mode,
        base: args.base,
        crew: args.crew,
        until,
        continues,
        label: args.label,
        ..ShipOptions::default()
    };
    if alone {
        options.budget = args.budget.read()?;
    } else {
        options.drain = Some(backlog::begin_drain(&app.caller, &app.workspace, args.budget.read()?)?);
    }
    let shipper = Shipper::new(&app.caller, &app.workspace, options.clone())?;
    if definitions::config(&app.caller, &app.workspace)?.workflow.check.is_none() {
        terminal::warn("no `[workflow] check` is set in .orbit/config.toml, so no tests run before delivery");
    }
    shipper.destination().into_iter().for_each(note);
    if args.all && args.detach.detach {
        return background::start(&app, &shipper, options, concurrency);
    }
    let mut ids = args.tasks;
    if let Some(text) = &args.new {
        let task = tasks::add(session.caller(), &app.workspace, new_task(text), None)?;
        note(format!("Filed {}", task.id));
        ids.push(task.id);
    }
    if let Some(named) = &args.issue {
        let task = shipper.file_issue(named)?;
        note(format!("{} is {}", task.issue.as_deref().unwrap_or(named), task.id));
        ids.push(task.id);
    }
    if args.detach.detach && (continues || until != Until::Opened) {
        note(
            "Its pull request is watched while `rondo serve` runs, or once `rondo tick --install` has set up a timer.",
        );
    }
    let mut shipped = if args.detach.detach {
        shipper.detach(&ids)?
    } else {
        let selection = if args.all { Selection::Backlog } else { Selection::Tasks(ids) };
        let follow = |task: &Task, created| follow(&app, task, created, alone);
        shipper.drain(&selection, concurrency, &drive::no_more_runs(&app)?, &follow, &tell_wait)?
    };
    // A task that was asked for by name and not shipped is a refusal; in a backlog it is only news.
    if !args.all {
        shipped.errors.extend(shipped.held.drain(..).map(Error::refused));
    }
    match (shipped.runs.first(), alone) {
        (_, true) if !shipped.errors.is_empty() => Err(shipped.errors.remove(0)),
        (Some(run), true) if args.detach.detach => {
            global.print(&runs::view(&app.caller, run)?, || &run.id);
            Ok(Exit::Done)
        }
        (Some(run), true) => {
            let exit = drive::report(&app, run)?;
            tell_task(&app, run)?;
            Ok(exit)
        }
        _ => report_all(&app, &shipped, args.detach.detach),
    }
}

/// The task that `--new TEXT` files.
fn new_task(text: &str) -> NewTask {
    let text = text.trim();
    let first_line = text.lines().next().unwrap_or_default().replace(char::is_control, " ");
    let title = shortened(&first_line, TITLE_CHARS);
    NewTask { description: if title == text { String::new() } else { text.into() }, title, ..NewTask::default() }
}

/// Drives one task's run. Only a run that is `alone` can ask its questions in place.
fn follow(app: &App, task: &Task, created: Created, alone: bool) -> Result<Run> {
    warn_of(&created.diagnostics, &created.warnings);
    if alone {
        return drive::attend(app, created.handle);
    }
    announce(task, &created.handle.run);
    drive::drive(app, created.handle, Some(&task.id))
}

/// Says which run ships a task.
fn announce(task: &Task, run: &Run) {
    note(Tone::Strong.on(&task.id) + format!(" {}", task.title) + Tone::Faint.on(format!("  run {}", run.id)));
}

fn tell_wait(reason: &str) {
    note(Tone::Faint.on(format!("waiting: {reason}")));
}

/// Tells where the task stands, with the run's last comment unless that only repeats its error.
fn tell_task(app: &App, run: &Run) -> Result<()> {
    let Some(id) = run.setup.tasks.first() else { return Ok(()) };
    let task = tasks::get(&app.caller, &app.workspace, id)?;
    let last = task.comments.iter().rfind(|comment| comment.by == Actor::Engine(run.id.clone()));
    let comment = last.filter(|_| run.status == RunStatus::Completed);
    let comment = comment.map(|comment| Text::of_program(&comment.text)).unwrap_or_default();
    note(Text::from("\n") + Text::join([Text::from(format!("{id} is now `{}`.", task.status)), comment], " "));
    Ok(())
}

/// A run's line in the table of several: what came of it, and what it was about.
fn row(view: &RunView, task: Option<&Task>) -> [Text; 4] {
    let RunSummary { id, status, error, .. } = &view.summary;
    let (title, output) = (task.map(|task| task.title.as_str()).unwrap_or_default(), &view.output);
    let merge = output["commit_sha"].as_str().zip(output["base"].as_str()).filter(|_| output["merged"] == true);
    let result = match (error, output["pr_url"].as_str(), merge) {
        (Some(error), ..) => Text::join([title, &error.message], ": "),
        (None, Some(url), _) => Text::join([url, title], "  "),
        (None, None, Some((commit, base))) => Text::join([format!("{commit:.10} on {base}"), title.into()], "  "),
        (None, None, None) => title.into(),
    };
    [view.tasks.join(" ").into(), id.into(), format::status(*status), result]
}

/// What the runs have spent together, and how to close the tasks that they have merged.
fn totals(runs: &[Run], rows: &[(&RunView, Option<Task>)]) -> Text {
    let mut usage = Usage::default();
    runs.iter().for_each(|run| usage += run.usage);
    let spent = Text::join([format::count(runs.len(), "run"), format::usage(usage.into())], ", ");
    let merged = rows.iter().filter(|(view, _)| view.output["merged"] == true).flat_map(|(_, task)| task);
    let ids = Vec::from_iter(merged.filter(|task| task.status == Status::Review).map(|task| task.id.as_str()));
    let approve = (format!("rondo task update {} --approve", ids.join(" ")), "move them from `review` to `done`");
    let next = standing::next(Some(approve).filter(|_| !ids.is_empty()));
    Text::join([Text::join([spent, standing::price_hint(usage)], "\n"), next], "\n\n")
}

/// Prints a line for each run, and gives the worst of their exit codes.
fn report_all(app: &App, Shipped { runs, errors, held }: &Shipped, detached: bool) -> Result<Exit> {
    let views = runs.iter().map(|run| runs::view(&app.caller, run)).collect::<Result<Vec<_>>>()?;
    // A task may have been deleted since.
    let task_of = |view: &RunView| tasks::get(&app.caller, &app.workspace, view.tasks.first()?).ok();
    let mut rows = Vec::from_iter(views.iter().map(|view| (view, task_of(view))));
    rows.sort_by_key(|(view, _)| view.tasks.first().map(|id| number_of(id)));
    app.global.print(&views, || Table::bare(rows.iter().map(|(view, task)| row(view, task.as_ref()))));
    if !detached && !runs.is_empty() {
        note(Text::from("\n") + totals(runs, &rows));
    }
    held.iter().for_each(|reason| note(format!("not shipped: {reason}")));
    errors.iter().for_each(|error| note(terminal::error(error)));
    if let Some(run) = runs.iter().find(|run| run.status == RunStatus::Waiting && !detached) {
        note(standing::ending(&app.caller, run)?);
    }
    if runs.is_empty() && held.is_empty() && errors.is_empty() {
        note(
            Text::from("The backlog is empty.\n")
                + standing::next([("rondo ship --new TEXT".into(), "file a task and ship it")]),
        );
    }
    let mut exits = Vec::new();
    if !detached {
        exits.extend(runs.iter().map(|run| Exit::from(run.status)));
    }
    if !errors.is_empty() {
        exits.push(Exit::Failed);
    }
    Ok([Exit::Cancelled, Exit::Failed, Exit::Waiting]
        .into_iter()
        .find(|worst| exits.contains(worst))
        .unwrap_or(Exit::Done))
}

//! `rondo diff`.

use std::io::Read;

use rondo_git::Changes;
use rondo_machine::Worktree;
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, DiffLimit};
use rondo_runtime::{Error, Result, Run};
use serde_json::{Value, json};

use super::RunName;
use crate::app::{App, Global};
use crate::exit::Exit;
use crate::terminal::{self, Screen, format, note};
use crate::work;

/// How much of a diff goes to a terminal.
const ON_A_TERMINAL: DiffLimit = DiffLimit::Bytes(16 << 20);

/// Show what a run changed, uncommitted files included. In a pipe it is an exact patch for `git apply`
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Show only the files and how much each changed
    #[arg(long)]
    stat: bool,
    /// Show only the worktree of this branch, when the run has several
    #[arg(long)]
    branch: Option<String>,
    /// Show only the change of this isolated step, or the one that this approval inside it is about
    #[arg(long, conflicts_with = "branch")]
    step: Option<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = app.find_run(&args.run.name)?;
    let worktrees = if args.step.is_some() { vec![None] } else { chosen(&run, args.branch.as_deref())? };
    // Without a worktree, the diff may hold all that anyone has done in the checkout since the run began.
    if worktrees == [None]
        && args.step.is_none()
        && let Err(refusal) = app.caller.require(Role::Operator, "the diff of the server's checkout")
    {
        let asked = if args.stat { None } else { of_approval(&app, &run)? };
        let hint = "while an approval waits, every role sees its diff, without `--stat`";
        let diff = asked.ok_or_else(|| refusal.with_hint(hint))?;
        if global.json {
            terminal::say_json(&json!({"id": run.id, "branch": null, "diff": diff}));
        } else {
            terminal::say_exactly(&diff, format::diff);
            note("This is the diff that the approval shows. The exact patch needs the role `operator`.");
        }
        return Ok(Exit::Done);
    }

    let (mut described, mut has_changes) = (Vec::new(), false);
    for worktree in &worktrees {
        let changes = match &args.step {
            Some(step) => runs::change_of_step(&app.caller, &run, &step.as_str().into())?,
            None => runs::changes(&app.caller, &run, *worktree)?,
        };
        let changes = changes.ok_or_else(|| {
            Error::refused(format!("run {} is not in a git repository, so it has no diff", run.id))
                .with_hint("`git init` and a first commit give later runs one")
        })?;
        let branch = worktree.map(|worktree| worktree.branch.as_str());
        if global.json {
            described.push(describe(&changes, branch, args.stat)?);
            continue;
        }
        if worktrees.len() > 1 {
            terminal::say_exactly(&format!("# Branch {}\n", branch.unwrap_or_default()), format::diff);
        }
        has_changes |= print(&changes, args.stat)?;
    }
    if let Some(first) = described.first() {
        let key = if args.stat { "stat" } else { "diff" };
        terminal::say_json(&json!({"id": run.id, "branch": first["branch"], key: first[key], "changes": described}));
    } else if !has_changes {
        let who = args.step.as_ref().map_or_else(|| format!("Run {}", run.id), |step| format!("Step `{step}`"));
        note(format!("{who} changed nothing."));
    } else if worktrees.len() > 1 && !args.stat {
        note("These are the patches of several worktrees. To apply one, choose it with `--branch`.");
    }
    if args.step.is_none()
        && let Some(question) = runs::questions(&app.caller, &run)?.iter().find(|it| it.isolated_worktree().is_some())
    {
        let command = work::step_diff_command(&run, &question.step);
        note(format!("`{}` asks about an isolated step's change, which is not in this diff: {command}", question.step));
    }
    Ok(Exit::Done)
}

/// The worktrees to show. `None` stands for the folder that the run was started in.
fn chosen<'a>(run: &'a Run, branch: Option<&str>) -> Result<Vec<Option<&'a Worktree>>> {
    let wanted = run.setup.worktrees().filter(|worktree| branch.is_none_or(|branch| worktree.branch == branch));
    let worktrees: Vec<_> = wanted.map(Some).collect();
    match branch {
        _ if !worktrees.is_empty() => Ok(worktrees),
        None => Ok(vec![None]),
        Some(branch) => Err(Error::invalid(format!("run {} has no worktree on `{branch}`", run.id))
            .with_hint(format!("`rondo show {}` lists its branches", run.id))),
    }
}

/// The diff of an approval that waits.
fn of_approval(app: &App, run: &Run) -> Result<Option<String>> {
    let questions = runs::questions(&app.caller, run)?;
    questions.iter().find_map(|question| runs::question_diff(&app.caller, run, question).transpose()).transpose()
}

/// One change as JSON.
fn describe(changes: &Changes, branch: Option<&str>, stat: bool) -> Result<Value> {
    let (key, text) = if stat {
        ("stat", changes.diffstat()? + "\n")
    } else {
        let mut patch = Vec::new();
        changes.patch()?.read_to_end(&mut patch)?;
        ("diff", String::from_utf8_lossy(&patch).into_owned())
    };
    Ok(json!({"branch": branch, key: text, "only_in_history": changes.only_in_history()?}))
}

/// Prints one change, and gives whether it holds anything.
fn print(changes: &Changes, stat: bool) -> Result<bool> {
    if !stat && Screen::current().stdout_is_terminal {
        let diff = changes.diff(ON_A_TERMINAL)?;
        terminal::say_exactly(&diff, format::diff);
        return Ok(!diff.is_empty());
    }
    let has_files = if stat {
        let lines = changes.diffstat()?;
        if !lines.is_empty() {
            terminal::say_exactly(&format!("{lines}\n"), format::diff);
        }
        !lines.is_empty()
    } else {
        terminal::say_bytes(changes.patch()?)? > 0
    };
    // A patch has no room for it.
    let history = changes.only_in_history()?;
    if !history.is_empty() {
        note(work::only_in_history(&history));
    }
    Ok(has_files || !history.is_empty())
}

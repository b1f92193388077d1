//! `rondo diff`.

use rondo_runtime::access::Role;
use rondo_runtime::{Error, Result, Run, runs};
use serde_json::json;

use super::RunName;
use crate::app::{App, Global};
use crate::exit::Exit;
use crate::terminal::{self, format, note};

/// Show what a run changed, uncommitted files included
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Show only the files and how much each changed
    #[arg(long)]
    stat: bool,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = app.find_run(&args.run.name)?;
    let (key, text) = (if args.stat { "stat" } else { "diff" }, read(&app, &run, args.stat)?);
    if global.json {
        let branch = run.setup.shown_worktree().map(|worktree| &worktree.branch);
        terminal::say_json(&json!({"id": run.id, "branch": branch, key: text}));
    } else if text.trim().is_empty() {
        note(format!("Run {} changed nothing.", run.id));
    } else {
        terminal::say_exactly(&text, format::diff);
    }
    Ok(Exit::Done)
}

/// The run's diff, or with `stat` its summary.
fn read(app: &App, run: &Run, stat: bool) -> Result<String> {
    // Without a worktree, the diff holds all that anyone has done in the checkout since the run began.
    if run.setup.shown_worktree().is_none()
        && let Err(refusal) = app.caller.require(Role::Operator, "the diff of the server's checkout")
    {
        let questions = if stat { Vec::new() } else { runs::questions(&app.caller, run)? };
        let asked = questions.iter().find_map(|question| runs::question_diff(&app.caller, run, question).transpose());
        return asked.unwrap_or_else(|| {
            Err(refusal.with_hint("while an approval waits, every role sees its diff, without `--stat`"))
        });
    }
    let changes = runs::changes(&app.caller, run)?.ok_or_else(|| {
        Error::refused(format!("run {} is not in a git repository, so it has no diff", run.id))
            .with_hint("`git init` and a first commit give later runs one")
    })?;
    Ok(if stat { changes.diffstat()? + "\n" } else { changes.diff()? })
}

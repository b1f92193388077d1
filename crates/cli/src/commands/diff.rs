//! `rondo diff`.

use rondo_runtime::{Error, Result};
use serde_json::json;

use super::RunName;
use crate::app::Global;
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
    let changes = app.runtime.changes(&run)?.ok_or_else(|| {
        Error::refused(format!("run {} is not in a git repository, so it has no diff", run.id))
            .with_hint("`git init` and a first commit give later runs one")
    })?;
    let (key, text) = if args.stat { ("stat", changes.diffstat()? + "\n") } else { ("diff", changes.diff()?) };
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

//! `rondo gc`.

use indicatif::HumanBytes;
use rondo_runtime::Result;
use rondo_runtime::runs::{self, Sweep};

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::Text;
use crate::terminal::format::count;

/// Free the disk space of finished runs. Uncommitted work and the branches of runs stay
#[derive(clap::Args)]
pub struct Args {
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Only of runs that ended this long ago [default: worktrees of any age, the rest after 30 days]
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u32>,
    /// Also of failed and cancelled runs, which cannot be resumed once their checkpoints have gone
    #[arg(long)]
    failed: bool,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let sweep = Sweep { dry_run: args.dry_run, older_than_days: args.older_than, include_failed: args.failed };
    let swept = runs::gc(&global.open()?.caller, sweep)?;
    global.print(&swept, || {
        let verb = if args.dry_run { "Would remove" } else { "Removed" };
        let removed = swept
            .worktrees
            .iter()
            .chain(&swept.set_aside)
            .chain(&swept.demos)
            .chain(&swept.sent)
            .map(|path| format!("{verb} {}", path.display()));
        let kept = swept.kept.iter().map(|kept| format!("Kept {}: {}", kept.path.display(), kept.reason));
        let total = format!(
            "{verb} {}, {}, {}, the logs of {} and {}: {}",
            count(swept.worktrees.len(), "worktree"),
            count(swept.branches.len(), "merged branch"),
            count(swept.demos.len(), "demo"),
            count(swept.logs.len(), "run"),
            count(swept.blobs, "blob"),
            HumanBytes(swept.bytes)
        );
        let checkpoints = swept.checkpoints.iter().map(|name| format!("{verb} the checkpoints of {name}"));
        let branches = swept.branches.iter().map(|name| format!("{verb} the merged branch {name}"));
        Text::lines(removed.chain(branches).chain(checkpoints).chain(kept).chain([total]))
    });
    Ok(Exit::Done)
}

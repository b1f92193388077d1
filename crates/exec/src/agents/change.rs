//! Shows an agent the run's change, which `git diff` and `git status` would mix with what `setup` and the check made.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_git::{Changes, DiffLimit, Owner};
use rondo_machine::Failure;

use crate::Context;

/// The variable that names the file.
pub(super) const VARIABLE: &str = "RONDO_DIFF";

/// Writes the change as the launch found it to a file in `folder`. Gives `None` outside a worktree of Rondo's.
pub(super) fn write_diff(context: &Context, folder: &Path) -> Result<Option<PathBuf>, Failure> {
    let Some(tracker) = context.watched()?.filter(|tracker| tracker.owner() == Owner::Rondo) else { return Ok(None) };
    let Some(checkpoint) = tracker.repo().last_checkpoint(tracker.name())? else { return Ok(None) };
    let file = folder.join("change.diff");
    fs::write(&file, Changes::at(tracker.repo().clone(), &checkpoint).diff(DiffLimit::FOR_A_MODEL)?)?;
    Ok(Some(file))
}

//! The files that kept steps wrote and that git ignores. No checkpoint holds them, so a fork has them only if its
//! origin's worktree still does, as they were.

use rondo_exec::KeptFiles;
use rondo_git::{Ignored, some_of};
use rondo_machine::{Evidence, IgnoredPlace, Worktree};

use super::Origin;
use super::files::Visit;
use super::journal::Renamer;
use super::start::{Kept, Obstacle};
use crate::{Error, Result, engine};

/// What a launch's `evidence` says that steps have written where git ignores it, if it says anything.
pub(super) fn among(evidence: &[Evidence]) -> Option<Vec<IgnoredPlace>> {
    evidence.iter().rev().find_map(|found| match found {
        Evidence::IgnoredFiles(places) => Some(places.clone()),
        _ => None,
    })
}

impl Origin<'_> {
    /// The ignored files of `worktree` after the kept ones among its `visits`, unless some are no longer to be had.
    pub(super) fn ignored_in(&self, worktree: &Worktree, visits: &[Visit]) -> Result<Vec<IgnoredPlace>, Obstacle> {
        let told = || visits.iter().filter(|it| it.is_kept).filter_map(|it| Some((it, it.ignored.as_ref()?)));
        let Some((_, places)) = told().max_by_key(|(visit, _)| visit.ended) else { return Ok(Vec::new()) };
        let is_local = engine::of(self.run).files().are_local();
        let lost = places.iter().filter(|place| !is_local || !is_as_it_was(worktree, place));
        let lost = Vec::from_iter(lost.map(|place| place.path.clone()));
        let writers = told().filter(|(_, places)| places.iter().any(|place| lost.contains(&place.path)));
        let Some((first, _)) = writers.min_by_key(|(visit, _)| visit.ended) else { return Ok(places.clone()) };
        let fate = if is_local { "has changed since or cannot be copied" } else { "no worker passes on" };
        let why = format!(
            "`{}` wrote what git ignores and {fate} ({}), so the files of that moment are not known",
            first.step,
            some_of(&lost)
        );
        Err(Obstacle { why, clear_up_to: Some(first.began) })
    }

    /// Sets those files aside for the fork's worktrees.
    pub(super) fn copy_ignored(&self, kept: &Kept, renamer: &Renamer) -> Result<()> {
        for kept in kept.worktrees.iter().chain(&kept.lanes).filter(|kept| !kept.ignored.is_empty()) {
            let copy = KeptFiles::of(&renamer.rename(&kept.worktree)?.path);
            let paths = Vec::from_iter(kept.ignored.iter().map(|place| place.path.as_str()));
            let copied = copy.take_from(&kept.worktree.path, &paths);
            // The origin may still be at work.
            if copied.is_err() || !kept.ignored.iter().all(|place| is_as_it_was(&kept.worktree, place)) {
                copy.remove()?;
                copied?;
                return Err(Error::refused(format!(
                    "run {} changed its ignored files while they were copied",
                    self.run.id
                ))
                .with_hint("fork it again, to learn the nearest step that works"));
            }
        }
        Ok(())
    }
}

fn is_as_it_was(worktree: &Worktree, place: &IgnoredPlace) -> bool {
    place.stamp.is_some() && Ignored { root: &worktree.path, path: &place.path }.stamp() == place.stamp
}

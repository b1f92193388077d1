//! What a person is told before a fork starts, and why one is held back from the start.

use std::collections::BTreeSet;

use rondo_git::some_of;
use rondo_machine::{Entry, Event, LeftOut, StepKind, StepPath, StepStatus};
use rondo_store::StepFilter;

use super::files::IgnoredFiles;
use super::start::Kept;
use super::{NewFork, Origin};
use crate::{Result, engine};

impl Origin<'_> {
    /// Why the fork must ask before it delivers, whatever its relatives do from now on.
    pub(super) fn hold_from_the_start(&self, new: &NewFork, kept: Option<&Kept>) -> Result<Option<String>> {
        if new.crews.len() > 1 {
            return Ok(Some(format!("it is one of {} that were made together", new.crews.len())));
        }
        if engine::was_never_released(self.runtime, self.run)? {
            return Ok(Some(format!("it is made from run {}, which was held back and not approved", self.run.id)));
        }
        let Some(kept) = kept else { return Ok(None) };
        let barred = left_out(kept).find(|file| file.reason.stops_commit());
        let barred = barred.map(|file| format!("`{}` {}", file.path, file.reason));
        let lacking = ignored(kept).find(|it| !it.by_agent);
        let lacking = lacking.map(|it| format!("`{}` wrote {}, which the fork lacks", it.step, some_of(&it.files)));
        Ok(barred
            .or(lacking)
            .map(|why| format!("its change may not be whole: in the run that it was made from, {why}")))
    }

    /// What a person should know about what the fork could not keep.
    pub(super) fn cautions(&self, kept: &Kept) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let lacking = Vec::from_iter(left_out(kept).map(|file| file.path.clone()));
        if !lacking.is_empty() {
            warnings.push(format!("the fork lacks what was left out of the change: {}", some_of(&lacking)));
        }
        if let Some(first) = ignored(kept).find(|it| it.files.iter().any(|file| !lacking.contains(file))) {
            let files = ignored(kept).flat_map(|it| &it.files).filter(|file| !lacking.contains(file));
            let files = Vec::from_iter(BTreeSet::from_iter(files.cloned()));
            warnings.push(format!(
                "the fork lacks these files, which kept steps wrote and git ignores: {}. If a later step needs them, fork from `{}`",
                some_of(&files),
                self.step_around(&first.step)
            ));
        }
        let repeated = self.repeated_beside(kept)?;
        if !repeated.is_empty() {
            warnings.push(format!(
                "finished items or branches beside `{}` will run again, {} in all: {}",
                kept.point.step,
                repeated.len(),
                some_of(&repeated)
            ));
        }
        let has_conversation =
            |entry: &Entry| matches!(&entry.event, Event::Finished { outcome, .. } if outcome.conversation.is_some());
        if kept.cut.entries.iter().any(has_conversation) {
            warnings.push("an agent that goes on from a kept step begins a new conversation, with its request and that step's last answer".into());
        }
        Ok(warnings)
    }

    /// The nearest step at or around `path` that a fork can be made from, as a recovery cannot.
    fn step_around(&self, path: &StepPath) -> StepPath {
        let mut around = std::iter::successors(Some(path.clone()), StepPath::parent);
        around.find(|path| self.past.steps.iter().any(|step| step.path == *path)).unwrap_or_else(|| path.clone())
    }

    /// The completed items and branches beside the fork's first step, or beside a block around it, that are not kept.
    fn repeated_beside(&self, kept: &Kept) -> Result<Vec<String>> {
        let around = Vec::from_iter(std::iter::successors(kept.point.step.parent(), StepPath::parent));
        let blocks = self.past.steps.iter().filter(|step| matches!(step.kind, StepKind::FanOut | StepKind::Parallel));
        let blocks = Vec::from_iter(blocks.map(|step| &step.path).filter(|path| around.contains(path)));
        let records = self.runtime.store.steps(self.run.key, &StepFilter::default())?;
        let completed = records.into_iter().filter(|record| record.status == StepStatus::Completed);
        let completed = BTreeSet::from_iter(completed.map(|record| record.path));
        let repeated = self.past.steps.iter().filter(|step| {
            step.path.parent().is_some_and(|block| blocks.contains(&&block))
                && !kept.point.step.is_within(&step.path)
                && step.ended.is_some_and(|position| !kept.cut.keeps(position))
                && completed.contains(&step.path)
        });
        Ok(repeated.map(|step| step.path.to_string()).collect())
    }
}

/// The files that steps of the origin wrote and that could not be committed. Which step that was is not recorded.
fn left_out(kept: &Kept) -> impl Iterator<Item = &LeftOut> {
    kept.worktrees.iter().filter(|worktree| worktree.was_written).flat_map(|worktree| &worktree.files.left_out)
}

fn ignored(kept: &Kept) -> impl Iterator<Item = &IgnoredFiles> {
    kept.worktrees.iter().chain(&kept.lanes).flat_map(|worktree| &worktree.ignored)
}

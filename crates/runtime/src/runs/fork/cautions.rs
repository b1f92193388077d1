//! What a person is told before a fork starts, and why one is held back from the start.

use std::collections::BTreeSet;

use rondo_git::some_of;
use rondo_machine::{LeftOut, Omission, StepKind, StepPath, StepStatus};
use rondo_spec::text::{in_one_line, shortened};
use rondo_store::StepFilter;

use super::start::Kept;
use super::{NewFork, Origin};
use crate::{Result, engine};

const QUOTED_CHARS: usize = 100;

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
        Ok(barred.map(|LeftOut { path, reason, .. }| {
            format!("its change may not be whole: in the run that it was made from, `{path}` {reason}")
        }))
    }

    /// What a person should know about what the fork could not keep.
    pub(super) fn cautions(&self, kept: &Kept) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let lacking = Vec::from_iter(left_out(kept).map(|file| file.path.clone()));
        if !lacking.is_empty() {
            warnings.push(format!("the fork lacks what was left out of the change: {}", some_of(&lacking)));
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
        if kept.cut.continues_conversation {
            warnings.push("an agent that goes on from a kept step begins a new conversation, with its request and that step's last answer".into());
        }
        Ok(warnings)
    }

    /// A warning for each message that a person sent to an agent whose work the fork does again.
    pub(super) fn messages_not_repeated(&self, new: &NewFork, kept: Option<&Kept>) -> Result<Vec<String>> {
        let is_kept = |path: &StepPath| {
            let ended = self.past.steps.iter().filter(|step| step.path == *path).map(|step| step.ended);
            kept.is_some_and(|kept| ended.flatten().any(|position| kept.cut.keeps(position)))
        };
        let is_in_note = |text: &str| new.note.as_ref().is_some_and(|note| note.contains(text));
        let mut warnings = Vec::new();
        for record in self.runtime.store.steps(self.run.key, &StepFilter::default())? {
            for sent in record.messages.iter().filter(|sent| {
                sent.message.answers.is_none() && !is_in_note(&sent.message.text) && !is_kept(&record.path)
            }) {
                let (step, text) = (&record.path, shortened(&in_one_line(&sent.message.text), QUOTED_CHARS));
                warnings
                    .push(format!("`{step}` was told \"{text}\", which the fork's agent is not; `--note` can tell it"));
            }
        }
        Ok(warnings)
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

/// The files that steps of the origin wrote, that could not be committed and that the fork does not get. Which step that
/// was is not recorded. Of ignored files it gets all that the kept steps wrote.
fn left_out(kept: &Kept) -> impl Iterator<Item = &LeftOut> {
    let all = kept.worktrees.iter().filter(|it| it.was_written).flat_map(|worktree| &worktree.files.left_out);
    all.filter(|file| file.reason != Omission::Ignored)
}

//! What a fork keeps of steps with `isolation: worktree`: the commits that they started from, and their branches.

use std::collections::BTreeMap;

use rondo_exec::WorktreeName;
use rondo_machine::{Cautions, Chore, Ending, FolderChange, PastLaunch, Payload, StepPath, Work, Worktree};
use serde::Deserialize;

use super::Origin;
use super::journal::Renamer;
use crate::Result;

/// The isolated steps of a run, as far as its launches have been read.
#[derive(Default)]
pub(super) struct Isolated {
    /// The step that entered each lane last, whether that is kept or not.
    tenants: BTreeMap<WorktreeName, StepPath>,
    /// The commits that kept launches recorded for steps to start from.
    starts: Vec<String>,
    pub steps: BTreeMap<StepPath, IsolatedStep>,
}

/// An isolated step, as the last of its kept chores left it.
pub(super) struct IsolatedStep {
    pub worktree: Worktree,
    pub start: Recorded,
    /// The commit of its branch.
    pub tip: String,
    /// The position in the journal at which that chore ended.
    pub since: usize,
    /// Whether it still has its lane.
    pub is_inside: bool,
    /// Whether its change was put on its branch, and the run has not gone back to that branch since.
    pub is_at_rest: bool,
}

/// What is read here of a recorded start, or of a change.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Recorded {
    pub commit: String,
    pub cautions: Cautions,
}

impl Isolated {
    pub fn tenant_of(&self, lane: &WorktreeName) -> Option<&StepPath> {
        self.tenants.get(lane)
    }
}

impl Origin<'_> {
    /// Takes in the run's next launch.
    pub(super) fn note_chore(&self, isolated: &mut Isolated, past: &PastLaunch, is_kept: bool) -> Result<()> {
        if !is_kept
            && matches!(&past.launch.work, Work::Chore(chore) if matches!(**chore, Chore::Enter { .. } | Chore::Keep { .. }))
            && let Some(step) = isolated.steps.get_mut(&past.launch.path.parent().unwrap_or_default())
        {
            step.is_at_rest = false;
        }
        let (Work::Chore(chore), Some(outcome)) = (&past.launch.work, self.past.outcome_of(past)) else {
            return Ok(());
        };
        let (Ending::Done(output), Some(since)) = (&outcome.ending, past.ended) else { return Ok(()) };
        let (path, folder) = (past.launch.path.parent().unwrap_or_default(), outcome.folder.as_deref());
        if let Some(FolderChange::Isolated(worktree)) = folder {
            isolated.tenants.insert(WorktreeName::of_path(&worktree.path), path.clone());
        }
        let read = |payload: &Payload| payload.load::<Recorded>(&self.runtime.store.blobs);
        match (&**chore, folder) {
            _ if !is_kept => {}
            (Chore::Start, _) => isolated.starts.push(read(output)?.commit),
            (Chore::Enter { start, kept, .. }, Some(FolderChange::Isolated(worktree))) => {
                let (tip, start) = (read(kept.as_ref().unwrap_or(start))?.commit, read(start)?);
                isolated.steps.insert(
                    path,
                    IsolatedStep { worktree: worktree.clone(), start, tip, since, is_inside: true, is_at_rest: false },
                );
            }
            (Chore::Keep { .. }, _) if let Some(step) = isolated.steps.get_mut(&path) => {
                (step.tip, step.since, step.is_at_rest) = (read(output)?.commit, since, true);
                step.is_inside = matches!(folder, Some(FolderChange::Occupied));
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in what a person has committed on the branches of kept changes, as a merge of them does. On workers, a merge
    /// reads no branch.
    pub(super) fn take_in_mends(&self, isolated: &mut Isolated) -> Result<()> {
        for step in isolated.steps.values_mut().filter(|step| step.is_at_rest && self.run.setup.on_workers.is_none()) {
            if let Some(tip) = self.repo.tip(&step.worktree.branch)? {
                step.tip = tip;
            }
        }
        Ok(())
    }

    /// Whether the repository has a commit of an isolated step, which a worker may have made.
    pub(super) fn has_commit(&self, commit: &str) -> bool {
        self.repo.require_commit(self.run.setup.on_workers.as_ref().map(|_| self.run.id.as_str()), commit).is_ok()
    }

    /// Gives the fork `id` a branch of its own for each kept change, and gives its workers the commits. One that the
    /// repository has lost fails the step that needs it, if any does.
    pub(super) fn copy_changes(&self, id: &str, isolated: &Isolated, renamer: &Renamer) -> Result<()> {
        let is_on_workers = self.run.setup.on_workers.is_some();
        for start in isolated.starts.iter().filter(|start| is_on_workers && self.has_commit(start)) {
            self.repo.share_commit(id, None, start)?;
        }
        for step in isolated.steps.values().filter(|step| self.has_commit(&step.tip)) {
            let branch = renamer.rename(&step.worktree.branch)?;
            // The branch of one that is still in its lane comes with the lane's files.
            if !step.is_inside {
                self.repo.place_branch(&branch, &step.start.commit, &step.tip)?;
            }
            if is_on_workers {
                self.repo.share_commit(id, Some(&branch), &step.tip)?;
            }
        }
        Ok(())
    }
}

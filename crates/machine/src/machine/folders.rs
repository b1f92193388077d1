//! Which worktree a step inherits from the steps before it.

use super::blocks::Progress;
use super::state::Role;
use crate::{FolderChange, Machine, StepPath, Worktree};

impl Machine {
    /// The latest worktree that was made in the nearest sequence around `path` that has one, or that of the nearest
    /// isolated step around it.
    pub(crate) fn inherited_worktree(&self, path: &StepPath) -> Option<&Worktree> {
        self.state.nodes.lineage(path).find_map(|(_, node)| node.worktrees.last().or(node.isolated_worktree()))
    }

    /// Has the steps after `path` work in the worktree that it made, or no longer in the one that it removed.
    pub(crate) fn change_folder(&mut self, path: &StepPath, change: &FolderChange) {
        let around: Vec<_> = self.state.nodes.lineage(path).skip(1).map(|(path, _)| path.clone()).collect();
        match change {
            FolderChange::Entered(worktree) => {
                // Branches and items run beside it, not after it.
                if self.node(path).role == Role::Step
                    && let Some(parent) = around.first().and_then(|parent| self.state.nodes.get_mut(parent))
                    && matches!(parent.progress, Progress::Job(_) | Progress::Passes(_) | Progress::Sequence(_))
                {
                    parent.worktrees.push(worktree.clone());
                    (parent.checks, parent.rejections) = Default::default();
                }
            }
            FolderChange::Isolated(worktree) => self.note_isolated(&around[0], worktree),
            FolderChange::Occupied => self.note_occupied(&around[0]),
            FolderChange::Left(removed) => {
                for path in around {
                    if let Some(node) = self.state.nodes.get_mut(&path) {
                        // By name, since on workers it may have been made on another host.
                        node.worktrees.retain(|worktree| worktree.path.file_name() != removed.file_name());
                    }
                }
            }
        }
    }
}

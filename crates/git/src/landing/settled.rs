//! Makes sure that nothing is half done in a working tree.

use std::fs;
use std::path::PathBuf;

use rondo_machine::{Code, Failure};

use crate::{Repo, RepoLock};

/// The file by which the first release told a rebase of its own from a person's. It holds the branch's name.
const REBASING: &str = "rondo-rebasing";

impl Repo {
    /// The branch that is checked out, after undoing what was cut off. Fails while a person's rebase or merge is unfinished.
    pub fn settled_branch(&self, lock: &RepoLock) -> Result<String, Failure> {
        self.undo_cut_off_move(lock)?;
        self.undo_cut_off_rebase()?;
        self.recover()?;
        let root = self.root.display();
        if self.rebase_state()?.is_some() {
            return Err(Failure::new(Code::Conflict, format!("a rebase is unfinished in {root}"))
                .with_hint("run `git rebase --continue` or `git rebase --abort` there, then resume the run"));
        }
        self.refuse_mid_merge()?;
        self.branch()?.ok_or_else(|| {
            Failure::new(Code::Setup, format!("{root} is not on a branch")).with_hint("run `git switch BRANCH` there")
        })
    }

    /// Whether [`Self::settled_branch`] may have files to put back.
    pub fn has_cut_off_work(&self) -> Result<bool, Failure> {
        Ok(self.common_dir()?.join(super::moving::NOTE).exists() || self.git_path(REBASING)?.exists())
    }

    /// Fails during a merge, cherry-pick or revert, which a commit would conclude, conflict markers and all.
    pub(crate) fn refuse_mid_merge(&self) -> Result<(), Failure> {
        let git_dir = self.git_dir()?;
        for (file, verb) in [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
            if git_dir.join(file).exists() {
                return Err(Failure::new(Code::Conflict, format!("a {verb} is unfinished in {}", self.root.display()))
                    .with_hint(format!("finish it or run `git {verb} --abort` there, then resume the run")));
            }
        }
        Ok(())
    }

    /// Fails while any working tree is rebasing or bisecting `branch`, which git will put back afterwards.
    pub(super) fn refuse_branch_in_use(&self, branch: &str) -> Result<(), Failure> {
        let common = self.common_dir()?;
        let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten().map(|entry| entry.path());
        for git_dir in linked.chain([common.clone()]) {
            for file in ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"] {
                let name = fs::read_to_string(git_dir.join(file)).unwrap_or_default();
                if name.trim_end().trim_start_matches("refs/heads/") == branch {
                    return Err(Failure::new(Code::Conflict, format!("`{branch}` is being rebased or bisected"))
                        .with_hint("finish that, then resume the run"));
                }
            }
        }
        Ok(())
    }

    /// The folder in which git keeps the state of an unfinished rebase.
    fn rebase_state(&self) -> Result<Option<PathBuf>, Failure> {
        let git_dir = self.git_dir()?;
        Ok(["rebase-merge", "rebase-apply"].map(|state| git_dir.join(state)).into_iter().find(|state| state.exists()))
    }

    /// Aborts the rebase in which a run of the first release was cut off.
    fn undo_cut_off_rebase(&self) -> Result<(), Failure> {
        let marker = self.git_path(REBASING)?;
        let Ok(branch) = fs::read_to_string(&marker) else { return Ok(()) };
        self.clear_locks(&branch)?;
        // Git cannot abort a rebase that was cut off while writing its own state, before any file changed.
        if self.rebase_state()?.is_some() && !self.git(["rebase", "--abort"]).output()?.succeeded() {
            self.git(["rebase", "--quit"]).run()?;
        }
        Ok(fs::remove_file(marker)?)
    }
}

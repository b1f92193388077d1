//! A branch that has been pushed, and that people may work on too. Their commits are never copied or replaced: the branch
//! only ever grows, by merges.

use rondo_machine::Failure;

use super::Opened;
use super::conflicts::{TRAILER, mark_all};
use super::moving::Move;
use super::replay::Merge;
use crate::tracking::key_line;
use crate::{Repo, RepoLock};

impl Repo {
    /// Whether `head` has a commit that `base` lacks and that no run has made, or a merge.
    pub fn has_peoples_commits(&self, base: &str, head: &str) -> Result<bool, Failure> {
        let commits = self.originals(&[head, "--not", base])?;
        let is_a_runs = |message: &str| message.lines().any(|line| line.starts_with(&key_line("")));
        Ok(commits.iter().any(|commit| commit.parents.len() > 1 || !is_a_runs(&commit.message)))
    }

    /// Whether `branch` has been seen at `commit` on `remote`.
    pub fn has_been_on_remote(&self, remote: &str, branch: &str, commit: &str) -> Result<bool, Failure> {
        let reflog =
            self.git(["rev-list", "--walk-reflogs", &format!("refs/remotes/{remote}/{branch}"), "--"]).output()?;
        Ok(reflog.text().lines().any(|line| line == commit))
    }

    /// Puts `branch`, which is checked out, at the commit `to`, whose own work starts at `start`.
    pub fn take_up(&self, branch: &str, to: &str, start: &str, lock: &RepoLock) -> Result<(), Failure> {
        let from = self.first_commit_made()?;
        let fork = self.fork(branch)?.map(|_| start);
        self.move_branch(Some(self), &Move { branch, from: &from, to, fork, why: "rondo: take up" }, lock)
    }

    /// Merges the commit `other`, which people know as `name`, into `branch`, which is checked out and meant for the
    /// commit `base`. A conflict is committed with its markers, for [`Self::fold_repairs`] to take out again.
    pub fn merge_in(
        &self,
        branch: &str,
        (name, other): (&str, &str),
        base: &str,
        key: &str,
        lock: &RepoLock,
    ) -> Result<Opened, Failure> {
        let head = self.first_commit_made()?;
        let shared = self.merge_base(&head, other)?.map_or_else(|| self.empty_tree(), Ok)?;
        if shared == other {
            return Ok(Opened::Clean);
        }
        let (mut merged, mut files) = (other.to_owned(), Vec::new());
        if shared != head {
            let merge = Merge::of(self, [other, &shared, &head], [name, "this change"])?;
            files = merge.conflicts()?;
            if !mark_all(&merge, name)? {
                return Ok(Opened::NotText);
            }
            let mut message = format!("Merge {name}\n\n{}", key_line(&format!("{key}#merge")));
            for file in &files {
                message += &format!("\n{TRAILER}{file}");
            }
            merged = self.commit_merge(&merge.tree()?, [&head, other], &message)?;
        }
        self.take_up(branch, &merged, &self.merge_base(&merged, base)?.unwrap_or(shared), lock)?;
        Ok(if files.is_empty() { Opened::Clean } else { Opened::Marked(files) })
    }

    /// Makes a commit of `tree` with two parents. It is signed if the user's are.
    pub(super) fn commit_merge(
        &self,
        tree: &str,
        [first, second]: [&str; 2],
        message: &str,
    ) -> Result<String, Failure> {
        let mut command = self.git(["-c", "i18n.commitEncoding=UTF-8", "commit-tree", "-p", first, "-p", second, tree]);
        if self.signs_commits()? {
            command = command.arg("-S").watched();
        }
        Ok(command.stdin(format!("{}\n", message.trim_end())).run()?.line())
    }
}

//! Puts the branch that is checked out on top of its base.

use rondo_machine::{Code, Failure};

use super::Replayed;
use super::moving::Move;
use crate::{Repo, RepoLock, some_of};

/// A rebase that git cannot do alone. Nothing has been changed.
#[derive(Debug)]
pub struct Conflict {
    pub files: Vec<String>,
    /// The commit after which the branch's own work starts.
    pub start: String,
    /// What to tell a person who is to resolve it.
    pub failure: Failure,
}

impl Repo {
    /// Whether [`Self::rebase`] would have commits to move.
    pub fn needs_rebase(&self, branch: &str, base: &str, onto: &str) -> Result<bool, Failure> {
        Ok(self.dropped_fork(branch, base)?.is_some() || !self.holds("HEAD", onto)?)
    }

    /// Puts the commits of `branch`, which is checked out, on top of `onto`, unless they conflict with it. People know
    /// that commit as `base`.
    pub fn rebase(&self, branch: &str, base: &str, onto: &str, lock: &RepoLock) -> Result<Option<Conflict>, Failure> {
        let head = self.first_commit_made()?;
        // Commits that the base has dropped are left behind, or they would come back along with the branch's own.
        let dropped = self.dropped_fork(branch, base)?;
        let start = match &dropped {
            Some(fork) => fork.clone(),
            None => self.merge_base(&head, onto)?.ok_or_else(|| {
                Failure::new(Code::InvalidInput, format!("`{branch}` and `{base}` have no commit in common"))
            })?,
        };
        if start == onto {
            self.follow(branch, &head, &head, onto, lock)?;
            return Ok(None);
        }
        if let Some(refusal) = self.run_hook("pre-rebase", &[onto], "")?.filter(|output| !output.succeeded()) {
            return Err(refusal.failure(&format!("the pre-rebase hook refused to put `{branch}` on `{base}`")));
        }
        let files = match self.replay(&start, &head, onto)? {
            Replayed::Commit(copy) => return self.follow(branch, &head, &copy, onto, lock).map(|()| None),
            Replayed::Conflict(files) => files,
        };
        let message = format!("`{branch}` conflicts with `{base}` in {}; nothing was merged", some_of(&files));
        let target = if dropped.is_some() { format!("--onto {base} {start}") } else { base.to_owned() };
        let hint =
            format!("run `git rebase {target}` in {}, resolve the conflict, then resume the run", self.root.display());
        Ok(Some(Conflict { files, start, failure: Failure::new(Code::Conflict, message).with_hint(hint) }))
    }

    /// Moves `branch`, which is checked out, from `head` to `copy`: the same work, on top of `onto`.
    pub fn follow(&self, branch: &str, head: &str, copy: &str, onto: &str, lock: &RepoLock) -> Result<(), Failure> {
        let fork = match self.fork(branch)? {
            Some(fork) if fork != onto && (self.holds(onto, &fork)? || !self.holds(copy, &fork)?) => Some(onto),
            _ => None,
        };
        if head == copy {
            return fork.map_or(Ok(()), |fork| self.set_fork(branch, fork));
        }
        self.move_branch(Some(self), &Move { branch, from: head, to: copy, fork, why: "rondo: rebase" }, lock)?;
        self.run_hook("post-rewrite", &["rebase"], &format!("{head} {copy}\n")).map(drop)
    }

    /// The commit that `branch` started from, if `base` once held it and has lost it to a reset, an amend or a rebase.
    /// Its reflog tells.
    fn dropped_fork(&self, branch: &str, base: &str) -> Result<Option<String>, Failure> {
        let Some(fork) = self.fork(branch)? else { return Ok(None) };
        if self.resolve(base)?.is_none() || self.holds(base, &fork)? {
            return Ok(None);
        }
        let point = self.git(["merge-base", "--fork-point", "--end-of-options", base, "HEAD"]).output()?;
        Ok(if point.succeeded() && self.holds(&point.line(), &fork)? { Some(fork) } else { None })
    }

    /// Whether the reflog of `branch` has `commit`.
    pub fn has_been_at(&self, branch: &str, commit: &str) -> Result<bool, Failure> {
        let reflog = self.git(["rev-list", "--walk-reflogs", &format!("refs/heads/{branch}"), "--"]).run()?;
        Ok(reflog.text().lines().any(|line| line == commit))
    }
}

//! A further push to the branch of an open pull request, which people may have pushed to as well.

use rondo_git::Opened;
use rondo_machine::{Code, Failure};

use super::{Delivery, Rebased, as_git};
use crate::landing::{Delivered, report};
use crate::worktrees;

/// The branch of a pull request, at the remote.
pub(crate) struct Published<'a> {
    pub branch: &'a str,
    /// The commit that it was on when the step's work began from it.
    pub known: &'a str,
    /// Whether it must take in its base as that is now.
    pub update_base: bool,
}

impl Delivery<'_> {
    /// Checks the step's branch and pushes it to `published`. That is rebased only while all its commits are Rondo's own.
    pub fn update(&self, published: &Published) -> Result<Delivered, Failure> {
        let (context, repo, key) = (self.context, self.repo(), self.context.request.step_key());
        let (remote, name) = (repo.require_remote()?, published.branch);
        let changed = |how: &str| {
            Failure::new(
                Code::Rejected,
                format!("`{name}` was {how} at `{remote}` during this round, so nothing was pushed"),
            )
            .with_hint("`rondo ship TASK --continue` takes the pull request up as it is now")
        };
        let there = repo.fetch(&remote, name)?.ok_or_else(|| changed("deleted"))?;
        let known = repo.resolve(published.known)?.ok_or_else(|| changed("rewritten"))?;
        let tip = self.target.tip()?;
        let (Rebased { onto, head, since }, is_shared) = as_git(context, || {
            let branch = self.committed_branch(None)?;
            // This step may have pushed it before it was cut off. To go back to an earlier commit is a person's doing.
            let is_own = there == known
                || repo.carries(&there, &key)?
                || (repo.has_been_at(&branch, &there)? && !repo.holds(&known, &there)?);
            if !is_own && !repo.holds(&there, &known)? {
                return Err(changed("rewritten"));
            }
            let is_shared = !is_own || repo.has_peoples_commits(&tip, &there)?;
            if published.update_base && !is_shared {
                return Ok((self.rebase(&branch, &tip)?, false));
            }
            let since = self.start(&tip)?;
            self.refuse_markers_in("HEAD", &since)?;
            repo.fold_repairs(&branch, &since, &key, &repo.lock()?)?;
            if is_shared {
                self.merge_in(&branch, (&format!("{remote}/{name}"), &there), &tip)?;
            }
            if published.update_base {
                self.merge_in(&branch, (&self.target.reference(), &tip), &tip)?;
            }
            Ok((Rebased { onto: self.start(&tip)?, head: repo.first_commit_made()?, since }, is_shared))
        })?;
        repo.refuse_recorded_start(&head, None)?;
        let delivered = self.check(&head, &onto, &since)?;
        self.refuse_edits_since(&head)?;
        if there != head {
            self.repeat_own_checks(&Rebased { onto, head: head.clone(), since })?;
            self.require_wanted()?;
            let lease = if is_shared { None } else { Some(there.as_str()) };
            as_git(context, || repo.push_at(&remote, name, &head, lease))?;
        }
        Ok(delivered)
    }

    /// Merges the commit `other` into the branch. A conflict is put into the files, and sent back for repair.
    fn merge_in(&self, branch: &str, (name, other): (&str, &str), tip: &str) -> Result<(), Failure> {
        let (context, repo) = (self.context, self.repo());
        let shared = repo.merge_base("HEAD", other)?.unwrap_or_else(|| other.into());
        let opened = repo.merge_in(branch, (name, other), tip, &context.request.step_key(), &repo.lock()?)?;
        worktrees::follow_links(context)?;
        match opened {
            Opened::Clean => Ok(()),
            Opened::Marked(files) => {
                let others = report::other_changes(context, repo, &shared, other, &files)?;
                Err(self.conflict_for_repair(name, &files, &others))
            }
            Opened::NotText => {
                let message =
                    format!("`{branch}` conflicts with `{name}` in a file that is not text; nothing was pushed");
                let hint =
                    format!("run `git merge {name}` in {}, resolve it, then resume the run", repo.root().display());
                Err(Failure::new(Code::Conflict, message).with_hint(hint))
            }
        }
    }
}

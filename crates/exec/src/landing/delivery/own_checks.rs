//! Holds what is delivered to the checks that the job itself gave its change, such as an `until`.
//!
//! They run in the step's worktree, so that must hold the very commit that goes out. Such a change therefore shares no
//! stack, and is rebased and checked while it leads the queue, so that no other can overtake it.

use rondo_machine::{Code, Failure};

use super::{Delivery, Rebased, as_git};
use crate::landing::queue::Place;
use crate::landing::report;
use crate::step_checks::{self, Failed};
use crate::worktrees;

/// The branch as the job's steps left it, before the delivery moved it.
pub(super) struct Unmoved {
    branch: String,
    head: String,
    fork: Option<String>,
}

impl Delivery<'_> {
    pub(super) fn lands_alone(&self) -> bool {
        step_checks::own(self.context).next().is_some()
    }

    /// Leads a round of only this step's change, on the base as it is now. If that moves meanwhile, there is no verdict.
    pub(super) fn lead_alone(&self, place: &Place, branch: &str, rebased: &mut Rebased) -> Result<(), Failure> {
        let tip = self.target.tip()?;
        if tip != rebased.onto {
            self.refuse_edits_since(&rebased.head)?;
            let again = as_git(self.context, || self.rebase(branch, &tip))?;
            (rebased.onto, rebased.head) = (again.onto, again.head);
        }
        self.repeat_own_checks(rebased)?;
        let change = self.change(tip.clone(), rebased.head.clone());
        self.run_round(vec![(place.ticket.clone(), change)], &tip)
    }

    /// Fails unless the branch has passed the job's checks, or does so now.
    pub(super) fn repeat_own_checks(&self, Rebased { onto, head, since }: &Rebased) -> Result<(), Failure> {
        let (context, repo) = (self.context, self.repo());
        if !self.are_own_checks_due(head)? {
            return Ok(());
        }
        self.refuse_edits_since(head)?;
        let Some(failed) = step_checks::run_due(context, &repo.tree_of(head)?, self.settings.check_timeout)? else {
            return Ok(());
        };
        if !context.request.launch.follows_repair
            && let Some(report) = self.try_unmoved(&failed, head)?
        {
            return Err(Failed { report, ..failed }.on_own_files(context)?);
        }
        let report = report::other_changes(context, repo, since, onto, &[])? + &failed.report;
        Err(self.for_repair(Failed { report, ..failed }.after_rebase(context)?))
    }

    /// Notes where `branch` is before this delivery moves it.
    pub(super) fn note_unmoved(&self, branch: &str) -> Result<(), Failure> {
        if self.lands_alone() && self.unmoved.get().is_none() {
            let (head, fork) = (self.repo().first_commit_made()?, self.repo().fork(branch)?);
            self.unmoved.get_or_init(|| Unmoved { branch: branch.into(), head, fork });
        }
        Ok(())
    }

    /// Runs a check that has failed at `head` on the branch as it was before, and gives the report if it fails there too.
    /// The branch then stays there. That those files once passed proves nothing: a check may ask for uncommitted work.
    fn try_unmoved(&self, failed: &Failed<'_>, head: &str) -> Result<Option<String>, Failure> {
        let (context, repo) = (self.context, self.repo());
        let Some(Unmoved { branch, head: before, fork }) = self.unmoved.get().filter(|it| it.head != head) else {
            return Ok(Some(failed.report.clone()));
        };
        let move_branch = |from: &str, to: &str, fork: Option<&str>| {
            self.refuse_edits_since(from)?;
            as_git(context, || {
                repo.follow(branch, from, to, fork.unwrap_or(to), &repo.lock()?)?;
                worktrees::follow_links(context)
            })
        };
        let new_fork = repo.fork(branch)?;
        move_branch(head, before, fork.as_deref())?;
        let report = step_checks::repeat(context, failed.check, &repo.tree_of(before)?, self.settings.check_timeout)?;
        if report.is_none() {
            move_branch(before, head, new_fork.as_deref())?;
        }
        Ok(report)
    }

    /// The same for the `squash` of a pull request's branch onto its base, which the worktree holds only if the branch is
    /// up to date.
    pub(super) fn repeat_own_checks_on(&self, squash: &str, branch: &Rebased) -> Result<(), Failure> {
        if self.repo().tree_of(squash)? == self.repo().tree_of(&branch.head)? {
            return self.repeat_own_checks(branch);
        }
        let message = format!("`{}` has moved since the pull request passed the job's checks", self.target.reference());
        Err(Failure::new(Code::Conflict, message).with_hint("rebase its branch and push that, then resume the run"))
    }

    pub(super) fn are_own_checks_due(&self, commit: &str) -> Result<bool, Failure> {
        Ok(self.lands_alone() && step_checks::are_due(self.context, &self.repo().tree_of(commit)?))
    }
}

//! `pr_wait`: waits until a pull request needs work, or is green, or has been merged.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rondo_git::forge::{CheckState, Feedback, ForgeResult, MergeQueue, Mergeable, PullState};
use rondo_git::some_of;
use rondo_machine::{Code, Ending, Evidence, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::merge;
use super::news::Follower;
use super::receipt::{self, Occasion};
use super::triage::{self, BaseNow, Blame, FailedCheck};
use super::verdict::{self, Verdict, named, names_of};
use super::watch::{Look, Next, Pause, watch};
use crate::actions::git::delivery::{self, Way};
use crate::landing::{Delivery, as_git};
use crate::{Context, actions, worktrees};

/// For how long a commit may go without the checks that it needs, before the step stops and says so.
const PATIENCE_FOR_CHECKS: Duration = Duration::from_secs(1800);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    until: Until,
    round: u32,
    has_work: bool,
    tried: Vec<String>,
    tried_summary: String,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Until {
    #[default]
    Green,
    Merged,
}

/// What the run has to do before the pull request can get any further.
#[derive(Default)]
struct Work {
    failed_checks: Vec<FailedCheck>,
    feedback: Vec<Feedback>,
    /// Whether the branch must take in its base as that is now.
    update_base: bool,
}

impl Work {
    /// A name for each thing that an agent is to deal with at the commit `head`.
    fn keys(&self, head: &str) -> Vec<String> {
        let checks = self.failed_checks.iter().map(|check| format!("{head} check {}", check.name));
        checks.chain(self.feedback.iter().map(|feedback| format!("{head} {}", feedback.id))).collect()
    }
}

struct Following<'a, 'b> {
    look: &'a mut Look<'b>,
    delivery: &'a Delivery<'a>,
    until: Until,
    /// Whether the run has work of its own for an agent, so that there is nothing to wait for.
    has_work: bool,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { until, round, has_work, .. } = actions::input(context)?;
    let delivery = delivery::begin(context, Way { is_remote: true, takes_repairs: true })?;
    watch(context, |look| {
        look.follower = Some(Follower { rounds: round, ..Follower::default() });
        Following { look, delivery: &delivery, until, has_work }.decide()
    })
}

/// What a pull request whose checks have all passed waits for until `end`.
fn about_settling(end: SystemTime) -> String {
    let end = Timestamp::try_from(end).map(|end| end.to_zoned_datetime(TimeZone::system()));
    let until = end.map(|end| format!(" until {}", end.strftime("%H:%M:%S %Z"))).unwrap_or_default();
    format!("checks that may yet begin{until}, as `settle_seconds` asks")
}

impl Following<'_, '_> {
    fn decide(&mut self) -> ForgeResult<Next> {
        let pull = self.look.glance.pull.clone();
        if pull.state != PullState::Open {
            merge::require_merged(self.look)?;
            return Ok(self.ended("merged", Work::default()));
        }
        if pull.base != self.delivery.base() {
            let message =
                format!("pull request {} is now for `{}`, not `{}`", pull.number, pull.base, self.delivery.base());
            let hint = "`rondo ship TASK --continue` takes it up as it is; or change its base back and resume the run";
            return Err(Failure::new(Code::Rejected, message).with_hint(hint).into());
        }
        let queue = if self.until == Until::Merged { Some(self.look.forge.merge_queue(pull.number)?) } else { None };
        if let Some(pause) = queue.as_ref().map(|queue| merge::in_queue(self.look, queue)).transpose()?.flatten() {
            return pause.into();
        }
        if !self.take_up_branch()? {
            return merge::unseen_push().into();
        }

        if !self.look.memo.has_receipt {
            receipt::follow(self.look, Occasion::Push)?;
            self.look.memo.has_receipt = true;
        }

        let unanswered = self.look.forge.unanswered(&self.look.glance)?;
        self.look.follower.get_or_insert_default().ignored = unanswered.ignored;
        let update_base = pull.mergeable == Mergeable::Conflict;
        let mut work = Work { feedback: unanswered.feedback, update_base, ..Work::default() };
        // Checks that are under way or have failed hold back no comment.
        let pause = self.judge_checks(&mut work)?;
        if self.has_work || work.update_base || !work.feedback.is_empty() {
            self.refuse_repetition(&work)?;
            return Ok(self.ended("work", work));
        }
        if let Some(pause) = pause {
            return pause.into();
        }
        if pull.mergeable == Mergeable::Unknown {
            return merge::unknown_mergeability().into();
        }
        match queue {
            None => {
                self.record_grounds(self.look.forge.reviewers(&self.look.glance)?.approving)?;
                receipt::follow(self.look, Occasion::End)?;
                Ok(self.ended("green", work))
            }
            Some(queue) => self.merge(&queue),
        }
    }

    /// Fails if an agent has had all of `work` at this very commit, since another round would only be paid for the same.
    fn refuse_repetition(&self, work: &Work) -> Result<(), Failure> {
        let Input { tried, tried_summary, .. } = actions::input(self.look.context)?;
        let pull = &self.look.glance.pull;
        let keys = work.keys(&pull.head_sha);
        if self.has_work || keys.is_empty() || !keys.iter().all(|key| tried.contains(key)) {
            return Ok(());
        }
        let names = Vec::from_iter(work.failed_checks.iter().map(|check| check.name.clone()));
        let what = if names.is_empty() { "comments that it left unanswered".into() } else { some_of(&names) };
        let message = format!("the agent changed nothing in pull request {} for {what}: {tried_summary}", pull.number);
        Err(Failure::new(Code::Rejected, message).with_hint(
            "deal with the cause and resume the run, or have an agent try again with `rondo ship TASK --continue`",
        ))
    }

    /// Records the checks that the commit has passed at the forge, and who has approved it there.
    fn record_grounds(&self, approved_by: Vec<String>) -> Result<(), Failure> {
        let Look { context, repo, glance, .. } = &*self.look;
        let passed = glance.checks.iter().filter(|check| check.state == CheckState::Passed);
        let passed = passed.map(|check| check.name.clone()).collect();
        context.record(Evidence::Forge { tree: repo.tree_of(&glance.pull.head_sha)?, passed, approved_by });
        Ok(())
    }

    /// Puts the step's branch where the pull request is, so that people's commits on it are built on. Gives false while
    /// the forge still shows another commit than the branch at the remote is on.
    fn take_up_branch(&self) -> Result<bool, Failure> {
        let Look { context, repo, glance, .. } = &*self.look;
        let (pull, remote) = (&glance.pull, repo.require_remote()?);
        repo.check_branch_name(&pull.head)?;
        if repo.fetch(&remote, &pull.head)?.as_ref() != Some(&pull.head_sha) {
            return Ok(false);
        }
        as_git(context, || {
            let (branch, here) = (self.delivery.committed_branch(None)?, repo.first_commit_made()?);
            if here == pull.head_sha {
                return Ok(true);
            }
            let base = self.delivery.base_tip()?;
            // A person may have rewritten or dropped commits that were pushed, and that is theirs to decide.
            let loses_nothing = repo.holds(&pull.head_sha, &here)?
                || repo.holds(&base, &here)?
                || repo.has_been_on_remote(&remote, &pull.head, &here)?;
            if !loses_nothing {
                let message = format!("`{branch}` has commits that pull request {} has never had", pull.number);
                return Err(Failure::new(Code::Conflict, message).with_hint(
                    "push them and resume the run, or take the pull request up as it is with `rondo ship TASK --continue`",
                ));
            }
            let start = repo.merge_base(&pull.head_sha, &base)?.unwrap_or(base);
            repo.take_up(&branch, &pull.head_sha, &start, &repo.lock()?)?;
            worktrees::follow_links(context)?;
            Ok(true)
        })
    }

    /// Adds to `work` what the checks ask for, and gives what to wait for unless they are green.
    fn judge_checks(&mut self, work: &mut Work) -> ForgeResult<Option<Pause>> {
        let settings = &self.look.context.request.workflow.pull_requests;
        let (checks, age) = (self.look.glance.checks.clone(), self.look.memo.age());
        let settling = Duration::from_secs(settings.settle_seconds().into());
        Ok(match verdict::of(&checks, settings.checks.as_deref()) {
            Verdict::Running(checks) => Some(Pause::for_machine(names_of(&checks))),
            Verdict::Held(checks) => Some(Pause::for_person(format!("somebody to let {} run", names_of(&checks)))),
            Verdict::Lacking(names) => {
                let what = if names.is_empty() { "any check".into() } else { named(&names) };
                match PATIENCE_FOR_CHECKS.max(settling).checked_sub(age) {
                    Some(left) => Some(Pause::for_machine(format!("{what} to report")).at_most(left)),
                    // Work that is due may bring the checks with its push.
                    None if work.update_base || !work.feedback.is_empty() => None,
                    None => return Err(self.without_checks(&what).into()),
                }
            }
            Verdict::Green if age < settling => {
                let since = self.look.memo.since.unwrap_or_else(SystemTime::now);
                Some(Pause::for_machine(about_settling(since + settling)).at_most(settling - age))
            }
            Verdict::Green => None,
            Verdict::Stopped(stopped) => {
                let tip = self.delivery.base_tip()?;
                let start = self.look.repo.merge_base("HEAD", &tip)?.unwrap_or_else(|| tip.clone());
                match triage::blame(
                    self.look,
                    &stopped,
                    &BaseNow { tip, start, is_to_mend: self.delivery.mends_base() },
                )? {
                    Blame::Wait(pause) => return Ok(Some(pause)),
                    Blame::Change(failed) => work.failed_checks = failed,
                    Blame::EarlierBase => {}
                }
                // CI runs on the branch together with its base, so the local check must too.
                work.update_base = true;
                None
            }
        })
    }

    fn without_checks(&self, what: &str) -> Failure {
        let pull = &self.look.glance.pull;
        Failure::new(Code::Setup, format!("pull request {} is not green: it has no pass of {what}", pull.number)).with_hint(
            "see why CI has not run; if the repository has none, set `checks = []` under [workflow.pull_requests]. Then resume the run",
        )
    }

    /// Merges a pull request that is green, once its commit is approved and passes the local check on the base.
    fn merge(&mut self, queue: &MergeQueue) -> ForgeResult<Next> {
        let pull = &self.look.glance.pull;
        let reviewers = self.look.forge.reviewers(&self.look.glance)?;
        let lacking = (self.approvals() as usize).saturating_sub(reviewers.approving.len());
        let update = Work { update_base: true, ..Work::default() };
        if pull.is_draft {
            return merge::draft().into();
        }
        if !reviewers.objecting.is_empty() {
            return Pause::for_person(format!("{}, who asked for changes", reviewers.objecting.join(" and "))).into();
        }
        if lacking > 0 {
            let what = if lacking == 1 { "an approval".into() } else { format!("{lacking} approvals") };
            return Pause::for_person(format!("{what} of commit {:.10}", pull.head_sha)).into();
        }
        match pull.mergeable {
            _ if queue.is_required => {}
            Mergeable::Behind => return Ok(self.ended("work", update)),
            Mergeable::Yes => {}
            _ => return merge::protection(self.look).into(),
        }
        let check = match self.delivery.check_squash() {
            // The push that takes in the base finds the same, and has it repaired.
            Err(failure) if matches!(failure.code, Code::Conflict | Code::SentBack) => {
                return Ok(self.ended("work", update));
            }
            check => check?,
        };
        if let Some(check) = &check {
            self.look.context.record(check.evidence());
        }
        self.record_grounds(reviewers.approving)?;
        if let Some(pause) = merge::merge(self.look, queue, self.delivery, check.as_ref())? {
            return pause.into();
        }
        // The merge stands whether or not the body can be edited.
        let _ = receipt::follow(self.look, Occasion::End);
        merge::require_merged(self.look)?;
        Ok(self.ended("merged", Work::default()))
    }

    fn approvals(&self) -> u32 {
        self.look.context.request.workflow.pull_requests.approvals()
    }

    /// The step's output.
    fn ended(&mut self, outcome: &str, work: Work) -> Next {
        let work_keys = work.keys(&self.look.glance.pull.head_sha);
        let Work { failed_checks, feedback, update_base } = work;
        let is_done = outcome != "work";
        self.look.follower.get_or_insert_default().is_done = is_done;
        let pull = &self.look.glance.pull;
        Next::Done(json!({
            "outcome": outcome,
            "done": is_done,
            "merged": pull.state == PullState::Merged,
            "pr_number": pull.number.to_string(),
            "pr_url": pull.url,
            "head_sha": pull.head_sha,
            "merge_sha": pull.merge_commit.as_ref().filter(|_| pull.state == PullState::Merged),
            "needs_agent": (self.has_work && !is_done) || !failed_checks.is_empty() || !feedback.is_empty(),
            "needs_review": self.until == Until::Merged && self.approvals() == 0,
            "update_base": update_base,
            "failed_checks": failed_checks,
            "feedback": feedback,
            "work_keys": work_keys,
        }))
    }
}

//! One step's way to its base: rebase the branch, wait in the queue, and act on the verdict.

mod own_checks;
mod published;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rondo_git::{Author, Opened, Owner, Replayed, Repo, Seen, Writer, some_of};
use rondo_machine::{CheckPlace, Code, Failure};
use serde_json::json;

use self::own_checks::Unmoved;
pub(crate) use self::published::Published;
use super::clean::{Checked, CleanFolder};
use super::evidence::{Delivered, Judgement, PassedCheck, judge};
use super::queue::{Change, Landed, Place, Purpose, Queue, RequireWanted, Ticket, Verdict};
use super::round::Round;
use super::target::Target;
use super::{files, red_base, report};
use crate::{Context, hosts, worktrees};

/// How long a round waits for steps that have taken a ticket and are still committing, so that they share its check.
const GATHERING: Duration = Duration::from_secs(20);
/// How many pauses may pass between two looks at the queue.
const MOST_PAUSES: usize = 10;

/// What a step asks of its delivery.
pub(crate) struct Settings {
    /// How long the check may take.
    pub check_timeout: Duration,
    /// Whether it is the change's task to mend a base that fails the check.
    pub mends_base: bool,
    /// Whether the step commits what is then repaired, so that a conflict can be put into the files.
    pub takes_repairs: bool,
    pub purpose: Purpose,
    /// It is asked last before a change goes out.
    pub require_wanted: RequireWanted,
}

pub(crate) struct Delivery<'a> {
    context: &'a Context,
    target: Target,
    settings: Settings,
    /// Unset if the workspace has no check.
    folder: Option<CleanFolder<'a>>,
    queue: Queue,
    place: Option<Place>,
    /// Set only if the job has checks of its own.
    unmoved: OnceLock<Unmoved>,
}

/// The branch, on top of the base.
struct Rebased {
    onto: String,
    head: String,
    /// Where it left the base before.
    since: String,
}

/// Where a branch stands with its base.
enum Standing {
    Waiting(Rebased),
    /// The change that ends in this commit has landed.
    Landed(String, Landed),
}

/// Does `work` on the step's files as git. A delivery says so only while it moves them, so that what a person edits during
/// its wait is known for theirs.
pub(crate) fn as_git<T>(context: &Context, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    as_git_after_look(context, |_| work())
}

/// The same, and gives `work` the look that it begins with, unless settling the branch may change the files.
pub(crate) fn as_git_after_look<T>(
    context: &Context,
    work: impl FnOnce(Option<&Seen>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let tracker = context.tracker()?;
    let is_settled = !tracker.repo().has_cut_off_work()?;
    let writing = tracker.begin(Writer { author: Author::Git, is_agent: false })?;
    let result = work(writing.seen().filter(|_| is_settled));
    let ended = writing.end();
    result.and_then(|value| ended.map(|_| value))
}

impl<'a> Delivery<'a> {
    pub fn new(context: &'a Context, target: Target, settings: Settings) -> Result<Self, Failure> {
        let (folder, queue) = (CleanFolder::of(context, settings.check_timeout)?, Queue::of(&target)?);
        Ok(Self { context, target, settings, folder, queue, place: None, unmoved: OnceLock::new() })
    }

    /// Takes a place in the queue ahead of [`Self::merge`], which has a round that is about to begin wait for this step.
    pub fn join_queue(&mut self) -> Result<(), Failure> {
        self.place = Some(self.queue.join()?);
        Ok(())
    }

    /// The name of the base.
    pub fn base(&self) -> &str {
        &self.target.name
    }

    /// The commit that the base is on now.
    pub fn base_tip(&self) -> Result<String, Failure> {
        self.target.tip()
    }

    /// Whether it is the change's task to mend a base that fails.
    pub fn mends_base(&self) -> bool {
        self.settings.mends_base
    }

    /// The step's branch, which must hold the whole change.
    pub fn committed_branch(&self, seen: Option<&Seen>) -> Result<String, Failure> {
        let branch = self.branch()?;
        self.context.tracker()?.require_committed(seen)?;
        self.note_unmoved(&branch)?;
        Ok(branch)
    }

    /// The step's branch, once nothing is half done there.
    pub fn branch(&self) -> Result<String, Failure> {
        let (repo, base) = (self.repo(), &self.target.name);
        let branch = repo.settled_branch(&repo.lock()?)?;
        if branch == *base {
            let message = format!("the step works on `{base}` itself, so there is nothing to merge");
            return Err(Failure::new(Code::InvalidInput, message)
                .with_hint("set `isolation: worktree` on the job, or give the step a `workspace_path`"));
        }
        Ok(branch)
    }

    /// Fails if the change has conflict markers, committed or not.
    pub fn refuse_markers(&self, seen: Option<&Seen>) -> Result<(), Failure> {
        let tree = self.context.tracker()?.checkpoint_unless_seen(seen)?.tree;
        self.refuse_markers_in(&tree, &self.start(&self.target.tip()?)?)
    }

    /// Has the branch land on the base, through the queue.
    pub fn merge(&mut self) -> Result<(String, Delivered), Failure> {
        let place = self.place.take().map_or_else(|| self.queue.join(), Ok)?;
        let (context, repo) = (self.context, self.repo());
        let (branch, mut standing) = as_git_after_look(context, |seen| {
            let branch = self.committed_branch(seen)?;
            let (head, tip) = (repo.first_commit_made()?, self.target.tip()?);
            let standing = match self.queue.landing_of(&self.target, &head, &tip)? {
                Some(landed) => Standing::Landed(head, landed),
                None if repo.holds(&tip, &head)? => {
                    let delivered = Delivered::new(repo, &head, &head, None)?;
                    Standing::Landed(head.clone(), Landed { onto: repo.fork(&branch)?.unwrap_or(head), delivered })
                }
                None => Standing::Waiting(self.rebase(&branch, &tip)?),
            };
            Ok((branch, standing))
        })?;
        let (head, landed) = loop {
            let mut rebased = match standing {
                Standing::Waiting(rebased) => rebased,
                Standing::Landed(head, landed) => break (head, landed),
            };
            place.offer(&self.change(rebased.onto.clone(), rebased.head.clone()))?;
            let verdict = self.wait(&place, &branch, &mut rebased);
            let Rebased { head, since, .. } = rebased;
            let failed = match verdict {
                Ok(Verdict::Landed(landed)) => break (head, landed),
                Ok(Verdict::Conflict) => None,
                Ok(Verdict::Failed(checked)) => Some(checked),
                Ok(Verdict::BaseIsRed(base)) => return Err(self.stop_at_red_base(&base)),
                Ok(Verdict::Refused(failure)) => return Err(failure),
                Err(failure) => break (head, self.leave(place)?.ok_or(failure)?),
            };
            self.refuse_edits_since(&head)?;
            // Also after a failure, which whoever mends it must be able to see in the worktree.
            let again = as_git(context, || self.rebase(&branch, &self.target.tip()?))?;
            if let Some(checked) = failed {
                return Err(self.send_back(&checked, &since, &again.onto));
            }
            standing = Standing::Waiting(Rebased { since, ..again });
        };
        self.follow(&branch, &head, &landed);
        self.tell_if_flaky(&landed.delivered);
        Ok((branch, landed.delivered))
    }

    /// Rebases the branch, checks it and pushes it, for a pull request.
    pub fn push(&self) -> Result<Delivered, Failure> {
        let (context, repo) = (self.context, self.repo());
        let (branch, Rebased { onto, head, since }) = as_git_after_look(context, |seen| {
            let branch = self.committed_branch(seen)?;
            let rebased = self.rebase(&branch, &self.target.tip()?)?;
            Ok((branch, rebased))
        })?;
        repo.refuse_recorded_start(&head, None)?;
        let delivered = self.check(&head, &onto, &since)?;
        self.refuse_edits_since(&head)?;
        self.repeat_own_checks(&Rebased { onto, head: head.clone(), since })?;
        self.require_wanted()?;
        let remote = repo.require_remote()?;
        let there = repo.fetch(&remote, &branch)?;
        if there.as_ref() != Some(&head) {
            // It replaces only what this branch was itself, here or on a host that has since been lost.
            let key = context.request.step_key();
            let is_own = |tip: &str| Ok::<_, Failure>(repo.has_been_at(&branch, tip)? || repo.carries(tip, &key)?);
            let lease = match &there {
                Some(tip) if is_own(tip)? => Some(tip.as_str()),
                _ => None,
            };
            as_git(context, || repo.push_at(&remote, &branch, &head, lease))?;
        }
        Ok(delivered)
    }

    /// Checks what a squash of the branch onto the base would come to, and leaves the branch as it is.
    pub fn check_squash(&self) -> Result<Option<PassedCheck>, Failure> {
        let repo = self.repo();
        let (head, tip) = (repo.first_commit_made()?, self.target.tip()?);
        let start = self.start(&tip)?;
        self.refuse_markers_in(&head, &start)?;
        match repo.replay(&start, &head, &tip)? {
            Replayed::Commit(commit) if self.are_own_checks_due(&commit)? => {
                self.repeat_own_checks_on(&commit, &Rebased { onto: tip, head, since: start })?;
                // The base may have moved while they ran.
                self.check_squash()
            }
            Replayed::Commit(commit) => Ok(self.check(&commit, &tip, &start)?.check),
            Replayed::Conflict(files) => {
                let (base, files) = (self.target.reference(), some_of(&files));
                Err(Failure::new(Code::Conflict, format!("the pull request conflicts with `{base}` in {files}"))
                    .with_hint("rebase its branch and push that, then resume the run"))
            }
        }
    }

    /// For uncommitted work that has failed the check in its folder: see [`red_base::look_past`].
    pub fn look_past_red_base(&self) -> Result<Option<Checked>, Failure> {
        match &self.folder {
            Some(folder) if !self.settings.mends_base => red_base::look_past(self.context, &self.target, folder),
            _ => Ok(None),
        }
    }

    fn require_wanted(&self) -> Result<(), Failure> {
        (self.settings.require_wanted)(self.context, &self.settings.purpose)
    }

    fn repo(&self) -> &Repo {
        &self.target.repo
    }

    /// Where the branch leaves the base, which is at `tip`.
    fn start(&self, tip: &str) -> Result<String, Failure> {
        Ok(self.repo().merge_base("HEAD", tip)?.unwrap_or_else(|| tip.into()))
    }

    fn refuse_markers_in(&self, tree: &str, start: &str) -> Result<(), Failure> {
        match &self.repo().marked_files(start, tree)?[..] {
            [] => Ok(()),
            files => Err(self.for_repair(report::markers(self.repo(), files))),
        }
    }

    /// Puts the branch, with all committed, on the base at `tip`.
    fn rebase(&self, branch: &str, tip: &str) -> Result<Rebased, Failure> {
        let (context, repo, base) = (self.context, self.repo(), self.target.reference());
        let since = self.start(tip)?;
        self.refuse_markers_in("HEAD", &since)?;
        // The commits on a branch of the user's own are not Rondo's to fold.
        let is_rondos = context.tracker()?.owner() == Owner::Rondo;
        let lock = repo.lock()?;
        if is_rondos {
            let before = repo.first_commit_made()?;
            repo.fold_repairs(branch, &since, &context.request.step_key(), &lock)?;
            if before != since && repo.first_commit_made()? == since {
                return Err(report::emptied());
            }
        }
        let refusal = match repo.rebase(branch, &base, tip, &lock)? {
            None => None,
            Some(conflict) => {
                let mut touched = conflict.files.clone();
                touched.extend(repo.changed_files(&conflict.start, "HEAD")?);
                let others = report::other_changes(context, repo, &conflict.start, tip, &touched)?;
                let opened = if self.settings.takes_repairs && is_rondos {
                    repo.open_conflict(branch, &base, tip, &conflict, &lock)?
                } else {
                    Opened::NotText
                };
                match opened {
                    Opened::Clean => None,
                    Opened::Marked(files) => Some(self.conflict_for_repair(&base, &files, &others)),
                    Opened::NotText => Some(conflict.failure.with_stderr(others)),
                }
            }
        };
        drop(lock);
        worktrees::follow_links(context)?;
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let head = repo.first_commit_made()?;
        repo.refuse_recorded_start(&head, Some(tip))?;
        Ok(Rebased { onto: tip.into(), head, since })
    }

    /// The failure of a change whose conflict with `other` is now in `files`. `others` tells of the other side.
    fn conflict_for_repair(&self, other: &str, files: &[String], others: &str) -> Failure {
        // A repair leaves the change on top of the base, so a later conflict is no fault of that repair.
        let code = if self.context.request.launch.attempt > 1 { Code::Overtaken } else { Code::SentBack };
        Failure { code, ..report::conflict(self.repo(), other, files, others) }
    }

    fn change(&self, start: String, head: String) -> Change {
        let (request, Settings { check_timeout, mends_base, purpose, .. }) = (&self.context.request, &self.settings);
        let (workflow, workspace) = (&request.workflow, request.workspace.to_string_lossy());
        let alone = self.lands_alone().then(|| request.step_key());
        let settings =
            json!([workflow.check, workflow.setup, workflow.copy, workspace, check_timeout.as_secs(), alone]);
        Change {
            start,
            head,
            settings: files::digest(settings.to_string()),
            mends_base: *mends_base,
            purpose: purpose.clone(),
        }
    }

    /// Waits for the verdict, and leads a round whenever this step's change is the oldest.
    fn wait(&self, place: &Place, branch: &str, rebased: &mut Rebased) -> Result<Verdict, Failure> {
        let mut told = None;
        loop {
            let waiting = self.queue.waiting()?;
            if let Some(verdict) = place.ticket.verdict() {
                return Ok(verdict);
            }
            let ahead = waiting.iter().position(|ticket| *ticket == place.ticket);
            if waiting.iter().find(|ticket| ticket.is_ready()) == Some(&place.ticket)
                && let Some(_lead) = self.queue.try_to_lead()?
            {
                if self.lands_alone() {
                    self.lead_alone(place, branch, rebased)?;
                } else {
                    self.lead(&place.ticket)?;
                }
                told = None;
            } else if let Some(ahead) = ahead
                && told.replace((ahead, waiting.len())) != Some((ahead, waiting.len()))
            {
                let (number, all, base) = (ahead + 1, waiting.len(), &self.target.name);
                self.context.activity(&format!("number {number} of {all} in the queue for `{base}`"));
            }
            // A look at the queue opens every ticket, so those far back look less often and leave the cores to the check.
            for _ in 0..ahead.unwrap_or(0).clamp(1, MOST_PAUSES) {
                if place.ticket.verdict().is_some() {
                    break;
                }
                files::pause(self.context, "its turn in the queue")?;
            }
        }
    }

    /// Takes all that waits with the same settings as `own` through one round.
    fn lead(&self, own: &Ticket) -> Result<(), Failure> {
        let Self { context, target, queue, folder, .. } = self;
        let began = Instant::now();
        while folder.is_some() && began.elapsed() < GATHERING && !queue.waiting()?.iter().all(Ticket::is_ready) {
            files::pause(context, "its turn in the queue")?;
        }
        let settings = own.change().map(|change| change.settings);
        let offers = queue.waiting()?.into_iter().filter_map(|ticket| Some((ticket.clone(), ticket.change()?)));
        let alike = offers.filter(|(_, change)| Some(&change.settings) == settings.as_ref()).collect();
        self.run_round(alike, &target.tip()?)
    }

    fn run_round(&self, waiting: Vec<(Ticket, Change)>, tip: &str) -> Result<(), Failure> {
        let Self { context, target, queue, folder, settings, .. } = self;
        queue.forget_old_landings();
        Round { context, target, queue, folder: folder.as_ref(), require_wanted: settings.require_wanted }
            .run(waiting, tip)
    }

    /// Leaves the queue, and gives how the change has landed if it is too late for that.
    fn leave(&self, place: Place) -> Result<Option<Landed>, Failure> {
        let _door = self.queue.lock_door()?;
        let verdict = place.ticket.verdict();
        drop(place);
        Ok(if let Some(Verdict::Landed(landed)) = verdict { Some(landed) } else { None })
    }

    /// Fails if a person has been at work in the folder since the branch was at `head`.
    fn refuse_edits_since(&self, head: &str) -> Result<(), Failure> {
        let now = self.context.tracker()?.checkpoint()?;
        if now.checkpoint.head == head && now.uncommitted.is_empty() {
            return Ok(());
        }
        let message = format!("{} was edited while its change waited to be checked", self.repo().root().display());
        Err(Failure::new(Code::Conflict, message).with_hint("resume the run to deliver it as it is now"))
    }

    /// Moves the branch from `head` to its commits on the base. The change has landed whatever becomes of this, and what a
    /// person has done in the worktree meanwhile stays.
    fn follow(&self, branch: &str, head: &str, Landed { onto, delivered }: &Landed) {
        if head == delivered.head_sha {
            return;
        }
        let followed = as_git(self.context, || {
            self.repo().follow(branch, head, &delivered.head_sha, onto, &self.repo().lock()?)?;
            worktrees::follow_links(self.context)
        });
        if let Err(failure) = followed {
            self.context.activity(&format!("the change has landed, and `{branch}` stays as it is: {failure}"));
        }
    }

    /// Checks `commit`, which is on the base at `onto`, outside the queue.
    fn check(&self, commit: &str, onto: &str, since: &str) -> Result<Delivered, Failure> {
        let check = match self.folder.as_ref().map(|folder| judge(folder, commit, Some(onto))).transpose()? {
            None => None,
            Some(Judgement::Passed(evidence)) => Some(evidence),
            Some(Judgement::BaseIsRed { base, .. }) if !self.settings.mends_base => {
                return Err(self.stop_at_red_base(&base));
            }
            Some(Judgement::Failed(checked) | Judgement::BaseIsRed { commit: checked, .. }) => {
                return Err(self.send_back(&checked, since, onto));
            }
        };
        let delivered = Delivered::new(self.repo(), commit, commit, check)?;
        self.tell_if_flaky(&delivered);
        Ok(delivered)
    }

    /// The failure of a change that did not pass, with what the base has gained from `since` to `onto`. If the check
    /// lacked a host, the launch asks a person in its place.
    fn send_back(&self, checked: &Checked, since: &str, onto: &str) -> Failure {
        let context = self.context;
        hosts::ask_for(context, &checked.lacking);
        if checked.lacking.is_empty() {
            context.record(checked.evidence(CheckPlace::CleanFolder));
        }
        let describe = || -> Result<_, Failure> {
            let others = report::other_changes(context, self.repo(), since, onto, &[])?;
            Ok(others + &report::left_out(&context.tracker()?.preview()?.checkpoint.all_left_out()))
        };
        match describe() {
            Ok(circumstances) => self.for_repair(report::failed_check(self.repo(), checked, &circumstances)),
            Err(failure) => failure,
        }
    }

    fn stop_at_red_base(&self, base: &Checked) -> Failure {
        // Only a base on another run's branch can lack a host.
        hosts::ask_for(self.context, &base.lacking);
        self.context.record(base.evidence(CheckPlace::Base));
        report::red_base(&format!("`{}`", self.target.reference()), base)
    }

    /// Marks a failure as one that the change's author can mend, if the step takes repairs.
    fn for_repair(&self, failure: Failure) -> Failure {
        if self.settings.takes_repairs { Failure { code: Code::SentBack, ..failure } } else { failure }
    }

    fn tell_if_flaky(&self, delivered: &Delivered) {
        if let Some(check) = delivered.check.as_ref().filter(|check| check.flaky) {
            self.context.activity(&format!("the check is flaky: {:.10} failed it, and then passed", check.commit));
        }
    }
}

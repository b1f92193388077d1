//! A writer's time at work: the look before it, and what is made of its files and commits after it.

use std::fs;

use rondo_machine::{Checkpoint, Code, Failure, IgnoredPlace, LeftOut, Omission};

use super::history::{Branches, Stray};
use super::look::Look;
use super::path::{Paths, TreePath, names};
use super::stashes::Stash;
use super::writers::{Presence, Present};
use super::{Author, Owner, Seen, Tracker, Writer, read_record};
use crate::some_of;

/// A writer at work.
pub struct Writing<'a> {
    tracker: &'a Tracker,
    writer: Writer,
    pub(super) presence: Presence,
    seen: Option<Seen>,
    /// The commit that was checked out when it began.
    head: String,
    /// Set if its commits are watched.
    branches: Option<Branches>,
    /// The user's stashes when an agent began.
    stashes: Vec<Stash>,
    is_after_telling: bool,
    /// Whether it could not write the repository's git folder.
    was_confined: bool,
}

/// What a writer has left.
#[derive(Default)]
pub struct Written {
    /// Unset while others like it are still at work. The last of them takes one for all.
    pub checkpoint: Option<Checkpoint>,
    /// The files that an agent wrote and that cannot be committed, each given only once.
    pub newly_left_out: Vec<LeftOut>,
    /// All that steps have written by now in a worktree of Rondo's and that git ignores, caches aside. Unset if there is
    /// nothing, and was nothing before.
    pub ignored: Option<Vec<IgnoredPlace>>,
    /// The files for which its own commits were taken back.
    pub taken_back: Vec<String>,
    /// Why the work cannot stand as it is.
    pub refusal: Option<Failure>,
}

impl Tracker {
    /// Notes what was edited until now, and announces a writer. Call [`Writing::end`] when it has finished.
    pub fn begin(&self, writer: Writer) -> Result<Writing<'_>, Failure> {
        let _lock = self.lock()?;
        let (at, seen) = match read_record(&self.dir)?.checkpoint {
            Some(last) if self.has_company(writer, None)? => (last, None),
            _ => {
                let at = self.save(self.look()?)?;
                (at.clone(), Some(Seen(at)))
            }
        };
        let presence = Presence::announce(&self.writers_dir(), writer)?;
        // What a job's own command commits in the checkout is its author's affair.
        let is_watched = writer.is_agent || (writer.author >= Author::Step && self.owner() == Owner::Rondo);
        let branches = if is_watched { Some(self.branches(&at)?) } else { None };
        let stashes = if writer.is_agent { self.repo.stashes()? } else { Vec::new() };
        Ok(Writing {
            tracker: self,
            writer,
            presence,
            seen,
            head: at.head,
            branches,
            stashes,
            is_after_telling: false,
            was_confined: false,
        })
    }

    /// Whether all who are at work, but for `own`, are alive and like `writer`, so that no look is needed to tell their
    /// edits apart. That keeps a wide fan-out from looking at the files twice for each item.
    fn has_company(&self, writer: Writer, own: Option<&Presence>) -> Result<bool, Failure> {
        let mut others = Present::all(&self.writers_dir())?;
        others.retain(|other| own.is_none_or(|own| own.file != other.file));
        let is_alike = |other: &Present| {
            other.lived_until.is_none() && other.writer.author == writer.author && !other.writer.is_agent
        };
        Ok(!writer.is_agent && !others.is_empty() && others.iter().all(is_alike))
    }
}

impl<'a> Writing<'a> {
    /// The look with which it began. It took none if others like it were at work.
    pub fn seen(&self) -> Option<&Seen> {
        self.seen.as_ref()
    }

    /// Notes that the agent has been told which of its files are left out, so one that it writes again is meant.
    pub fn note_told(&mut self) {
        self.is_after_telling = true;
    }

    /// Notes that the agent could not write the git folder, so the user has done whatever happened to commits and stashes.
    pub fn note_confined(&mut self) {
        self.was_confined = true;
    }

    /// Notes what the writer has done, and takes a checkpoint. If that fails, it may be tried again.
    pub fn end(&self) -> Result<Written, Failure> {
        let tracker = self.tracker;
        let _lock = tracker.lock()?;
        let written = if tracker.has_company(self.writer, Some(&self.presence))? {
            Written::default()
        } else {
            self.take_stock()?
        };
        fs::remove_file(&self.presence.file)?;
        Ok(written)
    }

    fn take_stock(&self) -> Result<Written, Failure> {
        let (tracker, mut written) = (self.tracker, Written::default());
        let stray = match &self.branches {
            Some(before) if self.writer.is_agent => tracker.follow_agent(before)?,
            _ => None,
        };
        let (mut look, mut next) = self.look()?;
        let is_out_of_reach = self.was_confined && tracker.owner() == Owner::Rondo;
        let stashed =
            if is_out_of_reach { Paths::new() } else { look.reclaim_stashes(&self.stashes, self.was_confined)? };
        if stray.is_none() && self.takes_back_commits(&look, &next, &stashed, &mut written)? {
            (look, next) = self.look()?;
        }
        // What it took from a stash is the user's work, and stops a commit.
        look.record.omitted.extend(stashed.into_iter().map(|file| (file, Omission::ChangedByBoth)));
        next.left_out = look.record.left_out();
        if !look.overwritten.is_empty() {
            look.index.write_out(&look.overwritten)?;
        }
        match stray {
            Some(Stray::Left { branch }) => next.cautions.left_branch = Some(branch),
            Some(Stray::Merged { commits }) => next.cautions.borrowed_commits.extend(commits),
            None => {}
        }
        if self.writer.is_agent {
            let record = &mut look.record;
            record.told.retain(|path| record.omitted.contains_key(path));
            let told = names(&record.told);
            written.newly_left_out = next.left_out.iter().filter(|file| !told.contains(&file.path)).cloned().collect();
            record.told = record.omitted.keys().cloned().collect();
            written.refusal = written.refusal.take().or(tracker.refuse_strays(&next).err());
        }
        if tracker.owner() == Owner::Rondo {
            written.ignored = look.note_ignored_writes(&read_record(&tracker.dir)?.ignored);
        }
        written.checkpoint = Some(tracker.save((look, next))?);
        Ok(written)
    }

    fn look(&self) -> Result<(Look<'a>, Checkpoint), Failure> {
        let mut look = self.tracker.next_look()?;
        look.is_after_telling = self.is_after_telling;
        let next = look.take_in()?;
        Ok((look, next))
    }

    /// Takes the writer's commits back if they cannot stand, and gives whether it did. In the user's checkout, those that
    /// hold what they must not are only refused.
    fn takes_back_commits(
        &self,
        look: &Look,
        next: &Checkpoint,
        stashed: &Paths,
        written: &mut Written,
    ) -> Result<bool, Failure> {
        let (tracker, repo) = (self.tracker, &self.tracker.repo);
        let is_users = self.was_confined && tracker.owner() == Owner::User;
        if self.branches.is_none() || is_users || next.head == self.head || repo.resolve(&self.head)?.is_none() {
            return Ok(false);
        }
        let (before, record) = (read_record(&tracker.dir)?, &look.record);
        // After `git commit --amend`, the branch would bring a second version of a commit that is not the run's.
        if self.writer.is_agent && repo.resolve(&next.fork)?.is_some() && !repo.holds(&next.head, &next.fork)? {
            tracker.take_back_to(&self.head)?;
            return Ok(true);
        }
        let is_barred = |path: &TreePath| {
            path.is_under(&record.made)
                || (before.foreign.contains(path) && !record.written.contains(path))
                || stashed.contains(path)
        };
        let barred: Paths = tracker.barred_in_commits(&self.head, self.branches.as_ref(), &is_barred)?;
        if barred.is_empty() {
            return Ok(false);
        }
        if tracker.owner() == Owner::Rondo {
            tracker.take_back_to(&self.head)?;
            written.taken_back = names(&barred);
            return Ok(true);
        }
        let files = some_of(&names(&barred));
        let message = format!("a commit made during the step holds a secret or your own work: {files}");
        let hint = format!("look at `git log` in {}; `git reset {}` takes it back", repo.root.display(), self.head);
        written.refusal = Some(Failure::new(Code::Policy, message).with_hint(hint));
        Ok(false)
    }
}

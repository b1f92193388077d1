//! One look at a working tree: find the edits since the last, tell who made each, and work out the change.

use rondo_machine::{Checkpoint, Failure, Omission};

use super::index::Index;
use super::path::{Paths, TreePath, names};
use super::record::{Edit, MAX_NAMED, Record};
use super::writers::Present;
use super::{Author, Owner, Tracker};

/// A look under way. Nothing of it is kept until the tracker saves it.
pub(super) struct Look<'a> {
    pub tracker: &'a Tracker,
    pub record: Record,
    pub index: Index<'a>,
    pub writers: Vec<Present>,
    /// Who wrote what no writer did.
    pub otherwise: Author,
    /// The files that were edited since the last look, whoever did it.
    pub edited: Paths,
    /// Those of them that are no part of the change, and were edited in a worktree of Rondo's while git was at work.
    pub edited_beside_change: Paths,
    /// Whether the agent that is ending was told which of its files are left out.
    pub is_after_telling: bool,
    /// The files of the change that setup has written over, in a rebuilt worktree. The index keeps the change's own.
    pub overwritten: Paths,
}

impl<'a> Look<'a> {
    /// Takes in the files as they now are, and gives the checkpoint that they come to. Its `commit` is still the last.
    pub fn take_in(&mut self) -> Result<Checkpoint, Failure> {
        let repo = &self.tracker.repo;
        let mut status = self.index.status(&self.record.made)?;
        let head = match status.head.clone() {
            Some(head) => head,
            None => repo.empty_tree()?,
        };
        let last = self.record.checkpoint.clone();
        let is_same_commit = last.as_ref().is_some_and(|last| last.head == head && last.branch == status.branch);
        let untracked = self.follow_git(&mut status, &head, is_same_commit)?;
        self.drop_newly_ignored(&mut status, &head)?;
        let mut edits = self.attribute(&status);
        self.release_public(&mut edits)?;
        self.edited = edits.iter().map(|edit| &edit.path).chain(&untracked).cloned().collect();
        let changed_unforeseen = self.stage(&edits)?;
        self.index.remove(&untracked)?;
        self.record.written.extend(untracked);
        self.note_unseen(&status)?;
        self.note_furnished(&status.ignored);
        self.record.ignored = status.ignored;

        let mut next = match last {
            Some(last) if is_same_commit && self.edited.is_empty() => last,
            last => self.work_out(last, head, status.branch, &changed_unforeseen)?,
        };
        next.left_out = self.record.left_out();
        next.tasks = self.tracker.assigned_tasks()?;
        Ok(next)
    }

    /// A copy of the index that holds `head` with the change on it, or with only those of its files that are `wanted`.
    pub fn index_of_change(&self, head: &str, wanted: &dyn Fn(&TreePath) -> bool) -> Result<Index<'a>, Failure> {
        let mut others = self.index.differences(head)?;
        others.retain(|other| !(self.record.uncommitted.contains(&other.path) && wanted(&other.path)));
        let index = self.index.duplicate()?;
        index.restore(&others)?;
        Ok(index)
    }

    /// Takes the edits into the index. Gives those files of the change that a person or a recovery wrote.
    fn stage(&mut self, edits: &[Edit]) -> Result<Paths, Failure> {
        let owner = self.tracker.options.owner;
        let (mut stored, mut noted, mut unforeseen) = (Paths::new(), Paths::new(), Paths::new());
        self.record.omitted.retain(|_, reason| *reason != Omission::Repository);
        self.open_disputes(edits)?;
        for edit in edits {
            let path = &edit.path;
            if path.is_folder() {
                self.note_repository(edit);
                continue;
            }
            let is_in_doubt = self.may_hold_unknown_secret(edit);
            if self.record.omitted.get(path) != Some(&Omission::ChangedByBoth) {
                self.record.omitted.remove(path);
            }
            if !self.record.note(owner, edit) {
                noted.insert(path.clone());
                if edit.author == Author::Git && owner == Owner::Rondo {
                    self.edited_beside_change.insert(path.clone());
                }
            } else if is_in_doubt {
                self.record.omitted.insert(path.clone(), Omission::Secret);
                noted.insert(path.clone());
            } else if self.holds_secret(path)? {
                self.withhold(path.clone());
                noted.insert(path.clone());
            } else {
                stored.insert(path.clone());
                if matches!(edit.author, Author::Person | Author::Recovery) {
                    unforeseen.insert(path.clone());
                }
            }
        }
        self.index.note(&noted)?;
        self.index.store(&stored)?;
        self.close_undone_disputes()?;
        // One that is still at work may have written a secret since the file was read.
        if self.writers.len() > 1 {
            for path in stored {
                if self.holds_secret(&path)? {
                    self.withhold(path);
                }
            }
        }
        Ok(unforeseen)
    }

    /// Notes a repository inside this one. No index can hold it, so every look finds it anew.
    fn note_repository(&mut self, Edit { path, author, .. }: &Edit) {
        let is_users = *author == Author::Person && self.tracker.options.owner == Owner::User;
        if is_users && !self.record.written.contains(path) {
            self.record.made.insert(path.clone());
        } else {
            self.record.written.insert(path.clone());
            self.record.omitted.insert(path.clone(), Omission::Repository);
        }
    }

    /// Works out the change, and the checkpoint that holds it.
    fn work_out(
        &mut self,
        last: Option<Checkpoint>,
        head: String,
        branch: Option<String>,
        unforeseen: &Paths,
    ) -> Result<Checkpoint, Failure> {
        let fork = self.fork(last.as_ref(), &head, branch.as_deref())?;
        let differing: Paths = self.index.differences(&head)?.into_iter().map(|difference| difference.path).collect();
        self.close_settled_disputes(last.as_ref(), &head, &differing)?;
        let record = &mut self.record;
        let kept = |paths: &Paths| -> Paths {
            differing.intersection(paths).filter(|path| !record.is_withheld(path)).cloned().collect()
        };
        let mut uncommitted = kept(&record.written);
        // The check's edits count, but never alone.
        if !uncommitted.is_empty() || head != fork {
            let checked = kept(&record.checked);
            // No checkpoint has held these yet, so git may have pruned their contents.
            let unheld = checked.difference(&record.uncommitted).cloned().collect();
            self.index.remove(&unheld)?;
            self.index.store(&unheld)?;
            uncommitted.extend(checked);
        }
        let is_foreign = |path: &&TreePath| !record.written.contains(*path) && !record.checked.contains(*path);
        record.foreign = differing.iter().filter(is_foreign).cloned().collect();
        record.uncommitted = uncommitted;
        let tree = if self.record.uncommitted.len() == differing.len() {
            self.index.write_tree()?
        } else {
            self.index_of_change(&head, &|_| true)?.write_tree()?
        };

        let mut next = Checkpoint { branch, fork, head, tree, ..last.clone().unwrap_or_default() };
        let cautions = &mut next.cautions;
        // A commit would go to whichever branch the user has switched their checkout to.
        if let Some(last) = last.as_ref().filter(|last| last.branch != next.branch && cautions.left_branch.is_none())
            && self.tracker.options.owner == Owner::User
            && self.author_at(None) == Author::Person
            && !self.record.written.is_empty()
        {
            cautions.left_branch = last.branch.clone();
        }
        if cautions.left_branch == next.branch {
            cautions.left_branch = None;
        }
        if let (Some(unapproved), Some(last)) = (&mut cautions.changed_since_asked, last) {
            unapproved.extend(names(unforeseen));
            let by_hand = self.tracker.options.owner == Owner::Rondo && self.author_at(None) == Author::Person;
            if last.head != next.head && (by_hand || self.author_at(None) == Author::Recovery) {
                unapproved.extend(self.tracker.files_of_unseen_commits(&last, &next.head)?);
            }
            unapproved.sort();
            unapproved.dedup();
            unapproved.truncate(MAX_NAMED);
        }
        Ok(next)
    }

    /// The commit from which the work starts.
    fn fork(&self, last: Option<&Checkpoint>, head: &str, branch: Option<&str>) -> Result<String, Failure> {
        let Tracker { repo, options, .. } = self.tracker;
        if options.owner == Owner::Rondo
            && let Some(branch) = branch
            && let Some(fork) = repo.fork(branch)?
        {
            return Ok(fork);
        }
        Ok(match (last, &options.untracked_start) {
            // What the user commits before the work has a commit of its own is where it starts from.
            (Some(last), _)
                if options.owner == Owner::User && last.head == last.fork && self.author_at(None) == Author::Person =>
            {
                head.into()
            }
            (Some(last), _) => last.fork.clone(),
            (None, Some(start)) => match &start.commit {
                Some(commit) => repo.resolve(commit)?.unwrap_or_else(|| head.into()),
                None => repo.empty_tree()?,
            },
            (None, None) => head.into(),
        })
    }
}

impl Tracker {
    /// The files in which the commits since `last` hold anything that `last` did not, even for a while.
    fn files_of_unseen_commits(&self, last: &Checkpoint, head: &str) -> Result<Vec<String>, Failure> {
        let commits =
            self.repo.git(["rev-list", "--ignore-missing", "--max-count=50", head, "--not", &last.head, "--"]).run()?;
        let mut files = Vec::new();
        for commit in commits.text().lines() {
            let touched = self
                .repo
                .git(["diff-tree", "-r", "--root", "--no-commit-id", "--name-only", "-z", commit])
                .run()?
                .names();
            let differing = self.repo.changed_files(&last.tree, commit)?;
            files.extend(touched.into_iter().filter(|file| differing.contains(file)));
        }
        Ok(files)
    }
}

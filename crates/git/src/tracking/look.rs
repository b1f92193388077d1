//! One look at a working tree: find the edits since the last, tell who made each, and work out the change.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use rondo_machine::{Checkpoint, Failure, Omission};

use super::index::{self, Difference, Index, Status};
use super::path::{Paths, TreePath, names};
use super::record::{Edit, MAX_NAMED, Record};
use super::unseen::Ignored;
use super::writers::{Present, changed_at};
use super::{Author, Owner, Tracker, unseen};

/// A look under way. Nothing of it is kept until the tracker saves it.
pub(super) struct Look<'a> {
    pub tracker: &'a Tracker,
    pub record: Record,
    pub index: Index<'a>,
    pub writers: Vec<Present>,
    /// Who wrote what no writer did.
    pub otherwise: Author,
    /// Whether any file was edited since the last look, whoever did it.
    pub has_edits: bool,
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
        let edits = self.attribute(&status);
        self.has_edits = !edits.is_empty() || !untracked.is_empty();
        let changed_unforeseen = self.stage(&edits)?;
        self.index.remove(&untracked)?;
        self.record.written.extend(untracked);
        self.note_unseen(&status)?;
        self.record.ignored = status.ignored;

        let mut next = match last {
            Some(last) if is_same_commit && !self.has_edits => last,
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

    /// Takes account of what git was told to track. It adds the ignored files that a commit or `git add --force` has
    /// taken in, leaves out what a sparse checkout has only hidden, and gives the files that are no longer to be tracked.
    fn follow_git(&self, status: &mut Status, head: &str, is_same_commit: bool) -> Result<Paths, Failure> {
        let repo = &self.tracker.repo;
        let exists = |path: &TreePath| changed_at(&repo.root.join(path)).is_some();
        if !is_same_commit {
            self.follow_absent(status, head)?;
            let committed =
                status.only_in_head.iter().filter(|path| exists(path) && !self.record.written.contains(*path));
            status.changed.extend(committed.cloned().collect::<Vec<_>>());
        }
        if status.changed.iter().any(|path| !exists(path)) && repo.is_sparse()? {
            let hidden = self.hidden()?;
            status.changed.retain(|path| exists(path) || !hidden.contains(path));
        }
        // A repository of its own is part of the change once it has been made a submodule.
        if status.new.iter().any(TreePath::is_folder) {
            for submodule in repo.submodules()? {
                if status.new.remove(format!("{}/", submodule.path).as_bytes()) {
                    status.new.insert(TreePath::new(submodule.path));
                }
            }
        }
        let mut untracked = Paths::new();
        if status.ignored.is_empty() && self.author_at(None) < Author::Step {
            return Ok(untracked);
        }
        for staged in index::differences(repo.git([]), head)? {
            let is_known = self.record.foreign.contains(&staged.path) || self.record.written.contains(&staged.path);
            if is_known || !exists(&staged.path) {
                continue;
            }
            if staged.is_new && staged.path.is_under(&status.ignored) {
                status.changed.insert(staged.path);
            } else if staged.is_deleted
                && self.tracker.options.owner == Owner::Rondo
                && repo.is_ignored(&staged.path)?
            {
                untracked.insert(staged.path);
            }
        }
        Ok(untracked)
    }

    /// Takes from a new `head` what the disk cannot tell: the files that a sparse checkout hides, and the links of
    /// submodules that are not filled.
    fn follow_absent(&self, status: &mut Status, head: &str) -> Result<(), Failure> {
        let repo = &self.tracker.repo;
        let hidden = if repo.is_sparse()? { Some(self.hidden()?) } else { None };
        let mut absent = self.index.differences(head)?;
        absent.retain(|difference| {
            let on_disk = repo.root.join(&difference.path);
            let is_hidden = |hidden: &Paths| difference.is_new || hidden.contains(&difference.path);
            if changed_at(&on_disk).is_none() {
                hidden.as_ref().is_some_and(is_hidden)
            } else {
                difference.is_link() && on_disk.is_dir() && !on_disk.join(".git").exists()
            }
        });
        for difference in &absent {
            status.only_in_head.remove(&difference.path);
        }
        self.index.restore(&absent)
    }

    /// The files that a sparse checkout keeps off the disk.
    fn hidden(&self) -> Result<Paths, Failure> {
        let listed = self.tracker.repo.git(["ls-files", "-t", "-z"]).run()?;
        Ok(listed.entries().filter_map(|entry| entry.strip_prefix(b"S ")).map(TreePath::new).collect())
    }

    /// Takes the new files out of the change that a rule has since come to ignore, as `git add` would pass them over.
    fn drop_newly_ignored(&mut self, status: &mut Status, head: &str) -> Result<(), Failure> {
        let is_rules = |path: &TreePath| AsRef::<Path>::as_ref(path).ends_with(".gitignore");
        if !status.changed.iter().chain(&status.new).any(is_rules) {
            return Ok(());
        }
        let new_files = |differences: Vec<Difference>| -> Paths {
            differences.into_iter().filter(|it| it.is_new).map(|it| it.path).collect()
        };
        let mut dropped = &self.index.ignored()? & &self.record.written;
        if dropped.is_empty() {
            return Ok(());
        }
        let staged = new_files(index::differences(self.tracker.repo.git([]), head)?);
        dropped = &(&dropped & &new_files(self.index.differences(head)?)) - &staged;
        self.index.remove(&dropped)?;
        for path in dropped {
            status.changed.remove(&path);
            self.record.written.remove(&path);
            self.record.omitted.insert(path.clone(), Omission::Ignored);
            status.ignored.insert(path);
        }
        Ok(())
    }

    /// Tells who made each edit, and sets aside for good what setup and the check have made.
    fn attribute(&mut self, status: &Status) -> Vec<Edit> {
        let root = &self.tracker.repo.root;
        let began = self.writers.iter().map(|present| present.began).min();
        let (mut edits, mut made) = (Vec::new(), Paths::new());
        for path in status.changed.union(&status.new).filter(|path| !path.is_under(&self.record.made)) {
            let (is_new, at) = (status.new.contains(path), changed_at(&root.join(path)));
            let mut author = self.author_at(at);
            // Git sees it only because a rule that ignored it has gone.
            let is_uncovered = is_new && path.is_under(&self.record.ignored) && began.is_some() && at < began;
            if is_uncovered && !self.record.omitted.contains_key(path) {
                author = if self.tracker.options.owner == Owner::User { Author::Person } else { Author::Setup };
            }
            if is_new && matches!(author, Author::Setup | Author::Check) && !self.record.written.contains(path) {
                made.insert(path.clone());
            } else {
                edits.push(Edit { path: path.clone(), author, is_new });
            }
        }
        self.set_aside(&made, &status.ignored);
        if self.author_at(None) == Author::Setup {
            self.record.made.extend(status.ignored.difference(&self.record.ignored).cloned());
        }
        edits
    }

    /// Who was at work when a file changed.
    fn author_at(&self, time: Option<SystemTime>) -> Author {
        let present = self.writers.iter().filter(|present| present.covers(time));
        present.map(|present| present.writer.author).max().unwrap_or(self.otherwise)
    }

    /// Adds new files to what is never part of the change. A folder that a tool has filled stands for
    /// its files, since the tool will add more.
    fn set_aside(&mut self, files: &Paths, ignored: &Paths) {
        let root = &self.tracker.repo.root;
        let mut mixed = Paths::new();
        for file in files {
            if file.is_under(&self.record.made) {
                continue;
            }
            let mut place = file.clone();
            for folder in file.folders().map(TreePath::new) {
                if !mixed.contains(&folder)
                    && unseen::is_filled_by_tool(root, &folder, |file| files.contains(file) || file.is_under(ignored))
                {
                    place = folder;
                    break;
                }
                mixed.insert(folder);
            }
            self.record.made.insert(place);
        }
    }

    /// Takes the edits into the index. Gives those files of the change that a person or a recovery wrote.
    fn stage(&mut self, edits: &[Edit]) -> Result<Paths, Failure> {
        let owner = self.tracker.options.owner;
        let (mut stored, mut noted, mut unforeseen) = (Paths::new(), Paths::new(), Paths::new());
        self.record.omitted.retain(|_, reason| *reason != Omission::Repository);
        for edit in edits {
            let path = &edit.path;
            if path.is_folder() {
                self.note_repository(edit);
                continue;
            }
            if self.record.omitted.get(path) != Some(&Omission::ChangedByBoth) {
                self.record.omitted.remove(path);
            }
            if !self.record.note(owner, edit) {
                noted.insert(path.clone());
            } else if self.holds_secret(path)? {
                self.record.omitted.insert(path.clone(), Omission::Secret);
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
        // One that is still at work may have written a secret since the file was read.
        if self.writers.len() > 1 {
            for path in stored {
                if self.holds_secret(&path)? {
                    self.record.omitted.insert(path, Omission::Secret);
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

    fn holds_secret(&self, path: &TreePath) -> Result<bool, Failure> {
        let file = self.tracker.repo.root.join(path);
        if self.tracker.options.secrets.is_empty() || !file.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(false);
        }
        let base = self.record.checkpoint.as_ref().map_or("HEAD", |last| &last.fork);
        self.tracker.has_new_secret(path, File::open(file)?, base)
    }

    /// Notes what agents wrote where git does not look, and forgets what is no longer there.
    fn note_unseen(&mut self, status: &Status) -> Result<(), Failure> {
        let repo = &self.tracker.repo;
        let agents = self.writers.iter().filter(|present| present.writer.is_agent);
        let since = agents.map(|present| present.began).min();
        let in_submodules = match since {
            None if !self.record.omitted.values().any(|reason| *reason == Omission::InSubmodule) => Paths::new(),
            _ => unseen::loose_in_submodules(repo, Ignored::Included)?,
        };
        let places = [
            (Omission::Ignored, &status.ignored),
            (Omission::InSubmodule, &in_submodules),
            (Omission::Generated, &self.record.made),
        ];
        let mut omitted = std::mem::take(&mut self.record.omitted);
        for (reason, places) in places {
            // A place that is not on disk is a file that was deleted from a submodule.
            let is_still_there = |path: &TreePath| {
                (reason == Omission::InSubmodule && places.contains(path))
                    || (path.is_under(places) && changed_at(&repo.root.join(path)).is_some())
            };
            omitted.retain(|path, known| *known != reason || is_still_there(path));
            let Some(since) = since else { continue };
            for path in unseen::written_since(&repo.root, places, since) {
                if !self.record.written.contains(&path) {
                    omitted.insert(path, reason);
                }
            }
        }
        if let Some(since) = since {
            let deleted = in_submodules.into_iter().filter(|path| unseen::was_deleted_since(&repo.root, path, since));
            omitted.extend(deleted.map(|path| (path, Omission::InSubmodule)));
        }
        self.record.omitted = omitted;
        Ok(())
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
        let record = &mut self.record;
        let differing: Paths = self.index.differences(&head)?.into_iter().map(|difference| difference.path).collect();
        record.omitted.retain(|path, reason| *reason != Omission::ChangedByBoth || differing.contains(path));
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
    /// Whether `content` holds a secret that the file at `path` did not hold in the commit `base`.
    pub(super) fn has_new_secret(&self, path: &TreePath, content: impl Read, base: &str) -> Result<bool, Failure> {
        let secrets = &self.options.secrets;
        let found = secrets.held_by(content)?;
        if found.is_empty() {
            return Ok(false);
        }
        let earlier = self.repo.git(["cat-file", "--filters", &format!("{base}:{path}")]).output()?;
        Ok(!found.is_subset(&secrets.held_by(&earlier.stdout[..])?))
    }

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

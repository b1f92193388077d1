//! The part of a look that follows what git was told to track, ignore or hide.

use std::path::Path;

use rondo_machine::{Failure, Omission};

use super::index::{self, Difference, Status};
use super::look::Look;
use super::path::{Paths, TreePath};
use super::writers::changed_at;
use super::{Author, Owner};

impl Look<'_> {
    /// Takes account of what git was told to track. It adds the ignored files that a commit or `git add --force` has
    /// taken in, leaves out what a sparse checkout has only hidden, and gives the files that are no longer to be tracked.
    pub(super) fn follow_git(&self, status: &mut Status, head: &str, is_same_commit: bool) -> Result<Paths, Failure> {
        let repo = &self.tracker.repo;
        let exists = |path: &TreePath| changed_at(&repo.root.join(path)).is_some();
        if !is_same_commit {
            self.follow_absent(status, head)?;
            let committed =
                status.only_in_head.iter().filter(|path| exists(path) && !self.record.written.contains(*path));
            status.changed.extend(committed.cloned().collect::<Vec<_>>());
            status.changed.extend(self.undone_on_disk(head)?);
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

    /// The files that a new `head` has changed, and that are on disk as they were before. Whoever committed them has
    /// undone that, which is an edit although the last look saw the same.
    fn undone_on_disk(&self, head: &str) -> Result<Paths, Failure> {
        let record = &self.record;
        if record.checkpoint.is_none() {
            return Ok(Paths::new());
        }
        // Git leaves a submodule where it is when its link moves.
        let files = self.index.differences(head)?.into_iter().filter(|it| !it.is_link()).map(|it| it.path);
        let differed = [&record.foreign, &record.written, &record.checked];
        Ok(files.filter(|path| !differed.iter().any(|known| known.contains(path))).collect())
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
    pub(super) fn drop_newly_ignored(&mut self, status: &mut Status, head: &str) -> Result<(), Failure> {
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
}

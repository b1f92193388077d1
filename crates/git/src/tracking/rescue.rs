//! Puts back uncommitted work that a hook has taken away.
//!
//! A hook may stash or reset the files and then not restore them, and the stashes of a confined one do not last.

use std::fs;

use rondo_machine::Failure;
use tempfile::TempDir;

use super::index::Index;
use super::look::Look;
use super::path::Paths;
use crate::Repo;

/// The uncommitted work of a working tree, as it was before its hooks ran.
pub(super) struct Uncommitted<'a> {
    repo: &'a Repo,
    head: String,
    /// `head` with the whole change on it, and the files of that.
    with_change: Index<'a>,
    change: Paths,
    /// Copies of the tracked files that were edited outside the change, whose contents git must not store.
    copies: TempDir,
    copied: Paths,
}

impl<'a> Uncommitted<'a> {
    pub fn of(look: &Look<'a>, head: &str) -> Result<Self, Failure> {
        let repo = &look.tracker.repo;
        let with_change = look.index_of_change(head, &|_| true)?;
        let (copies, mut copied) = (tempfile::tempdir_in(&look.tracker.dir)?, Paths::new());
        for (path, version) in with_change.versions(&look.record.foreign)? {
            let (file, copy) = (repo.root.join(&path), copies.path().join(&path));
            if version.is_some() && file.symlink_metadata().is_ok_and(|found| found.is_file()) {
                fs::create_dir_all(copy.parent().unwrap_or(copies.path()))?;
                fs::copy(file, copy)?;
                copied.insert(path);
            }
        }
        let mut change = look.record.uncommitted.clone();
        change.retain(|path| !repo.root.join(path).is_dir());
        Ok(Self { repo, head: head.into(), with_change, change, copies, copied })
    }

    /// Restores each edit outside the change that is gone, and the change if a hook that `has_refused` has left nothing
    /// of it. One that undoes only a part of it is a formatter.
    pub fn put_back(&self, has_refused: bool) -> Result<(), Failure> {
        if !has_refused && self.copied.is_empty() {
            return Ok(());
        }
        let committed = self.with_change.duplicate()?;
        committed.reset(&self.head)?;
        let status = committed.status(&Paths::new())?;
        let left = &status.changed | &status.new;
        for path in &self.copied - &left {
            // Git has just found it to be as `head` has it, so there is no link on the way to it.
            let file = self.repo.root.join(&path);
            fs::remove_file(&file)?;
            fs::copy(self.copies.path().join(&path), file)?;
        }
        if has_refused && self.change.is_disjoint(&left) {
            self.with_change.write_out(&self.change)?;
        }
        Ok(())
    }
}

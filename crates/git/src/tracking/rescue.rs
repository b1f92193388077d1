//! Puts back uncommitted work that a hook has taken away.
//!
//! A hook may stash or reset the files and then not restore them, and a confined one's stashes are not the user's.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use rondo_machine::Failure;
use tempfile::TempDir;

use super::index::Index;
use super::look::Look;
use super::path::{Paths, TreePath};
use crate::Repo;
use crate::hooks::LEFT_STASHES;

/// The uncommitted work of a working tree, as it was before its hooks ran.
pub(super) struct Uncommitted<'a> {
    repo: &'a Repo,
    /// An index that holds `HEAD`.
    committed: Index<'a>,
    change: Paths,
    /// The edits and files that are no part of the change. Git must not store their contents.
    foreign: Paths,
    /// Holds a copy of each of both that was on disk.
    copies: TempDir,
    /// What [`stashes`] gave.
    stashes: String,
}

impl<'a> Uncommitted<'a> {
    pub fn of(look: &Look<'a>, head: &str) -> Result<Self, Failure> {
        let repo = &look.tracker.repo;
        let root = &repo.root;
        let files = |paths: &Paths| Paths::from_iter(paths.iter().filter(|path| !is_folder(&root.join(path))).cloned());
        let (change, foreign) = (files(&look.record.uncommitted), files(&look.record.foreign));
        let copies = tempfile::tempdir_in(&look.tracker.dir)?;
        for path in change.union(&foreign) {
            copy(&root.join(path), &copies.path().join(path))?;
        }
        Ok(Self {
            repo,
            committed: look.index_of_change(head, &|_| false)?,
            change,
            foreign,
            copies,
            stashes: stashes(repo)?,
        })
    }

    /// Whether the hooks have left a stash, or have undone the whole change. A formatter does neither.
    pub fn was_taken_away(&self) -> Result<bool, Failure> {
        Ok(stashes(self.repo)? != self.stashes || (!self.change.is_empty() && self.gone(&self.change)? == self.change))
    }

    /// If the commit `has_failed`, restores all of it if a hook has taken any away, since it may then have edited what it
    /// had reset. After a commit that stands, it restores the files outside the change that were taken away.
    pub fn put_back(&self, has_failed: bool) -> Result<(), Failure> {
        let watched = if has_failed { &self.change | &self.foreign } else { self.foreign.clone() };
        let gone = self.gone(&watched)?;
        for path in if has_failed && !gone.is_empty() { &watched } else { &gone } {
            let file = self.repo.root.join(path);
            // The hook may have put a link in the place of a folder.
            let is_beyond_link = file.ancestors().skip(1).take_while(|it| *it != self.repo.root).any(Path::is_symlink);
            if is_beyond_link || is_folder(&file) {
                continue;
            }
            if is_there(&file) {
                fs::remove_file(&file)?;
            }
            copy(&self.copies.path().join(path), &file)?;
        }
        Ok(())
    }

    /// Those of `paths` that are again as `HEAD` has them.
    fn gone(&self, paths: &Paths) -> Result<Paths, Failure> {
        if paths.is_empty() {
            return Ok(Paths::new());
        }
        let changed = self.committed.status(&Paths::new())?.changed;
        let is_gone = |(path, in_head): &(TreePath, Option<String>)| match in_head {
            Some(_) => !changed.contains(path),
            None => !is_there(&self.repo.root.join(path)) && is_there(&self.copies.path().join(path)),
        };
        Ok(self.committed.versions(paths)?.into_iter().filter(is_gone).map(|(path, _)| path).collect())
    }
}

/// The latest of the user's stashes, and those that confined hooks have left.
fn stashes(repo: &Repo) -> Result<String, Failure> {
    Ok(repo.git(["for-each-ref", "refs/stash", LEFT_STASHES]).run()?.text())
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Copies a file or a link, if there is one at `from`.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(found) = from.symlink_metadata() else { return Ok(()) };
    to.parent().map(fs::create_dir_all).transpose()?;
    if found.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if found.is_file() {
        fs::copy(from, to)?;
    }
    Ok(())
}

//! Puts back uncommitted work that a hook has taken away.
//!
//! A hook may stash or reset the files and then not restore them, and a confined one's stashes are not the user's.

use std::collections::BTreeSet;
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
use crate::command::LARGE_FILE_BYTES;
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
    stashes: BTreeSet<String>,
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

    /// Whether the hooks have left a stash of this working tree.
    pub fn is_stashed(&self) -> Result<bool, Failure> {
        Ok(!stashes(self.repo)?.is_subset(&self.stashes))
    }

    /// Those of `paths` whose change the hooks have undone, unless a formatter could have.
    pub fn undone(&self, paths: &Paths) -> Result<Paths, Failure> {
        let mut undone = self.gone(&(paths & &self.change))?;
        undone.retain(|path| {
            let [offered, left] = [self.copies.path(), &self.repo.root].map(|folder| substance(&folder.join(path)));
            offered.is_none() || offered != left
        });
        Ok(undone)
    }

    /// Restores all of it if a hook that has refused has taken any away, since it may then have edited what it had reset.
    pub fn put_back_after_refusal(&self) -> Result<(), Failure> {
        if self.gone(&(&self.change | &self.foreign))?.is_empty() { Ok(()) } else { self.put_back_all() }
    }

    /// Restores the files outside the change that were taken away.
    pub fn put_back_after_commit(&self) -> Result<(), Failure> {
        self.put_back(&self.gone(&self.foreign)?)
    }

    pub fn put_back_all(&self) -> Result<(), Failure> {
        self.put_back(&(&self.change | &self.foreign))
    }

    fn put_back(&self, paths: &Paths) -> Result<(), Failure> {
        for path in paths {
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
    pub fn gone(&self, paths: &Paths) -> Result<Paths, Failure> {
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

/// The latest stash and those that confined hooks have left, as far as they were made on the branch of `repo`. All
/// working trees share these refs.
fn stashes(repo: &Repo) -> Result<BTreeSet<String>, Failure> {
    // Git's subject is `WIP on BRANCH: …` or `On BRANCH: …`.
    let own = format!("n {}: ", repo.branch()?.as_deref().unwrap_or("(no branch)"));
    let listed = repo.git(["for-each-ref", "--format=%(objectname) %(subject)", "refs/stash", LEFT_STASHES]).run()?;
    Ok(listed.text().lines().filter(|line| line.contains(&own)).map(String::from).collect())
}

/// A small text file without what formatters add and remove.
fn substance(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= LARGE_FILE_BYTES)?;
    Some(fs::read_to_string(file).ok()?.replace(|c: char| c.is_whitespace() || "'\",;()".contains(c), ""))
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

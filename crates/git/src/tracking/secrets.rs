//! The part of a look that keeps files with a secret out of the change.

use std::fs::File;
use std::io::Read;

use rondo_machine::{Failure, Omission};

use super::look::Look;
use super::path::{Paths, TreePath};
use super::record::Edit;
use super::{Author, Tracker};

impl Look<'_> {
    pub(super) fn withhold(&mut self, path: TreePath) {
        self.record.withheld_under.insert(path.clone(), self.tracker.known_values());
        self.record.omitted.insert(path, Omission::Secret);
    }

    /// Whether a step has edited a file that was withheld by a look that knew other secrets, as before a key was rotated.
    /// This one cannot tell whether the secret is still there, so only a person's edit frees the file.
    pub(super) fn may_hold_unknown_secret(&self, Edit { path, author, .. }: &Edit) -> bool {
        self.record.is_withheld(path)
            && *author != Author::Person
            && self.tracker.repo.root.join(path).is_file()
            && self.record.withheld_under.get(path).is_some_and(|then| *then != self.tracker.known_values())
    }

    pub(super) fn holds_secret(&self, path: &TreePath) -> Result<bool, Failure> {
        let file = self.tracker.repo.root.join(path);
        if self.tracker.options.secrets.is_empty() || !file.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(false);
        }
        let base = self.record.checkpoint.as_ref().map_or("HEAD", |last| &last.fork);
        self.tracker.has_new_secret(path, File::open(file)?, base)
    }

    /// Adds to `edits` the withheld files whose values have all been declared public since.
    pub(super) fn release_public(&mut self, edits: &mut Vec<Edit>) -> Result<(), Failure> {
        if self.tracker.options.public.is_empty() {
            return Ok(());
        }
        let (known, mut released) = (self.tracker.known_values(), Paths::new());
        for (path, then) in &self.record.withheld_under {
            let is_edited = edits.iter().any(|edit| edit.path == *path);
            if self.record.is_withheld(path) && *then == known && !is_edited && !self.holds_secret(path)? {
                released.insert(path.clone());
            }
        }
        // Git would take them for stored already.
        self.index.remove(&released)?;
        edits.extend(released.into_iter().map(|path| Edit { path, author: Author::Step, is_new: false }));
        Ok(())
    }
}

impl Tracker {
    /// A digest of the values that files are searched for, or would be if they were not public.
    fn known_values(&self) -> String {
        self.options.secrets.fingerprint_with(&self.options.public)
    }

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
}

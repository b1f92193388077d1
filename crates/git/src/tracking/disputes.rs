//! Files of the change that the user has edited too. Nothing is committed while there is one, also if the user only put
//! it back as it was: the rest of the change would go in without it.

use rondo_machine::{Checkpoint, Failure, Omission};

use super::look::Look;
use super::path::{Paths, TreePath};
use super::record::Edit;
use super::{Author, Owner};

impl Look<'_> {
    /// Remembers the steps' version of each file that the user has now edited. Call it before the edits are taken in.
    pub(super) fn open_disputes(&mut self, edits: &[Edit]) -> Result<(), Failure> {
        if self.tracker.options.owner != Owner::User {
            return Ok(());
        }
        let (record, mut opened) = (&mut self.record, Paths::new());
        for Edit { path, author, .. } in edits {
            let is_in_change = record.uncommitted.contains(path);
            if *author == Author::Person && is_in_change && !record.omitted.contains_key(path) {
                opened.insert(path.clone());
            } else if *author >= Author::Step && record.steps_versions.remove(path).is_some() && !is_in_change {
                // The user had put it back, so nothing of theirs is in what the step has written.
                record.omitted.remove(path);
            }
        }
        record.steps_versions.extend(self.index.versions(&opened)?);
        Ok(())
    }

    /// Ends the disputes over files that are as the steps left them again.
    pub(super) fn close_undone_disputes(&mut self) -> Result<(), Failure> {
        let record = &mut self.record;
        for (path, now) in self.index.versions(&record.steps_versions.keys().cloned().collect())? {
            if record.steps_versions.get(&path) == Some(&now) {
                record.steps_versions.remove(&path);
                record.omitted.remove(&path);
            }
        }
        Ok(())
    }

    /// Ends the disputes over files that no longer differ from `head`. A user who has discarded the steps' version
    /// settles that by committing some of the change themselves.
    pub(super) fn close_settled_disputes(
        &mut self,
        last: Option<&Checkpoint>,
        head: &str,
        differing: &Paths,
    ) -> Result<(), Failure> {
        let record = &mut self.record;
        if let Some(last) = last.filter(|last| last.head != head && !record.steps_versions.is_empty()) {
            let committed = self.tracker.repo.changed_files(&last.head, head)?;
            if committed.into_iter().any(|file| record.written.contains(&TreePath::new(file))) {
                record.steps_versions.retain(|path, _| differing.contains(path));
            }
        }
        let is_open = |path: &TreePath| differing.contains(path) || record.steps_versions.contains_key(path);
        record.omitted.retain(|path, reason| *reason != Omission::ChangedByBoth || is_open(path));
        Ok(())
    }
}

//! Keeps track of what steps write where git ignores it, so that a fork can have that too.

use std::time::SystemTime;

use rondo_machine::{Failure, IgnoredPlace};

use super::look::Look;
use super::path::{Paths, TreePath};
use super::writers::changed_at;
use super::{Author, Tracker, build_output, unseen};
use crate::Ignored;

/// How many places are stamped. One more is named, without a stamp.
const MOST_STAMPED: usize = 200;

impl Look<'_> {
    /// Notes where the steps at work have written, and forgets what is gone. `before` is what git ignored at the last
    /// look. Gives all such places as they are now, unless there are none and were none.
    pub(super) fn note_ignored_writes(&mut self, before: &Paths) -> Option<Vec<IgnoredPlace>> {
        let (root, had_any) = (&self.tracker.repo.root, !self.record.ignored_by_steps.is_empty());
        let mut places = self.ignored_writes(before);
        let record = &mut self.record;
        places.extend(std::mem::take(&mut record.ignored_by_steps).into_iter().filter(|place| {
            // A folder that ignores itself is listed by what it holds.
            let is_ignored = place.is_under(&record.ignored) || build_output::is_folder(&root.join(place));
            (is_ignored || place.is_under(&record.made)) && changed_at(&root.join(place)).is_some()
        }));
        record.ignored_by_steps = places;
        if !had_any && record.ignored_by_steps.is_empty() {
            return None;
        }
        let stamped = |(at, place): (usize, &TreePath)| {
            let path = place.to_string();
            let stamp = if at < MOST_STAMPED { Ignored { root, path: &path }.stamp() } else { None };
            IgnoredPlace { path, stamp }
        };
        Some(record.ignored_by_steps.iter().take(MOST_STAMPED + 1).enumerate().map(stamped).collect())
    }

    /// The ignored files and folders in which the steps at work have written, caches aside.
    fn ignored_writes(&self, before: &Paths) -> Paths {
        let steps = || self.writers.iter().filter(|it| matches!(it.writer.author, Author::Step | Author::Recovery));
        let Some(began) = steps().map(|present| present.began).min() else { return Paths::new() };
        let (root, record, of_check) = (&self.tracker.repo.root, &self.record, self.made_by_check());
        let is_kept_or_remade = |file: &TreePath| {
            record.written.contains(file)
                || record.generated.contains_key(file)
                || file.is_under(&of_check)
                || build_output::is_cache_file(file.as_ref())
        };
        // An agent installs packages to try its work. Those that a job's own command installs are for a later step.
        let has_command = steps().any(|present| !present.writer.is_agent);
        let mut places = Paths::new();
        for place in record.ignored.union(&record.made) {
            // A step that ended beside this one has had no look of its own, and may have begun earlier.
            let is_new = !place.is_under(before) && !place.is_under(&record.made);
            let mut written = unseen::changed_under(root, place, if is_new { SystemTime::UNIX_EPOCH } else { began });
            if written.any(|file| !is_kept_or_remade(&file)) {
                places.insert(place.clone());
            } else if is_new && has_command && !place.is_under(&of_check) {
                let mut folders = place.folders().map(TreePath::new);
                let tools = folders.find(|folder| build_output::is_folder(&root.join(folder)));
                places.extend(tools.filter(|folder| !build_output::is_cache_folder(&root.join(folder))));
            }
        }
        places
    }
}

impl Tracker {
    /// Notes that steps wrote these ignored files and folders, which have been copied here.
    pub fn note_ignored_by_steps(&self, places: &[String]) -> Result<(), Failure> {
        let _lock = self.lock()?;
        let (mut look, next) = self.look()?;
        look.record.ignored_by_steps.extend(places.iter().map(|place| TreePath::new(place.as_bytes())));
        self.save((look, next)).map(drop)
    }
}

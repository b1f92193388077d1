//! Finds what an isolated step has made outside its change, which is not merged.

use std::path::Path;
use std::time::SystemTime;

use rondo_machine::{Failure, LeftOut, Omission};
use walkdir::WalkDir;

use super::look::Look;
use super::path::{Paths, TreePath};
use super::writers::changed_at;
use super::{Author, Owner, Tracker, build_output, read_record};

/// A folder stands for its files if more than this many were written.
const MOST_OF_A_FOLDER: usize = 5;

impl Look<'_> {
    /// Notes what setup or the check has just left where git does not look.
    pub(super) fn note_furnished(&mut self, ignored: &Paths) {
        let author = self.author_at(None);
        if self.tracker.owner() != Owner::Rondo || !matches!(author, Author::Setup | Author::Check) {
            return;
        }
        let (record, now) = (&mut self.record, SystemTime::now());
        if let Some(began) = self.writers.iter().map(|present| present.began).min() {
            let lived_until = self.writers.iter().map(|present| present.lived_until.unwrap_or(now)).max();
            let times = if author == Author::Setup { &mut record.setup_times } else { &mut record.check_times };
            times.add(began..lived_until.unwrap_or(now));
        }
        for place in ignored.union(&record.made) {
            let is_new = !record.ignored.contains(place) && !record.furnished.contains_key(place);
            if author == Author::Setup || is_new {
                record.furnished.insert(place.clone(), now);
            }
        }
    }
}

impl Tracker {
    /// What steps had written by the last look that is neither in the change nor named as left out of it.
    pub fn dropped_files(&self) -> Result<Vec<LeftOut>, Failure> {
        let (record, root) = (read_record(&self.dir)?, &self.repo.root);
        let of_check = record.checkpoint.iter().flat_map(|last| &last.cautions.made_by_check);
        let of_check: Paths = of_check.map(|path| TreePath::new(path.as_bytes())).collect();
        let mut dropped = Paths::new();
        for place in record.ignored.union(&record.made) {
            if place.is_under(&of_check) || record.generated.contains_key(place) {
                continue;
            }
            // A folder that ignores itself is listed by what it holds.
            let mut folders = place.folders().map(TreePath::new);
            let tools = folders.find(|folder| build_output::is_folder(&root.join(folder)));
            match (tools, record.furnished.get(place)) {
                (Some(folder), None) if !build_output::is_mere_cache(folder.as_ref()) => {
                    dropped.insert(folder);
                }
                // Setup's packages and the build caches are too large to look through for each step.
                (Some(_), _) => {}
                (None, since) => {
                    let written = written_under(root, place, since.copied());
                    let unnamed = written.filter(|file| !record.omitted.contains_key(file));
                    let some = Vec::from_iter(unnamed.take(MOST_OF_A_FOLDER + 1));
                    dropped.extend(if some.len() > MOST_OF_A_FOLDER { vec![place.clone()] } else { some });
                }
            }
        }
        let mut files = Vec::from_iter(dropped.iter().map(|path| LeftOut::new(path.to_string(), Omission::Dropped)));
        let in_submodules = self.repo.written_in_submodules()?.into_iter();
        files.extend(in_submodules.map(|path| LeftOut::new(path, Omission::InSubmodule)));
        Ok(files)
    }
}

/// The files at or under `place` that were written after `since`, caches aside.
fn written_under(root: &Path, place: &TreePath, since: Option<SystemTime>) -> impl Iterator<Item = TreePath> {
    let walk = WalkDir::new(root.join(place)).follow_root_links(false).into_iter();
    let entries = walk.filter_entry(|entry| !build_output::is_mere_cache(entry.path())).flatten();
    let written = entries.filter(move |entry| !entry.file_type().is_dir() && changed_at(entry.path()) > since);
    written.filter_map(move |entry| {
        Some(TreePath::new(entry.path().strip_prefix(root).ok()?.as_os_str().as_encoded_bytes()))
    })
}

//! The part of a look that tells who wrote each file.

use std::time::SystemTime;

use rondo_machine::{Failure, Omission};

use super::index::Status;
use super::look::Look;
use super::path::{Paths, TreePath};
use super::record::Edit;
use super::unseen::Ignored;
use super::writers::changed_at;
use super::{Author, Owner, build_output, unseen};

impl Look<'_> {
    /// Tells who made each edit, and sets aside for good what setup and the check have made.
    pub(super) fn attribute(&mut self, status: &Status) -> Vec<Edit> {
        self.hand_over_generated();
        let root = &self.tracker.repo.root;
        let began = self.writers.iter().map(|present| present.began).min();
        let (mut edits, mut made, mut generated) = (Vec::new(), Paths::new(), Vec::new());
        let of_check = self.made_by_check();
        for path in status.changed.union(&status.new).filter(|path| !path.is_under(&self.record.made)) {
            let (is_new, at) = (status.new.contains(path), changed_at(&root.join(path)));
            let mut author = self.author_at(at);
            // Git sees it only because a rule that ignored it has gone.
            let is_uncovered = is_new && path.is_under(&self.record.ignored) && began.is_some() && at < began;
            if is_uncovered && !self.record.omitted.contains_key(path) {
                author = if self.tracker.options.owner == Owner::User { Author::Person } else { Author::Setup };
            }
            if is_new && author >= Author::Step && path.is_under(&of_check) && !self.record.written.contains(path) {
                author = Author::Check;
            }
            if author == Author::Setup && self.record.uncommitted.contains(path) {
                self.overwritten.insert(path.clone());
            } else if is_new && matches!(author, Author::Setup | Author::Check) && !self.record.written.contains(path) {
                made.insert(path.clone());
                generated.extend(at.filter(|_| !is_uncovered).map(|at| (path.clone(), at)));
            } else {
                edits.push(Edit { path: path.clone(), author, is_new });
            }
        }
        self.set_aside(&made, &status.ignored);
        generated.retain(|(path, _)| !path.is_folder() && self.record.made.contains(path) && !of_check.contains(path));
        self.record.generated.extend(generated);
        if self.author_at(None) == Author::Setup {
            self.record.made.extend(status.ignored.difference(&self.record.ignored).cloned());
        }
        edits
    }

    /// What the check is known to make, whoever runs it.
    pub(super) fn made_by_check(&self) -> Paths {
        let known = self.record.checkpoint.iter().flat_map(|last| &last.cautions.made_by_check);
        known.map(|path| TreePath::new(path.as_bytes())).collect()
    }

    /// Lets a step take over a single file that setup or the check made, such as a first lock file, by writing it.
    /// An agent may only have run the check, so its write counts once it has been told so and writes the file again.
    fn hand_over_generated(&mut self) {
        let has_agent = self.writers.iter().any(|present| present.writer.is_agent);
        for (path, seen) in std::mem::take(&mut self.record.generated) {
            let at = changed_at(&self.tracker.repo.root.join(&path)).unwrap_or(seen);
            let is_meant = !has_agent || (self.is_after_telling && self.record.told.contains(&path));
            if at != seen && self.author_at(Some(at)) >= Author::Step && is_meant {
                self.record.made.remove(&path);
                // In a folder of the check's it would be taken for the check's again.
                if path.is_under(&self.made_by_check()) {
                    self.record.written.insert(path);
                }
            } else {
                self.record.generated.insert(path, at);
            }
        }
    }

    /// Who was at work when a file changed.
    pub(super) fn author_at(&self, time: Option<SystemTime>) -> Author {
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
                    && build_output::is_filled_by_tool(root, &folder, |file| {
                        files.contains(file) || file.is_under(ignored)
                    })
                {
                    place = folder;
                    break;
                }
                mixed.insert(folder);
            }
            self.record.made.insert(place);
        }
    }

    /// Notes what agents wrote where git does not look, and forgets what is no longer there.
    pub(super) fn note_unseen(&mut self, status: &Status) -> Result<(), Failure> {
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
        let of_check = self.made_by_check();
        let mut omitted = std::mem::take(&mut self.record.omitted);
        // What the check writes anew is its output, and no longer an agent's only copy.
        let checks = self.writers.iter().filter(|present| present.writer.author == Author::Check);
        if let Some(began) = checks.map(|present| present.began).min().filter(|_| since.is_none()) {
            let is_rewritten = |path: &TreePath| changed_at(&repo.root.join(path)).is_some_and(|at| at > began);
            omitted.retain(|path, why| match why {
                Omission::Ignored if build_output::may_be_a_report(path) => !is_rewritten(path),
                Omission::Generated if self.record.generated.contains_key(path) => !is_rewritten(path),
                _ => true,
            });
        }
        for (reason, places) in places {
            // A place that is not on disk is a file that was deleted from a submodule.
            let is_still_there = |path: &TreePath| {
                (reason == Omission::InSubmodule && places.contains(path))
                    || (path.is_under(places) && changed_at(&repo.root.join(path)).is_some())
            };
            omitted.retain(|path, known| *known != reason || is_still_there(path));
            let Some(since) = since else { continue };
            let mut written = unseen::written_since(&repo.root, places, since);
            if reason == Omission::Ignored {
                written = build_output::without_filled_folders(&repo.root, places, written);
            }
            for path in written {
                if !self.record.written.contains(&path) && !of_check.contains(&path) {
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
}

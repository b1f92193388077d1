//! Saves what somebody wrote in a worktree of Rondo's, outside the change, from going with that worktree.
//!
//! Such files go to a folder beside the worktree, in a numbered folder for each time that any did.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rondo_machine::Failure;

use super::look::Look;
use super::path::Paths;
use super::record::Record;
use super::writers::changed_at;
use super::{FilesNow, Tracker, build_output, describe, unseen};

/// What a worktree's name gains, as that of its folder of files that were set aside.
const EXTENSION: &str = "aside";

/// Whether `path` is a folder of files that were set aside.
pub fn is_set_aside(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

impl Tracker {
    /// Moves the files under the untracked `places` that no tool would make again: all but build output, and what setup
    /// or the check wrote last.
    pub(super) fn move_aside(&self, record: &Record, places: &Paths) -> io::Result<()> {
        let root = &self.repo.root;
        let all = places.iter().flat_map(|place| unseen::changed_under(root, place, SystemTime::UNIX_EPOCH));
        let is_somebodys = |file: &Path| {
            changed_at(file).is_some_and(|at| !record.was_furnishing_at(at)) && !build_output::is_file(file)
        };
        let files = all.filter(|file| is_somebodys(&root.join(file))).collect();
        self.set_aside(&files, |file, to| fs::rename(file, to))
    }

    /// Copies the files that were edited outside the change while git was at work, since delivery undoes such edits.
    /// Most are a hook's, but nothing tells those from a person's of the same moment.
    pub(super) fn copy_aside(&self, look: &Look) -> io::Result<()> {
        // The others git has only moved along with `HEAD`.
        let mut files = &look.edited_beside_change & &look.record.foreign;
        files.retain(|file| self.repo.root.join(file).symlink_metadata().is_ok_and(|it| it.is_file()));
        self.set_aside(&files, |file, to| fs::copy(file, to).map(drop))
    }

    fn set_aside(&self, files: &Paths, save: impl Fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let folder = self.new_folder_aside()?;
        for file in files {
            let to = folder.join(file);
            fs::create_dir_all(to.parent().unwrap_or(&folder))?;
            save(&self.repo.root.join(file), &to)?;
        }
        Ok(())
    }

    fn new_folder_aside(&self) -> io::Result<PathBuf> {
        let all = self.repo.root.with_added_extension(EXTENSION);
        fs::create_dir_all(&all)?;
        let mut number = fs::read_dir(&all)?.count();
        loop {
            number += 1;
            let folder = all.join(number.to_string());
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => return result.map(|()| folder),
            }
        }
    }
}

/// A look that is not kept, as before a worktree is removed.
pub(crate) struct LastLook<'a> {
    look: Look<'a>,
    pub files: FilesNow,
}

impl Tracker {
    /// Looks at the files. It keeps nothing, and waits for nobody.
    pub(crate) fn last_look(&self) -> Result<LastLook<'_>, Failure> {
        fs::create_dir_all(self.writers_dir())?;
        let (look, checkpoint) = self.look()?;
        Ok(LastLook { files: describe(&look, checkpoint)?, look })
    }
}

impl LastLook<'_> {
    /// Sets aside all that somebody wrote and git does not hold.
    pub fn save_untracked(&self) -> io::Result<()> {
        let Look { tracker, record, .. } = &self.look;
        tracker.move_aside(record, &(&record.ignored | &record.made))
    }
}

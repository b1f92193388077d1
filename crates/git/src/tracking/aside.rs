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
    /// Moves the files under the untracked `places` that somebody may have written: all but setup's, and those that only
    /// tools make. A person may save a file while the check runs, so what was written then must look like its output.
    pub(super) fn move_aside(&self, record: &Record, places: &Paths) -> io::Result<()> {
        let root = &self.repo.root;
        let (mut files, mut during_check) = (Paths::new(), Paths::new());
        for file in places.iter().flat_map(|place| unseen::changed_under(root, place, SystemTime::UNIX_EPOCH)) {
            let Some(at) = changed_at(&root.join(&file)) else { continue };
            if record.setup_times.contains(at) || build_output::is_file(&root.join(&file)) {
                continue;
            }
            if !record.check_times.contains(at) {
                files.insert(file);
            } else if !build_output::is_tools_report(&file) {
                during_check.insert(file);
            }
        }
        let during_check = build_output::without_built(root, during_check);
        files.extend(build_output::without_filled_folders(root, places, during_check));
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

//! Puts back files that a sandbox could not keep from being written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// What the name of a changed file ends with once it has been set aside.
const SET_ASIDE: &str = "rondo-refused";

/// What is at a path.
#[derive(PartialEq)]
enum Entry {
    Nothing,
    /// Nothing, where a folder may be made.
    RoomForFolder,
    Folder,
    Link(PathBuf),
    File(Vec<u8>, Permissions),
    Other,
}

impl Entry {
    fn at(path: &Path) -> Self {
        let Ok(found) = path.symlink_metadata() else { return Self::Nothing };
        if found.is_dir() {
            Self::Folder
        } else if found.is_file() {
            fs::read(path).map_or(Self::Other, |content| Self::File(content, found.permissions()))
        } else {
            fs::read_link(path).map_or(Self::Other, Self::Link)
        }
    }

    /// Whether `now` makes programs do the same.
    fn is_like(&self, now: &Self) -> bool {
        match (self, now) {
            (Self::File(before, mode), Self::File(after, mode_now)) => {
                mode == mode_now && without_branches(before) == without_branches(after)
            }
            (Self::RoomForFolder, Self::Nothing | Self::Folder) => true,
            _ => self == now,
        }
    }
}

/// The lines of a file but for git's settings of branches, which a person's own git and editor write all day.
fn without_branches(content: &[u8]) -> Vec<&[u8]> {
    let is_plain = |text: &[u8]| !text.iter().any(|byte| b"[]\\".contains(byte));
    let mut is_in_branch = false;
    let is_kept = |line: &&[u8]| {
        let name = line.strip_prefix(b"[branch \"").and_then(|rest| rest.strip_suffix(b"\"]"));
        is_in_branch = name.is_some_and(is_plain) || (is_in_branch && line.starts_with(b"\t") && is_plain(line));
        !is_in_branch
    };
    content.split(|byte| *byte == b'\n').filter(is_kept).collect()
}

/// Paths as they were before a command ran. No sandbox can protect one that is missing from a writable folder, and
/// Landlock not one that is there either.
#[derive(Default)]
pub struct Guarded {
    entries: BTreeMap<PathBuf, Entry>,
    /// The folders in which nothing new may appear either.
    folders: BTreeSet<PathBuf>,
}

impl Guarded {
    /// Remembers what is at `path`, which may be nothing. Of a folder it remembers only that it is one.
    pub fn add(&mut self, path: &Path) {
        self.entries.insert(path.into(), Entry::at(path));
    }

    /// The same, but where there is nothing a folder may be made.
    pub fn add_place_of_folder(&mut self, path: &Path) {
        let entry = Some(Entry::at(path)).filter(|entry| *entry != Entry::Nothing);
        self.entries.insert(path.into(), entry.unwrap_or(Entry::RoomForFolder));
    }

    /// Remembers `folder` and each of its entries.
    pub fn add_folder(&mut self, folder: &Path) {
        self.add(folder);
        self.folders.insert(folder.into());
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            self.add(&entry.path());
        }
    }

    /// Puts back what has changed, and gives those paths. What was there instead stays beside each, under another name.
    pub fn restore(&self) -> io::Result<Vec<PathBuf>> {
        let mut changed = Vec::new();
        // A folder comes before what it holds, so nothing is written through a symlink that has taken its place.
        for (path, before) in &self.entries {
            let now = Entry::at(path);
            if !before.is_like(&now) {
                if now != Entry::Nothing {
                    set_aside(path)?;
                }
                match before {
                    Entry::Nothing | Entry::RoomForFolder | Entry::Other => {}
                    Entry::Folder => fs::create_dir(path)?,
                    Entry::Link(target) => symlink(target, path)?,
                    Entry::File(content, permissions) => {
                        fs::write(path, content)?;
                        fs::set_permissions(path, permissions.clone())?;
                    }
                }
                changed.push(path.clone());
            }
        }
        for entry in self.folders.iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten()) {
            let path = entry.path();
            if !self.entries.contains_key(&path) && path.extension().is_none_or(|ending| ending != SET_ASIDE) {
                set_aside(&path)?;
                changed.push(path);
            }
        }
        Ok(changed)
    }
}

fn set_aside(path: &Path) -> io::Result<()> {
    let mut aside = path.with_added_extension(SET_ASIDE);
    while aside.symlink_metadata().is_ok() {
        aside.add_extension(SET_ASIDE);
    }
    fs::rename(path, aside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_and_new_files_are_set_aside_but_settings_of_branches_may_change() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name);
        let core = "[core]\n\tbare = false\n";
        fs::create_dir(path("hooks")).unwrap();
        fs::write(path("config"), core).unwrap();
        let mut guarded = Guarded::default();
        guarded.add(&path("config"));
        guarded.add(&path("commondir"));
        guarded.add_folder(&path("hooks"));

        fs::write(path("config"), format!("{core}[branch \"mine\"]\n\tremote = origin\n")).unwrap();
        assert!(guarded.restore().unwrap().is_empty());

        fs::write(path("config"), format!("{core}[branch \"mine\"]\n\t[core] fsmonitor = planted\n")).unwrap();
        fs::write(path("commondir"), "elsewhere").unwrap();
        fs::write(path("hooks/pre-push"), "planted").unwrap();
        assert_eq!(guarded.restore().unwrap(), ["commondir", "config", "hooks/pre-push"].map(path));
        assert_eq!(fs::read_to_string(path("config")).unwrap(), core);
        assert!(!path("commondir").exists() && !path("hooks/pre-push").exists());
        assert_eq!(fs::read_to_string(path("hooks/pre-push.rondo-refused")).unwrap(), "planted");
        assert!(guarded.restore().unwrap().is_empty());
    }
}

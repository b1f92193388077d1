//! Ignored files, which no checkpoint holds: finding them, telling whether they are as they were, and copying them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rondo_machine::Failure;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::tracking::is_mere_cache;
use crate::{Repo, remove_all};

/// The files by which a folder says that it works only at the path where it was made.
const TIED_TO_PATH: [&str; 2] = ["pyvenv.cfg", "CMakeCache.txt"];

impl Repo {
    /// The paths of the ignored files and folders, also in submodules. It does not look into an ignored folder.
    pub fn ignored_paths(&self) -> Result<Vec<PathBuf>, Failure> {
        let listed =
            self.git(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).run()?;
        let mut paths = Vec::from_iter(listed.entries().map(|name| self.root.join(OsStr::from_bytes(name))));
        if self.root.join(".gitmodules").is_file() {
            let named =
                self.git(["config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$"]).output()?.names();
            let roots = named.iter().filter_map(|entry| self.root.join(entry.split_once('\n')?.1).canonicalize().ok());
            for root in
                roots.filter(|root| root.starts_with(&self.root) && *root != self.root && root.join(".git").exists())
            {
                // One whose git folder is gone has no rules to go by.
                paths.extend(Self::new(root, None).ignored_paths().unwrap_or_default());
            }
        }
        Ok(paths)
    }
}

/// A file or folder in the working tree at `root`.
#[derive(Clone, Copy)]
pub struct Ignored<'a> {
    pub root: &'a Path,
    pub path: &'a str,
}

impl Ignored<'_> {
    /// A digest of the names, sizes and times of its files, which a copy shares. `None` if it is gone or cannot be read,
    /// or if a copy would lead back to this working tree.
    pub fn stamp(self) -> Option<String> {
        let (place, mut digest) = (self.place().ok()?, Sha256::new());
        for entry in entries(&place) {
            let entry = entry.ok()?;
            if TIED_TO_PATH.iter().any(|name| entry.file_name() == *name) {
                return None;
            }
            digest.update(entry.path().strip_prefix(&place).ok()?.as_os_str().as_bytes());
            if entry.file_type().is_symlink() {
                let target = fs::read_link(entry.path()).ok().filter(|target| !target.starts_with(self.root))?;
                digest.update(format!("\0{target:?}"));
            } else if entry.file_type().is_file() {
                let file = fs::metadata(entry.path()).ok()?;
                digest.update(format!("\0{} {} {} {}", file.len(), file.mode(), file.mtime(), file.mtime_nsec()));
            }
            digest.update("\0");
        }
        Some(hex::encode(&digest.finalize()[..8]))
    }

    /// Copies it to the same path under `other`, with its files' times.
    pub fn copy_to(self, other: &Path) -> io::Result<()> {
        let (from, to) = (self.place()?, Ignored { root: other, path: self.path }.cleared_place()?);
        for entry in entries(&from) {
            let entry = entry?;
            let inside = entry.path().strip_prefix(&from).map_err(io::Error::other)?;
            let copy: PathBuf = to.join(inside).components().collect();
            if entry.file_type().is_dir() {
                fs::create_dir(copy)?;
            } else if entry.file_type().is_symlink() {
                symlink(fs::read_link(entry.path())?, copy)?;
            } else {
                fs::copy(entry.path(), &copy)?;
                File::open(copy)?.set_modified(fs::metadata(entry.path())?.modified()?)?;
            }
        }
        Ok(())
    }

    /// Where it is. Fails if a link would lead the way there.
    fn place(self) -> io::Result<PathBuf> {
        let place: PathBuf = self.root.join(self.path).components().collect();
        let mut folders = place.ancestors().skip(1).take_while(|folder| *folder != self.root);
        if folders.any(Path::is_symlink) {
            return Err(io::Error::other(format!("`{}` lies behind a link", self.path)));
        }
        Ok(place)
    }

    /// The same, with nothing there and the folder that is to hold it made.
    fn cleared_place(self) -> io::Result<PathBuf> {
        let place = self.place()?;
        remove_all(&place)?;
        fs::create_dir_all(place.parent().unwrap_or(self.root))?;
        Ok(place)
    }
}

/// The folders, files and links at or under `place` in order, caches aside.
fn entries(place: &Path) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> + use<> {
    let walk = WalkDir::new(place).follow_root_links(false).sort_by_file_name().into_iter();
    walk.filter_entry(|entry| {
        let kind = entry.file_type();
        (kind.is_dir() || kind.is_file() || kind.is_symlink()) && !is_mere_cache(entry.path())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_the_same_stamp_until_a_file_changes_and_what_leads_back_has_none() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [original, copy] = [from.path(), to.path()].map(|root| Ignored { root, path: "a/dist/" });
        let dist = from.path().join("a/dist");
        fs::create_dir_all(dist.join("inner")).unwrap();
        fs::write(dist.join("inner/file"), "built").unwrap();
        symlink("inner/file", dist.join("link")).unwrap();

        original.copy_to(to.path()).unwrap();

        assert!(original.stamp().is_some() && original.stamp() == copy.stamp());
        fs::write(dist.join("inner/file"), "rebuilt").unwrap();
        assert_ne!(original.stamp(), copy.stamp());
        symlink(from.path().join("src"), dist.join("back")).unwrap();
        assert_eq!(original.stamp(), None);
    }
}

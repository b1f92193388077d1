//! A worktree that is used again and again, and holds one commit each time.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rondo_machine::Failure;
use walkdir::WalkDir;

use crate::Repo;
use crate::index_file::copy_index;

/// The index as Rondo last left it. Whatever ran in the folder since may have told the real one to overlook a file.
const OWN_INDEX: &str = "rondo-index";

impl Repo {
    /// Makes the worktree at `path` hold `commit` and nothing else, apart from build caches. Files that are the same as
    /// before keep their times. The caller must have the folder to itself.
    pub fn clean_worktree(&self, path: &Path, commit: &str) -> Result<Self, Failure> {
        let worktree = match self.at(path) {
            Some(found) if path.join(".git").is_file() && found.git_path(OWN_INDEX)?.exists() => found,
            _ => self.register_detached(path, commit)?,
        };
        self.introduce(&worktree.git_dir()?)?;
        worktree.hold_only(commit)?;
        Ok(worktree)
    }

    /// Puts back the files of `commit` that have been changed here, and names them.
    pub fn restore_files_of(&self, commit: &str) -> Result<Vec<String>, Failure> {
        let diff =
            ["diff", "--name-only", "-z", "--no-renames", "--diff-filter=a", "--ignore-submodules", commit, "--"];
        let changed = self.git(diff).run()?.names();
        if !changed.is_empty() {
            self.git(["read-tree", "--reset", "-u", commit]).remote().run()?;
        }
        Ok(changed)
    }

    /// The files that git neither tracks nor ignores.
    pub fn new_files(&self) -> Result<Vec<String>, Failure> {
        Ok(self.git(["ls-files", "-z", "--others", "--exclude-standard"]).run()?.names())
    }

    /// Makes an empty worktree on no branch, in place of whatever is at `path`.
    fn register_detached(&self, path: &Path, commit: &str) -> Result<Self, Failure> {
        remove_all(path)?;
        let _lock = self.lock()?;
        // Forced twice, it replaces the record that a cut-off call left of this same path.
        let add = ["worktree", "add", "--quiet", "--force", "--force", "--no-checkout", "--detach", "--"];
        self.git(add).arg(path).arg(commit).run()?;
        self.open_other(path)
    }

    /// Puts this working tree and its filled submodules at `commit`, and removes all else.
    fn hold_only(&self, commit: &str) -> Result<(), Failure> {
        let git_dir = self.git_dir()?;
        let (index, own_index) = (git_dir.join("index"), git_dir.join(OWN_INDEX));
        self.clear_lock("index")?;
        self.clear_lock("HEAD")?;
        if own_index.exists() {
            copy_index(&own_index, &index)?;
        }
        // Before, so that no stray `.gitattributes` applies; and after, for caches in folders that have gone.
        self.remove_untracked()?;
        self.git(["update-ref", "--no-deref", "HEAD", commit]).run()?;
        self.git(["read-tree", "--reset", "-u", commit]).remote().run()?;
        self.remove_untracked()?;
        for submodule in self.submodules()? {
            match self.absorbed(&submodule.path)? {
                Some(filled) if filled.resolve(&submodule.commit)?.is_some() => filled.hold_only(&submodule.commit)?,
                _ => {
                    let folder = self.root.join(&submodule.path);
                    remove_all(&folder)?;
                    remove_all(&self.module_dir(&submodule)?)?;
                    fs::create_dir_all(folder)?;
                }
            }
        }
        Ok(copy_index(&index, &own_index)?)
    }

    /// Removes what the index lacks, ignored or not, apart from build caches.
    fn remove_untracked(&self) -> Result<(), Failure> {
        for entry in self.git(["ls-files", "-z", "--others", "--directory"]).run()?.entries() {
            let path = self.root.join(OsStr::from_bytes(entry.strip_suffix(b"/").unwrap_or(entry)));
            if is_build_cache(&path) { remove_cargo_products(&path)? } else { remove_all(&path)? }
        }
        Ok(())
    }
}

/// Whether a folder declares itself a cache, which its tool holds against the source before it uses any of it. A Python
/// environment and pytest's list of tests to skip carry the same tag, and are no such thing.
pub(crate) fn is_build_cache(folder: &Path) -> bool {
    !folder.is_symlink()
        && folder.join("CACHEDIR.TAG").is_file()
        && !folder.join("pyvenv.cfg").exists()
        && !folder.ends_with(".pytest_cache")
}

/// Removes the finished programs and libraries from a `target` folder. Cargo links them again at no cost, and would
/// never remove one whose source has gone.
fn remove_cargo_products(cache: &Path) -> io::Result<()> {
    let folders = WalkDir::new(cache).max_depth(2).into_iter().flatten().filter(|entry| entry.file_type().is_dir());
    for profile in folders.filter(|folder| folder.path().join(".fingerprint").is_dir()) {
        for folder in [profile.path().to_owned(), profile.path().join("examples")] {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if !entry.file_type()?.is_dir() {
                    fs::remove_file(entry.path())?;
                }
            }
        }
    }
    Ok(())
}

/// Removes a file or a folder if it is there, also one that a tool has made read-only.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Ok(found) if found.is_dir() => {}
        _ => return fs::remove_file(path),
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
            }
            fs::remove_dir_all(path)
        }
        // Another process was removing it too.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.exists() => Ok(()),
        result => result,
    }
}

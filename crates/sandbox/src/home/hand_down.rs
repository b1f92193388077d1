//! Copies what a trusted program has put in its home to the home of less trusted ones. Nothing ever goes back.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use super::Furnishings;
use super::folder::{PrivateFolder, is_folder};

/// How a file gets into the other home.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Under a second name, which takes no room. An edit in either home shows in both.
    Link,
    Copy,
}

/// Gives `to` each file of `from` that it lacks or has an older one of, but for the `furnished` ones. Goes on after an
/// error, and gives the first.
pub fn hand_down(from: &Path, to: &Path, furnished: &Furnishings, sharing: Sharing) -> io::Result<()> {
    Copier { root: from, furnished, sharing }.fill(from, &PrivateFolder::open(to)?)
}

struct Copier<'a> {
    root: &'a Path,
    furnished: &'a Furnishings,
    sharing: Sharing,
}

impl Copier<'_> {
    fn fill(&self, from: &Path, to: &PrivateFolder) -> io::Result<()> {
        let mut result = Ok(());
        for entry in fs::read_dir(from)? {
            let copied = entry.and_then(|entry| self.copy(&entry.path(), &entry.metadata()?, to, &entry.file_name()));
            // Another launch may be at work in either home.
            let is_raced =
                |error: &io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty);
            if !copied.as_ref().is_err_and(is_raced) {
                result = result.and(copied);
            }
        }
        result
    }

    fn copy(&self, from: &Path, found: &Metadata, to: &PrivateFolder, name: &OsStr) -> io::Result<()> {
        if from.strip_prefix(self.root).is_ok_and(|inside| self.furnished.contains_key(inside)) {
            return Ok(());
        }
        let there = to.stat(name);
        if found.is_dir() {
            if there.is_some_and(|there| is_folder(&there)) {
                return self.fill(from, &to.child(name)?);
            }
            // A new folder appears whole, since tools take an unpacked package to be complete.
            return to.place(name, |draft| self.copy_new(from, found, draft));
        }
        #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
        let is_current = there.is_some_and(|there| {
            (there.st_mtime as i64, there.st_mtime_nsec as i64) >= (found.mtime(), found.mtime_nsec())
        });
        // An open SQLite database would no longer fit its log.
        let is_open_database = || to.stat(&[name, "-wal".as_ref()].join("".as_ref())).is_some();
        if is_current || !(found.is_file() || found.is_symlink()) || (there.is_some() && is_open_database()) {
            return Ok(());
        }
        to.place(name, |draft| self.copy_new(from, found, draft))
    }

    /// Copies to a path that no confined program reaches yet.
    fn copy_new(&self, from: &Path, found: &Metadata, to: &Path) -> io::Result<()> {
        if found.is_symlink() {
            return symlink(fs::read_link(from)?, to);
        }
        if found.is_file() && self.sharing == Sharing::Link {
            return fs::hard_link(from, to);
        }
        if found.is_file() {
            fs::copy(from, to)?;
            return File::open(to)?.set_modified(found.modified()?);
        }
        if found.is_dir() {
            fs::create_dir(to)?;
            for entry in fs::read_dir(from)? {
                let (entry, path) = entry.map(|entry| (entry.metadata(), entry.path()))?;
                let inside = path.strip_prefix(self.root).unwrap_or(&path);
                if !self.furnished.contains_key(inside) {
                    match entry
                        .and_then(|found| self.copy_new(&path, &found, &to.join(path.file_name().unwrap_or_default())))
                    {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                        copied => copied?,
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::home::Item;

    #[test]
    fn caches_are_copied_one_way_without_settings_and_never_through_a_symlink() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name);
        for folder in ["setup/.cargo/registry", "setup/.npm", "work", "users"] {
            fs::create_dir_all(path(folder)).unwrap();
        }
        for file in ["setup/.cargo/registry/crate", "setup/.cargo/credentials.toml", "setup/.npm/index"] {
            fs::write(path(file), "first").unwrap();
        }
        symlink(path("users"), path("work/.npm")).unwrap();
        let furnished = [(".cargo/credentials.toml".into(), Item::Nothing)].into();
        let copy = || hand_down(&path("setup"), &path("work"), &furnished, Sharing::Copy).unwrap();
        let read = |name| fs::read_to_string(path(name)).unwrap();

        copy();
        assert_eq!(read("work/.npm/index"), "first");
        assert!(!path("users/index").exists() && !path("work/.cargo/credentials.toml").exists());

        fs::write(path("work/.cargo/registry/crate"), "edited").unwrap();
        fs::write(path("setup/.npm/index"), "second").unwrap();
        File::open(path("setup/.npm/index")).unwrap().set_modified(SystemTime::now() + Duration::from_secs(9)).unwrap();
        copy();
        assert_eq!([read("setup/.cargo/registry/crate"), read("work/.npm/index")], ["first", "second"]);
    }
}

//! Reads and writes, from outside the sandbox, a folder that confined programs write.
//!
//! Any entry may turn into a symlink to the user's files at any moment. So each folder on the way is opened without
//! following one, and an entry is made elsewhere and then renamed into place.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, mkdirat, openat, readlinkat, renameat, statat};
use rustix::io::Errno;
use tempfile::TempDir;

/// The most that is read of a file.
const LARGEST: u64 = 64 << 20;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// What is to be at a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Link(PathBuf),
    File(Vec<u8>),
    Nothing,
}

/// An open folder that confined programs write.
pub struct PrivateFolder {
    fd: OwnedFd,
    /// A folder on the same disk that they cannot write.
    outside: PathBuf,
}

impl PrivateFolder {
    /// Opens the folder at `path`, and makes it if need be. Confined programs must not be able to write the one above it.
    pub fn open(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        Ok(Self { fd: openat(CWD, path, FOLDER, Mode::empty())?, outside: path.parent().unwrap_or(path).into() })
    }

    /// Makes `item` be at `path`, in place of whatever is there.
    pub fn put(&self, path: &Path, item: &Item) -> io::Result<()> {
        let Some((folder, name)) = self.holder_of(path, *item != Item::Nothing)? else { return Ok(()) };
        match item {
            Item::Nothing if folder.stat(name).is_none() => Ok(()),
            Item::Nothing => folder.discard(name),
            Item::Link(target) if folder.link_target(name).as_ref() == Some(target) => Ok(()),
            Item::Link(target) => folder.place(name, |draft| symlink(target, draft)),
            Item::File(content) if folder.read(name.as_ref()).as_ref() == Some(content) => Ok(()),
            Item::File(content) => folder.place(name, |draft| {
                File::options().write(true).create_new(true).mode(0o600).open(draft)?.write_all(content)
            }),
        }
    }

    /// The content of the regular file at `path`.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let (folder, name) = self.holder_of(path, false).ok()??;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&folder.fd, name, flags, Mode::empty()).ok()?);
        file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST)?;
        let mut content = Vec::new();
        file.take(LARGEST).read_to_end(&mut content).ok()?;
        Some(content)
    }

    /// The folder that holds `path`, and the name in it. With `makes`, folders take the place of whatever is on the way.
    fn holder_of<'a>(&self, path: &'a Path, makes: bool) -> io::Result<Option<(Self, &'a OsStr)>> {
        let is_inside = path.components().all(|component| matches!(component, Component::Normal(_)));
        let (Some(parent), Some(name), true) = (path.parent(), path.file_name(), is_inside) else { return Ok(None) };
        let mut folder = Self { fd: self.fd.try_clone()?, outside: self.outside.clone() };
        for name in parent {
            folder = match folder.child(name) {
                Ok(child) => child,
                Err(_) if makes => folder.make_child(name)?,
                Err(_) => return Ok(None),
            };
        }
        Ok(Some((folder, name)))
    }

    /// The folder `name` in this one. Fails for a symlink.
    pub(super) fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self { fd: openat(&self.fd, name, FOLDER, Mode::empty())?, outside: self.outside.clone() })
    }

    fn make_child(&self, name: &OsStr) -> io::Result<Self> {
        if self.stat(name).is_some_and(|found| !is_folder(&found)) {
            self.discard(name)?;
        }
        match mkdirat(&self.fd, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => self.child(name),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn stat(&self, name: &OsStr) -> Option<Stat> {
        statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    fn link_target(&self, name: &OsStr) -> Option<PathBuf> {
        Some(OsStr::from_bytes(readlinkat(&self.fd, name, Vec::new()).ok()?.as_bytes()).into())
    }

    /// Has `make` create something at the path that it is given, and moves that to `name`.
    pub(super) fn place(&self, name: &OsStr, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let drafts = self.drafts()?;
        let draft = drafts.path().join("draft");
        make(&draft)?;
        // A rename replaces neither a folder by a file, nor a file by a folder.
        if self
            .stat(name)
            .is_some_and(|found| is_folder(&found) != draft.symlink_metadata().is_ok_and(|it| it.is_dir()))
        {
            self.discard(name)?;
        }
        Ok(renameat(CWD, &draft, &self.fd, name)?)
    }

    fn discard(&self, name: &OsStr) -> io::Result<()> {
        let drafts = self.drafts()?;
        match renameat(&self.fd, name, CWD, drafts.path().join("discarded")) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn drafts(&self) -> io::Result<TempDir> {
        tempfile::tempdir_in(&self.outside)
    }
}

pub(super) fn is_folder(found: &Stat) -> bool {
    FileType::from_raw_mode(found.st_mode).is_dir()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn nothing_is_read_written_or_removed_through_a_symlink() {
        let scratch = tempfile::tempdir().unwrap();
        let [users, private] = ["users", "private"].map(|name| scratch.path().join(name));
        fs::create_dir(&users).unwrap();
        fs::write(users.join("key"), "decoy").unwrap();
        let folder = PrivateFolder::open(&private).unwrap();
        symlink(&users, private.join(".config")).unwrap();
        symlink(users.join("key"), private.join("login")).unwrap();
        fs::create_dir_all(private.join("skills/planted")).unwrap();

        assert_eq!((folder.read(".config/key".as_ref()), folder.read("login".as_ref())), (None, None));
        folder.put(".config/key".as_ref(), &Item::Nothing).unwrap();
        folder.put("../users/key".as_ref(), &Item::Nothing).unwrap();
        for path in [".config/key", "login"] {
            folder.put(path.as_ref(), &Item::File("new".into())).unwrap();
            assert_eq!(folder.read(path.as_ref()).unwrap(), b"new");
        }
        folder.put("skills".as_ref(), &Item::Link(users.clone())).unwrap();
        assert_eq!(fs::read_to_string(private.join("skills/key")).unwrap(), "decoy");
    }
}

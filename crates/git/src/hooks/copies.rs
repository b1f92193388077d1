//! Shows confined code a copy in the place of a git folder, so that what it writes there does not last, and so that
//! it finds no credentials there.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rondo_machine::Failure;
use rondo_sandbox::confine::FileRules;

use crate::credentials::git_dirs_of;
use crate::{Repo, StoredCredentials};

pub(super) const MESSAGE: &str = "COMMIT_EDITMSG";
/// What a copy lacks: the user's stashes and reflogs, other working trees, and Rondo's records.
const LEFT_OUT: [&str; 6] = ["logs", "stash", "worktrees", "rondo", "rondo-queues", MESSAGE];

/// Which of the real folders a copy holds in another way than read-only.
pub(super) struct Folders {
    /// Those that are written for real.
    pub written: &'static [&'static str],
    /// Those that are copied too.
    pub copied: &'static [&'static str],
}

/// For a copy that is only read. Its refs must be of the same moment as its `packed-refs`.
const SNAPSHOT: Folders = Folders { written: &[], copied: &["refs", "reftable"] };
const FOR_SETUP: Folders = Folders { written: &[], copied: &["hooks"] };

impl Repo {
    /// Lets `setup` in this linked worktree change git's settings and install hooks, as many a `prepare` script does, in
    /// the new folder `copy`. It takes a sandbox with mounts.
    pub fn show_copy_of_settings(
        &self,
        copy: &Path,
        credentials: &StoredCredentials,
        files: &mut FileRules,
    ) -> Result<(), Failure> {
        let (git_dir, common_dir) = self.real_git_dirs()?;
        if git_dir == common_dir {
            return self.show_without_credentials(copy, credentials, files);
        }
        let mut copier = Copier { credentials, files };
        copier.show_writable(&common_dir, copy, &FOR_SETUP)?;
        copier.add_worktree(&git_dir, &common_dir, copy)
    }

    /// Shows the git folder read-only and without `credentials`, through the new folder `copy`. It takes a sandbox with
    /// mounts. A mount on the one file would not do: git replaces `config` to change it, and that ends the mount.
    pub fn show_without_credentials(
        &self,
        copy: &Path,
        credentials: &StoredCredentials,
        files: &mut FileRules,
    ) -> Result<(), Failure> {
        if credentials.is_empty() {
            return Ok(());
        }
        let (git_dir, common_dir) = self.real_git_dirs()?;
        files.read_substitute(&common_dir, copy);
        let mut copier = Copier { credentials, files };
        copier.hide_holders_outside(&common_dir);
        copier.fill(&common_dir, copy, &SNAPSHOT)?;
        copier.add_worktree(&git_dir, &common_dir, copy)
    }

    fn real_git_dirs(&self) -> Result<(PathBuf, PathBuf), Failure> {
        match git_dirs_of(self.root()) {
            Some(both) => Ok(both),
            None => Ok((self.git_dir()?.canonicalize()?, self.common_dir()?.canonicalize()?)),
        }
    }
}

/// Makes copies of git folders for one sandbox.
pub(super) struct Copier<'a> {
    /// What no copy holds.
    pub credentials: &'a StoredCredentials,
    pub files: &'a mut FileRules,
}

impl Copier<'_> {
    /// Makes the folder `copy`, and shows it at the shared git folder, to be written.
    pub fn show_writable(&mut self, common_dir: &Path, copy: &Path, folders: &Folders) -> Result<(), Failure> {
        self.hide_holders_outside(common_dir);
        self.show_inner(common_dir, copy, folders)
    }

    /// The same for a worktree's git folder, which lies in the shared one.
    pub fn show_inner(&mut self, git_dir: &Path, copy: &Path, folders: &Folders) -> Result<(), Failure> {
        self.files.write_private(git_dir, copy);
        self.fill(git_dir, copy, folders)
    }

    /// Lets git lock the ref in `file`, as even a `git reset --hard` does that leaves it where it is. lint-staged undoes its
    /// edits with one. The ref itself stays the real one, to be read.
    pub fn let_lock(&mut self, file: &Path, copy: &Path) -> Result<(), Failure> {
        let Some(folder) = file.parent() else { return Ok(()) };
        self.show_inner(folder, copy, &Folders { written: &[], copied: &[] })?;
        self.files.read(file);
        Ok(())
    }

    fn hide_holders_outside(&mut self, common_dir: &Path) {
        for file in self.credentials.files().filter(|file| !file.starts_with(common_dir)) {
            self.files.hide(file);
        }
    }

    /// Adds the git folder of a linked worktree to the `copy` of the shared one.
    fn add_worktree(&mut self, git_dir: &Path, common_dir: &Path, copy: &Path) -> Result<(), Failure> {
        match git_dir.strip_prefix(common_dir) {
            _ if git_dir == common_dir => Ok(()),
            Ok(inside) => self.add_folder(git_dir, &copy.join(inside)),
            Err(_) => {
                self.files.read(git_dir);
                Ok(())
            }
        }
    }

    /// Shows `folder` itself at the place `copy`, unless there are credentials in it.
    fn add_folder(&mut self, folder: &Path, copy: &Path) -> Result<(), Failure> {
        if self.credentials.lie_in(folder) {
            return self.fill(folder, copy, &SNAPSHOT);
        }
        fs::create_dir_all(copy)?;
        // A bare repository may have its working trees inside it.
        if !folder.join(".git").exists() {
            self.files.read(folder);
        }
        Ok(())
    }

    /// Copies the files of `from`, and shows its folders.
    fn fill(&mut self, from: &Path, copy: &Path, folders: &Folders) -> Result<(), Failure> {
        fs::create_dir_all(copy)?;
        let entries = match fs::read_dir(from) {
            // Git removes a folder of refs with its last one.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let (name, path, kind) = (entry.file_name(), entry.path(), entry.file_type()?);
            let is = |names: &[&str]| names.iter().any(|known| name == *known);
            if is(&LEFT_OUT) || path.extension().is_some_and(|ending| ending == "lock") {
                continue;
            }
            let to = copy.join(&name);
            if let Some(settings) = self.credentials.cleaned(&path) {
                fs::write(to, settings)?;
            } else if kind.is_symlink() {
                symlink(fs::read_link(&path)?, to)?;
            } else if kind.is_file() && !self.credentials.lie_in(&path) {
                match fs::copy(&path, to) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    copied => _ = copied?,
                }
            } else if is(folders.written) {
                self.files.write(&path);
            } else if is(folders.copied) {
                self.fill(&path, &to, folders)?;
            } else if kind.is_dir() {
                self.add_folder(&path, &to)?;
            }
        }
        Ok(())
    }
}

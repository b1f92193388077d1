//! Shows confined code a copy in the place of a git folder, so that what it writes there does not last.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use rondo_machine::Failure;
use rondo_sandbox::confine::FileRules;

use crate::Repo;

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

impl Repo {
    /// Lets `setup` in this linked worktree change git's settings and install hooks, as many a `prepare` script does, in
    /// the new folder `copy`. It takes a sandbox with mounts.
    pub fn show_copy_of_settings(&self, copy: &Path, files: &mut FileRules) -> Result<(), Failure> {
        let (git_dir, common_dir) = (self.git_path(".")?.canonicalize()?, self.common_dir()?.canonicalize()?);
        if git_dir != common_dir {
            show_copy(&common_dir, copy, &Folders { written: &[], copied: &["hooks"] }, files)?;
            files.read(&git_dir);
        }
        Ok(())
    }
}

/// Makes the folder `copy`, and shows it at `git_dir`.
pub(super) fn show_copy(git_dir: &Path, copy: &Path, folders: &Folders, files: &mut FileRules) -> Result<(), Failure> {
    files.write_private(git_dir, copy);
    fill(git_dir, copy, folders, files)
}

/// Copies the files of `from`, and shows its folders.
fn fill(from: &Path, copy: &Path, folders: &Folders, files: &mut FileRules) -> Result<(), Failure> {
    fs::create_dir(copy)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, path, kind) = (entry.file_name(), entry.path(), entry.file_type()?);
        let is = |names: &[&str]| names.iter().any(|known| name == *known);
        if is(&LEFT_OUT) || path.extension().is_some_and(|ending| ending == "lock") {
            continue;
        }
        if kind.is_symlink() {
            symlink(fs::read_link(&path)?, copy.join(&name))?;
        } else if kind.is_file() {
            match fs::copy(&path, copy.join(&name)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                copied => _ = copied?,
            }
        } else if is(folders.written) {
            files.write(&path);
        } else if is(folders.copied) {
            fill(&path, &copy.join(&name), folders, files)?;
        } else if kind.is_dir() {
            files.read(&path);
        }
    }
    Ok(())
}

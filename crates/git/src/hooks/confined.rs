//! Runs hooks confined, while git itself runs outside with the keys that it signs and pushes with.
//!
//! Git is given a folder of scripts, each of which starts the real hook in a sandbox.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_machine::Failure;
use rondo_sandbox::confine::{FileRules, Mechanism};
use tempfile::TempDir;

use super::copies::{Copier, Folders, MESSAGE};
use super::is_hook;
use super::script::Script;
use crate::{Repo, StoredCredentials};

/// A hook adds objects with `git add` or `git stash`. The refs that it writes do not last.
const FOLDERS: Folders = Folders { written: &["objects", "lfs"], copied: &["refs", "reftable"] };

pub(crate) const LEFT_STASHES: &str = "refs/rondo/hook-stashes";

/// Makes the sandbox for a repository's hooks.
pub trait HookConfiner: Send + Sync {
    /// A folder that no confined program reaches, and whose files can be run.
    fn folder(&self) -> PathBuf;

    /// Calls `work` with a command that runs in the sandbox the program that is added to its arguments.
    fn confine(
        &self,
        hooks: &ConfinedHooks,
        work: &mut dyn FnMut(&Command) -> Result<(), Failure>,
    ) -> Result<(), Failure>;
}

/// The hooks of one call of git.
pub struct ConfinedHooks<'a> {
    pub repo: &'a Repo,
    /// Where the real hooks are.
    folder: PathBuf,
    index: Option<&'a Path>,
    git_dir: PathBuf,
    common_dir: PathBuf,
    /// Holds the scripts, and the hooks' copies of the git folders.
    stage: TempDir,
}

impl<'a> ConfinedHooks<'a> {
    pub(super) fn new(
        repo: &'a Repo,
        folder: PathBuf,
        index: Option<&'a Path>,
        confiner: &dyn HookConfiner,
    ) -> Result<Self, Failure> {
        fs::create_dir_all(confiner.folder())?;
        let (git_dir, common_dir) = (repo.git_dir()?.canonicalize()?, repo.common_dir()?.canonicalize()?);
        Ok(Self { repo, folder, index, git_dir, common_dir, stage: tempfile::tempdir_in(confiner.folder())? })
    }

    /// Calls `work` with the folder of the scripts for `names`.
    pub(super) fn serve<T>(
        &self,
        names: &[&str],
        confiner: &dyn HookConfiner,
        work: impl FnOnce(&Path) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let scripts = self.stage.path().join("hooks");
        fs::create_dir(&scripts)?;
        let (mut work, mut result) = (Some(work), None);
        let confined = confiner.confine(self, &mut |sandboxed| {
            let git = self.repo.command("git", &[], []).remote();
            let (message, copy_of_git_dir) = (self.git_dir.join(MESSAGE), self.copy_of(&self.git_dir));
            for name in names.iter().filter(|name| is_hook(&self.folder.join(name))) {
                let is_about_message = name.ends_with("commit-msg") && copy_of_git_dir.exists();
                let script = Script {
                    sandboxed,
                    git: git.as_command(),
                    hook: &self.folder.join(name),
                    message: &message,
                    copy_of_message: Some(copy_of_git_dir.join(MESSAGE)).filter(|_| is_about_message),
                    index: self.index,
                };
                script.write(&scripts.join(name))?;
            }
            result = work.take().map(|work| work(&scripts)).transpose()?;
            Ok(())
        });
        self.keep_stash()?;
        confined?;
        Ok(result.ok_or_else(|| std::io::Error::other("the hooks' sandbox was never opened"))?)
    }

    /// Adds what hooks need to the rules for their working tree.
    pub fn grant(
        &self,
        files: &mut FileRules,
        mechanism: &Mechanism,
        credentials: &StoredCredentials,
    ) -> Result<(), Failure> {
        match self.repo.hooks_path()? {
            Some(named) if named.is_absolute() => files.read(&named),
            // Husky's hooks, in `.husky/_`, run the scripts in `.husky`.
            Some(named) => {
                let checkout = self.repo.main_root()?.canonicalize()?;
                let top = named.components().find(|part| part.as_os_str() != ".").map(|top| checkout.join(top));
                if let Some(top) =
                    top.filter(|top| top.canonicalize().is_ok_and(|real| real.parent() == Some(&checkout)))
                {
                    files.read(&top);
                }
            }
            None => {}
        }
        // A hook is often a link to a script in the checkout. One in the working tree may be an agent's.
        if self.folder.starts_with(&self.common_dir) || !self.folder.starts_with(self.repo.root()) {
            let hooks = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
            hooks.filter(|hook| hook.is_file() && is_hook(hook)).for_each(|hook| files.read(&hook));
        }
        if mechanism.has_mounts() {
            // In copies, so that a hook can stash and keep notes there, and none of it lasts.
            let mut copier = Copier { credentials, files };
            copier.show_writable(&self.common_dir, &self.copy_of(&self.common_dir), &FOLDERS)?;
            if self.git_dir != self.common_dir {
                copier.show_inner(&self.git_dir, &self.copy_of(&self.git_dir), &FOLDERS)?;
            }
            if self.index.is_some()
                && let Some(file) = self.file_of_branch()?
            {
                copier.let_lock(&file, &self.stage.path().join("branches"))?;
            }
            files.protect(&self.common_dir.join("objects/info"));
            if let Some(folder) = self.index.and_then(Path::parent) {
                files.write(folder);
            }
        } else {
            files.write(&self.common_dir);
            for path in self.repo.settings_files()? {
                files.protect(&path);
            }
        }
        Ok(())
    }

    /// The file that holds the branch which is checked out, if refs are files. A branch that git has packed gets one again.
    fn file_of_branch(&self) -> Result<Option<PathBuf>, Failure> {
        let folder = self.common_dir.join("refs/heads");
        let (Some(branch), Some(head), true) = (self.repo.branch()?, self.repo.head()?, folder.is_dir()) else {
            return Ok(None);
        };
        let file = folder.join(branch);
        if !file.exists() {
            file.parent().map(fs::create_dir_all).transpose()?;
            let mut new = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&folder)?;
            writeln!(new, "{head}")?;
            new.as_file().sync_all()?;
            // It fails if git has written the file meanwhile.
            let _ = new.persist_noclobber(&file);
        }
        Ok(Some(file))
    }

    /// Gives a stash that a hook has left in its copy of the refs a ref that lasts.
    fn keep_stash(&self) -> Result<(), Failure> {
        let file = self.copy_of(&self.common_dir).join("refs/stash");
        if !file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() < 100) {
            return Ok(());
        }
        let stash = fs::read_to_string(file).unwrap_or_default();
        let stash = stash.trim();
        if stash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            self.repo.git(["update-ref", &format!("{LEFT_STASHES}/{stash}"), stash]).output()?;
        }
        Ok(())
    }

    fn copy_of(&self, git_dir: &Path) -> PathBuf {
        self.stage.path().join(if git_dir == self.common_dir { "common" } else { "own" })
    }
}

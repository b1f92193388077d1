//! Runs git with the repository's hooks, or without any.

use std::path::PathBuf;

use rondo_machine::Failure;

use crate::Repo;
use crate::command::GitCommand;

/// The setting under which git finds no hook.
pub(crate) const NO_HOOKS: &str = "core.hooksPath=/dev/null";

impl Repo {
    /// The folder of the hooks that apply here. Where `core.hooksPath` names an ignored folder, as husky's does, a
    /// worktree lacks it, and the checkout's serves.
    pub(crate) fn hooks_folder(&self) -> Result<PathBuf, Failure> {
        let folder = self.git_path("hooks")?;
        match folder.strip_prefix(&self.root) {
            Ok(inside) if !folder.exists() => Ok(self.main_root()?.join(inside)),
            _ => Ok(folder),
        }
    }

    /// The setting that has git run the hooks in [`Self::hooks_folder`].
    pub(crate) fn hooks_setting(&self) -> Result<String, Failure> {
        Ok(format!("core.hooksPath={}", self.hooks_folder()?.display()))
    }

    /// A supervised `git` command that runs the repository's hooks.
    pub(crate) fn git_with_hooks<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Result<GitCommand, Failure> {
        let (setting, arguments): (_, Vec<&str>) = (self.hooks_setting()?, arguments.into_iter().collect());
        Ok(self.git(["-c", &setting].into_iter().chain(arguments)).watched())
    }

    /// A `git` command for Rondo's own bookkeeping, which no hook is there for.
    pub(crate) fn git_without_hooks<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> GitCommand {
        self.git(["-c", NO_HOOKS].into_iter().chain(arguments))
    }
}

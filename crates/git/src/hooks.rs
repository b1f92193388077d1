//! Runs git with the repository's hooks, or without any.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rondo_machine::Failure;

use crate::Repo;
use crate::command::{GitCommand, GitOutput};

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

    /// Runs one hook as git would, for work that Rondo does in git's place. `None` if there is no such hook.
    pub(crate) fn run_hook(&self, name: &str, arguments: &[&str], input: &str) -> Result<Option<GitOutput>, Failure> {
        let hook = self.hooks_folder()?.join(name);
        if !hook.metadata().is_ok_and(|hook| hook.permissions().mode() & 0o111 != 0) {
            return Ok(None);
        }
        // Through a shell, which also runs a script that names no interpreter.
        let mut command = self.command("sh", &["-c", r#""$0" "$@" >&2"#], []).arg(hook);
        for argument in arguments {
            command = command.arg(argument);
        }
        command.stdin(input).watched().output().map(Some)
    }

    /// A `git` command for Rondo's own bookkeeping, which no hook is there for.
    pub(crate) fn git_without_hooks<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> GitCommand {
        self.git(["-c", NO_HOOKS].into_iter().chain(arguments))
    }
}

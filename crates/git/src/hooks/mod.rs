//! Runs git with the repository's hooks. Every other call of git runs none.

mod confined;
mod copies;
mod refusal;
mod script;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure};

pub(crate) use self::confined::LEFT_STASHES;
pub use self::confined::{ConfinedHooks, HookConfiner};
pub(crate) use self::refusal::{lacks_a_program, refusal};
use crate::Repo;
use crate::command::GitOutput;

/// The setting under which git finds no hook.
pub(crate) const NO_HOOKS: &str = "core.hooksPath=/dev/null";
/// The hooks that `git commit` runs.
pub(crate) const OF_COMMIT: &[&str] =
    &["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-index-change", "reference-transaction"];
/// The hooks that `git push` runs.
pub(crate) const OF_PUSH: &[&str] = &["pre-push", "reference-transaction"];
/// The hooks that Rondo runs itself, for work that it does in git's place.
const OF_LANDING: &[&str] = &["pre-rebase", "post-rewrite", "post-merge"];

/// The setting that has git run the hooks in `folder`.
pub(crate) fn hooks_in(folder: &Path) -> String {
    format!("core.hooksPath={}", folder.display())
}

/// Whether git would run `file` as a hook.
pub(crate) fn is_hook(file: &Path) -> bool {
    file.metadata().is_ok_and(|hook| hook.permissions().mode() & 0o111 != 0)
}

impl Repo {
    /// The folder of the hooks that apply here. Where `core.hooksPath` names an ignored folder, as husky's does, a
    /// worktree lacks it, and the checkout's serves.
    pub(crate) fn hooks_folder(&self) -> Result<PathBuf, Failure> {
        let Some(named) = self.hooks_path()? else { return Ok(self.common_dir()?.join("hooks")) };
        let folder = self.root.join(&named);
        if named.is_relative() && !folder.exists() { Ok(self.main_root()?.join(named)) } else { Ok(folder) }
    }

    /// `core.hooksPath`, as the user has set it.
    fn hooks_path(&self) -> Result<Option<PathBuf>, Failure> {
        let output = self.command("git", &[], ["config", "--type=path", "core.hooksPath"]).output()?;
        if output.code == Some(1) { Ok(None) } else { Ok(Some(output.checked()?.path())) }
    }

    /// The Python that pre-commit has written into the hook which the user installed, if it is still there.
    pub fn python_of_pre_commit(&self) -> Result<Option<PathBuf>, Failure> {
        // Only there is a hook the user's own.
        if self.hooks_path()?.is_some() {
            return Ok(None);
        }
        let folder = self.common_dir()?.join("hooks");
        let scripts = [OF_COMMIT, OF_PUSH]
            .concat()
            .into_iter()
            .filter_map(|name| std::fs::read_to_string(folder.join(name)).ok());
        let named = |script: String| {
            Some(script.lines().find_map(|line| line.strip_prefix("INSTALL_PYTHON="))?.trim_matches('\'').into())
        };
        Ok(scripts.filter_map(named).find(|python: &PathBuf| python.is_absolute() && python.is_file()))
    }

    /// Whether committing or landing here runs a hook, a filter or a merge driver.
    pub fn runs_programs(&self) -> Result<bool, Failure> {
        let folder = self.hooks_folder()?;
        let has_hook = [OF_COMMIT, OF_PUSH, OF_LANDING].concat().iter().any(|name| is_hook(&folder.join(name)));
        Ok(has_hook || !self.drivers().is_empty())
    }

    /// Gives `work` a folder in which those of the hooks `names` are that the repository has. They run confined if this
    /// repository's options say so. `index` is the one that they are to work on, alone in its folder.
    pub(crate) fn with_hooks<T>(
        &self,
        names: &[&str],
        index: Option<&Path>,
        work: impl FnOnce(&Path) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let folder = self.hooks_folder()?;
        match self.options.as_ref().and_then(|options| options.hook_confiner.as_ref()) {
            None => work(&folder),
            Some(_) if !names.iter().any(|name| is_hook(&folder.join(name))) => work(Path::new("/dev/null")),
            Some(confiner) => ConfinedHooks::new(self, folder, index, &**confiner)?.serve(names, &**confiner, work),
        }
    }

    /// Whether a hook judges the messages of commits.
    pub fn has_message_hook(&self) -> Result<bool, Failure> {
        Ok(is_hook(&self.hooks_folder()?.join("commit-msg")))
    }

    /// Fails if that hook refuses `message`. It overwrites git's file for the message, so it is not for a person's checkout.
    pub fn try_message(&self, message: &str) -> Result<(), Failure> {
        let file = self.git_dir()?.canonicalize()?.join(copies::MESSAGE);
        std::fs::write(&file, format!("{message}\n"))?;
        match self.run_hook("commit-msg", &[&file.to_string_lossy()], "")? {
            Some(output) if !output.succeeded() => {
                let summary = format!("the commit-msg hook refuses a message such as `{message}`");
                Err(refusal(Code::Failed, &summary, &output.stderr))
            }
            _ => Ok(()),
        }
    }

    /// Runs one hook as git would, for work that Rondo does in git's place. `None` if there is no such hook.
    pub(crate) fn run_hook(&self, name: &str, arguments: &[&str], input: &str) -> Result<Option<GitOutput>, Failure> {
        self.with_hooks(&[name], None, |folder| {
            if !is_hook(&folder.join(name)) {
                return Ok(None);
            }
            // Through a shell, which also runs a script that names no interpreter.
            let mut command = self.command("sh", &["-c", r#""$0" "$@" >&2"#], []).arg(folder.join(name));
            for argument in arguments {
                command = command.arg(argument);
            }
            command.stdin(input).watched().output().map(Some)
        })
    }
}

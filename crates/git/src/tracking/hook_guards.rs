//! What a repository's hooks must not make of a commit, and why they have refused one.

use rondo_machine::{Checkpoint, Code, Failure};

use super::path::{Paths, TreePath, names};
use super::record::Record;
use super::rescue::Uncommitted;
use super::{Owner, Tracker};
use crate::command::GitOutput;
use crate::hooks::{self, is_hook};
use crate::{Repo, some_of};

impl Tracker {
    /// Takes back a commit of `tree` if hooks have taken `work` out of it, and fails. Either way, nothing stays lost.
    pub(super) fn refuse_losses(&self, work: &Uncommitted, tree: &str, before: &Checkpoint) -> Result<(), Failure> {
        let Some(failure) = self.loss_to_hooks(work, tree, &before.head)? else { return work.put_back_after_commit() };
        work.put_back_all()?;
        self.repo.move_head("HEAD", &before.head)?;
        Err(failure)
    }

    /// Why the commit that was just made on `parent` must not stand, if hooks have taken `work` out of its `tree`.
    fn loss_to_hooks(&self, work: &Uncommitted, tree: &str, parent: &str) -> Result<Option<Failure>, Failure> {
        let repo = &self.repo;
        let altered = repo.paths_between(tree, "HEAD")?;
        if altered.is_empty() {
            return Ok(None);
        }
        let failure = |code, deed: &str, files: &Paths, remedy: &str| {
            let message = format!("a hook {deed}, so the commit was taken back: {}", some_of(&names(files)));
            Failure::new(code, message).with_hint(format!("the files are restored; {remedy}, then resume the run"))
        };
        if work.is_stashed()? {
            let remedy = "have the hook pop its stash whatever it finds";
            return Ok(Some(failure(Code::Setup, "left files of the change in a stash", &altered, remedy)));
        }
        let committed = repo.paths_between(parent, "HEAD")?;
        let mut undone = work.undone(&(&altered - &committed))?;
        if committed.is_empty() {
            undone = work.gone(&altered)?;
        }
        let remedy = "undo those edits if the hook is right, or else mend the hook";
        Ok((!undone.is_empty()).then(|| failure(Code::SentBack, "undid every edit to some files", &undone, remedy)))
    }

    /// Takes back a commit to which a hook has added what is never part of the change, and fails.
    pub(super) fn refuse_additions(
        &self,
        record: &Record,
        before: &Checkpoint,
        after: &Checkpoint,
    ) -> Result<(), Failure> {
        let committed = self.repo.paths_between(&before.head, &after.head)?;
        let is_barred =
            |path: &TreePath| path.is_under(&record.made) || record.foreign.contains(path) || record.is_withheld(path);
        let added: Paths = committed.into_iter().filter(is_barred).collect();
        if added.is_empty() {
            return Ok(());
        }
        self.repo.move_head(&after.head, &before.head)?;
        let message = format!(
            "a hook added files that the run did not write, so the commit was taken back: {}",
            some_of(&names(&added))
        );
        Err(Failure::new(Code::Policy, message)
            .with_hint("have the hook stage only the files that are being committed, then resume the run"))
    }

    /// Takes back a commit from which a hook has taken files of `tree` that are still changed, and fails.
    pub(super) fn refuse_unstaged(
        &self,
        now: &Record,
        tree: &str,
        before: &Checkpoint,
        after: &Checkpoint,
    ) -> Result<(), Failure> {
        let offered = self.repo.paths_between(&before.head, tree)?;
        let committed = self.repo.paths_between(&before.head, &after.head)?;
        let lacking = &(&offered - &committed) & &now.uncommitted;
        if lacking.is_empty() {
            return Ok(());
        }
        self.repo.move_head(&after.head, &before.head)?;
        let message =
            format!("a hook unstaged files of the change, so the commit was taken back: {}", some_of(&names(&lacking)));
        Err(Failure::new(Code::Setup, message)
            .with_hint("have the hook leave them staged, as `git stash pop --index` does, then resume the run"))
    }

    /// Why `git commit` failed: for want of an identity, through a hook, or by itself.
    pub(super) fn refused_commit(&self, output: &GitOutput) -> Result<Failure, Failure> {
        let repo = &self.repo;
        repo.require_identity()?;
        // Git writes the message to this file once `pre-commit` has passed.
        let is_about_message = self.git_dir.join("COMMIT_EDITMSG").exists();
        let mut hooks = if is_about_message { vec!["prepare-commit-msg", "commit-msg"] } else { vec!["pre-commit"] };
        let folder = repo.hooks_folder()?;
        hooks.retain(|name| is_hook(&folder.join(name)));
        // Git's own errors exit with 128; a hook's refusal, with 1.
        if hooks.is_empty() || output.code != Some(1) {
            return Ok(output.failure("`git commit` failed"));
        }
        let (code, what, hint) = if is_about_message {
            let hint = "make `commit_message` under [workflow] in config.toml fit the hook, as in \
                \"fix: {{ title | lower }}\", then resume the run";
            (Code::Setup, "the commit's message", hint.to_owned())
        } else if hooks::lacks_a_program(&output.stderr) {
            (
                Code::Setup,
                "the commit",
                "install what the hook needs, or have `setup` do so, then resume the run".into(),
            )
        } else {
            // In the checkout, a file that both have edited is never committed.
            let then = if self.owner() == Owner::User { ", and commit the files that you edit" } else { "" };
            let hint = format!("fix what it reports in {}{then}, then resume the run", repo.root.display());
            (Code::SentBack, "the commit", hint)
        };
        let summary = format!("the {} hook refused {what}", hooks.join(" or "));
        Ok(hooks::refusal(code, &summary, &output.stderr).with_hint(hint))
    }
}

impl Repo {
    /// The files that two trees or commits do not agree on.
    fn paths_between(&self, from: &str, to: &str) -> Result<Paths, Failure> {
        let listed = self.git(["diff-tree", "-r", "--name-only", "-z", from, to]).run()?;
        Ok(listed.entries().map(TreePath::new).collect())
    }

    /// Moves the branch from one commit back to another, or to before its first if that is the empty tree.
    pub(super) fn move_head(&self, from: &str, to: &str) -> Result<(), Failure> {
        match self.resolve(to)? {
            Some(_) => self.git(["update-ref", "HEAD", to, from]).run().map(drop),
            None => self.git(["update-ref", "-d", "HEAD", from]).run().map(drop),
        }
    }
}

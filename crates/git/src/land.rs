//! Rebases a branch and fast-forwards its base. Either happens whole or not at all.

use std::fs;

use rondo_machine::{Code, Failure};

use crate::command::terminated;
use crate::{Repo, RepoLock, some_of};

/// The file that tells a rebase that Rondo began, which it may abort, from a person's. It holds the branch's name.
const REBASING: &str = "rondo-rebasing";

impl Repo {
    /// The branch that is checked out, after undoing a rebase that was cut off.
    pub fn settled_branch(&self, lock: &RepoLock) -> Result<String, Failure> {
        if let Ok(branch) = fs::read_to_string(self.git_path(REBASING)?) {
            self.clear_locks(&branch)?;
            self.undo_rebase(lock)?;
        }
        self.recover()?;
        let root = self.root.display();
        if self.is_rebasing()? {
            return Err(Failure::new(Code::Conflict, format!("a rebase is unfinished in {root}"))
                .with_hint("run `git rebase --continue` or `git rebase --abort` there, then resume the run"));
        }
        self.refuse_mid_merge()?;
        self.branch()?.ok_or_else(|| {
            Failure::new(Code::Setup, format!("{root} is not on a branch")).with_hint("run `git switch BRANCH` there")
        })
    }

    /// Fails during a merge, cherry-pick or revert, which a commit would conclude, conflict markers and all.
    pub(crate) fn refuse_mid_merge(&self) -> Result<(), Failure> {
        let git_dir = self.git_path(".")?;
        for (file, verb) in [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
            if git_dir.join(file).exists() {
                return Err(Failure::new(Code::Conflict, format!("a {verb} is unfinished in {}", self.root.display()))
                    .with_hint(format!("finish it or run `git {verb} --abort` there, then resume the run")));
            }
        }
        Ok(())
    }

    /// Whether a rebase is unfinished here.
    fn is_rebasing(&self) -> Result<bool, Failure> {
        let git_dir = self.git_path(".")?;
        Ok(["rebase-merge", "rebase-apply"].iter().any(|state| git_dir.join(state).exists()))
    }

    /// Aborts Rondo's own rebase, if that is unfinished, and removes its marker.
    fn undo_rebase(&self, _: &RepoLock) -> Result<(), Failure> {
        // Git cannot abort a rebase that was cut off while writing its own state, before any file changed.
        if self.is_rebasing()? && !self.git(["rebase", "--abort"]).output()?.succeeded() {
            self.git(["rebase", "--quit"]).run()?;
        }
        Ok(fs::remove_file(self.git_path(REBASING)?)?)
    }

    /// Whether [`Self::rebase`] would have commits to move.
    pub fn needs_rebase(&self, branch: &str, base: &str, onto: &str) -> Result<bool, Failure> {
        Ok(self.dropped_fork(branch, base)?.is_some() || !self.holds("HEAD", onto)?)
    }

    /// Puts the commits of `branch`, which is checked out, on top of `onto`. People know that commit as `base`.
    /// Nothing may be uncommitted.
    pub fn rebase(&self, branch: &str, base: &str, onto: &str, lock: &RepoLock) -> Result<(), Failure> {
        let (fork, dropped) = (self.fork(branch)?, self.dropped_fork(branch, base)?);
        if dropped.is_some() || !self.holds("HEAD", onto)? {
            fs::write(self.git_path(REBASING)?, branch)?;
            let result = self.run_rebase(branch, base, onto, dropped.as_deref());
            self.undo_rebase(lock)?;
            result?;
        }
        match fork {
            Some(fork) if self.holds(onto, &fork)? || !self.holds("HEAD", &fork)? => self.set_fork(branch, onto),
            _ => Ok(()),
        }
    }

    /// The commit that `branch` started from, if `base` once held it and has lost it to a reset, an amend or a rebase.
    /// Its reflog tells.
    fn dropped_fork(&self, branch: &str, base: &str) -> Result<Option<String>, Failure> {
        let Some(fork) = self.fork(branch)? else { return Ok(None) };
        let point = self.git(["merge-base", "--fork-point", "--end-of-options", base, "HEAD"]).output()?;
        let is_dropped = point.succeeded() && self.holds(&point.line(), &fork)? && !self.holds(base, &fork)?;
        Ok(if is_dropped { Some(fork) } else { None })
    }

    /// Runs `git rebase`, and names the files of a conflict. Commits up to `dropped` are left behind, or they would
    /// come back to the base along with the branch's own.
    fn run_rebase(&self, branch: &str, base: &str, onto: &str, dropped: Option<&str>) -> Result<(), Failure> {
        let settings = ["-c", "rebase.updateRefs=false", "-c", "rerere.enabled=false"];
        let rebase =
            ["rebase", "--quiet", "--no-autostash", "--no-autosquash", "--onto", onto, dropped.unwrap_or(onto)];
        let output = self.git_with_hooks(settings.into_iter().chain(rebase))?.output()?;
        if output.succeeded() {
            return Ok(());
        }
        let files = self.git(["diff", "--name-only", "--diff-filter=U", "-z"]).run()?.names();
        if files.is_empty() {
            self.require_identity()?;
            return Err(output.failure(&format!("cannot rebase `{branch}` onto `{base}`")));
        }
        let message = format!("`{branch}` conflicts with `{base}` in {}; nothing was merged", some_of(&files));
        let target = match dropped {
            Some(fork) => format!("--onto {base} {fork}"),
            None => base.to_owned(),
        };
        let hint =
            format!("run `git rebase {target}` in {}, resolve the conflict, then resume the run", self.root.display());
        Err(Failure::new(Code::Conflict, message).with_hint(hint))
    }

    /// Moves `base` from `from` up to `HEAD`, along with its files if it is checked out.
    pub fn fast_forward(&self, branch: &str, base: &str, from: &str, lock: &RepoLock) -> Result<(), Failure> {
        let to = self.first_commit_made()?;
        // Not watched: a stop must not leave the user's files half updated.
        let output = match self.checkout_of(base, lock)? {
            Some(root) => {
                let checkout = Self { root, options: self.options.clone() };
                checkout.refuse_overwrite(branch, from, &to)?;
                let careful = ["--no-squash", "--no-autostash", "--no-overwrite-ignore"];
                checkout.git(["merge", "--quiet", "--ff-only"].into_iter().chain(careful)).arg(&to).output()?
            }
            // Unlike `update-ref`, this refuses a branch that is being rebased or bisected.
            None => {
                let only_the_ref = ["--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
                let refspec = format!("refs/heads/{branch}:refs/heads/{base}");
                self.git(["fetch"].into_iter().chain(only_the_ref)).arg(".").arg(refspec).output()?
            }
        };
        if output.succeeded() {
            return Ok(());
        }
        let failure = output.failure(&format!("cannot fast-forward `{base}`"));
        Err(Failure { code: Code::Conflict, ..failure }
            .with_hint(format!("the work is safe on `{branch}`; resume the run to try again")))
    }

    /// Fails if moving from `from` to `to` would overwrite uncommitted or ignored files. Git refuses too, but it would
    /// bring back a file that the user has deleted, and it names no file in its reason.
    fn refuse_overwrite(&self, branch: &str, from: &str, to: &str) -> Result<(), Failure> {
        let mut files = self.changed_files(from, to)?;
        let dirty = self.dirty_files()?;
        let mut ignored = self.ignored(&files)?;
        ignored.retain(|file| self.root.join(file).exists());
        files.retain(|file| dirty.contains(file));
        // Those that are as the merge would leave them lose nothing: a cut-off merge wrote them, or the work began with them.
        let differing = if files.is_empty() { Vec::new() } else { self.changed_files(&self.write_tree()?, to)? };
        let (mut files, same): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| differing.contains(file));
        files.extend(ignored);
        if files.is_empty() {
            if !same.is_empty() {
                self.git(["update-index", "--add", "--remove", "-z", "--stdin"]).stdin(terminated(same, "")).run()?;
            }
            return Ok(());
        }
        let message =
            format!("merging would overwrite your uncommitted {} in {}", some_of(&files), self.root.display());
        Err(Failure::new(Code::Conflict, message)
            .with_hint(format!("commit or stash that, then resume the run; its work is safe on `{branch}`")))
    }
}

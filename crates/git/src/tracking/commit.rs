//! Commits that hold exactly the change and happen once, and what must hold before they are delivered.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::PoisonError;

use rondo_machine::{Checkpoint, Code, Failure, Omission};

use super::index::Index;
use super::path::{TreePath, names};
use super::record::Record;
use super::rescue::Uncommitted;
use super::{Author, Owner, Seen, Tracker};
use crate::command::{GitOutput, terminated};
use crate::hooks::{self, hooks_in};
use crate::{Repo, some_of};

/// The trailer that carries a commit's key.
const TRAILER: &str = "Rondo-Step";
/// How far back to look for a commit that a cut-off step made.
const RECENT: &str = "--max-count=200";

/// The line of a commit's message that carries `key`.
pub(crate) fn key_line(key: &str) -> String {
    format!("{TRAILER}: {key}")
}

/// A commit to make.
#[derive(Clone, Copy)]
pub struct NewCommit<'a> {
    /// Which files of the change go in. Unset: all.
    pub only: Option<&'a dyn Fn(&str) -> bool>,
    pub message: &'a str,
    /// Tells this commit from others, so that it is made once.
    pub key: &'a str,
    /// Whether it only keeps work from being lost. Such a commit passes no hooks, and leaves out what it must.
    pub is_bookkeeping: bool,
}

/// A commit that [`Tracker::commit`] made or found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub sha: String,
    pub files: Vec<String>,
    /// False if an earlier call with the same key made it.
    pub fresh: bool,
}

/// How one try at a commit has ended.
#[derive(PartialEq, Eq)]
enum Attempt {
    Made,
    /// `HEAD` holds the change already.
    Nothing,
    /// A hook has edited the change, and there is no commit.
    Edited,
}

impl Tracker {
    /// Commits the change through the repository's hooks, and leaves all other work as it is. If a hook edits the
    /// change, that is staged and tried once more. If `pre-commit` refuses the files, the code is [`Code::SentBack`].
    ///
    /// With nothing to commit it gives the commit that already carries the key, if there is one.
    pub fn commit(&self, new: NewCommit, seen: Option<&Seen>) -> Result<Option<Commit>, Failure> {
        let repo = &self.repo;
        repo.recover()?;
        repo.refuse_mid_merge()?;
        let _lock = self.lock()?;
        let mut attempt = self.try_commit(new, seen, false)?;
        if attempt == Attempt::Edited {
            attempt = self.try_commit(new, None, true)?;
        }
        let fresh = attempt == Attempt::Made;
        let sha = if fresh { repo.head()? } else { repo.commit_with(new.key)? };
        let Some(sha) = sha else { return Ok(None) };
        let files = repo.git(["diff-tree", "-r", "--root", "--no-commit-id", "--name-only", "-z", &sha]).run()?;
        // The real index still holds the old versions, which would read as a staged revert.
        if !files.stdout.is_empty() {
            let reset = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
            repo.git(reset).stdin(terminated(files.entries(), ":(literal)")).run()?;
        }
        Ok(Some(Commit { sha, files: files.names(), fresh }))
    }

    fn try_commit(&self, new: NewCommit, seen: Option<&Seen>, is_last_try: bool) -> Result<Attempt, Failure> {
        let repo = &self.repo;
        let wanted = |path: &TreePath| new.only.is_none_or(|only| only(&path.to_string()));
        let (look, at) = self.look_unless_seen(seen)?;
        if !new.is_bookkeeping {
            self.refuse_strays(&at)?;
            self.refuse_omissions(&look.record, &wanted)?;
            self.refuse_other_writers(&look.writers)?;
        }
        let index = look.index_of_change(&at.head, &wanted)?;
        let (tree, before) = (index.write_tree()?, look.record.clone());
        let runs_programs = repo.runs_programs()?;
        let at_risk = (runs_programs && !new.is_bookkeeping).then(|| Uncommitted::of(&look, &at.head)).transpose()?;
        self.save((look, at.clone()))?;
        if tree == repo.head_tree()? {
            return Ok(Attempt::Nothing);
        }
        if !new.is_bookkeeping {
            repo.refuse_unfetchable_links(&at.head, &tree)?;
        }
        let _ = fs::remove_file(self.git_dir.join("COMMIT_EDITMSG"));
        let message = format!("{}\n\n{TRAILER}: {}\n", new.message.replace('\0', "").trim(), new.key);
        let commit = ["commit", "--quiet", "--cleanup=whitespace", "--file=-"];
        let output = if new.is_bookkeeping {
            repo.git(commit).env("GIT_INDEX_FILE", index.path()).stdin(&*message).output()?
        } else {
            // Hooks write the folder of their index, and must not reach the tracker's.
            let folder = tempfile::tempdir_in(&self.dir)?;
            let index = Index::copy(repo, index.path(), folder.path())?;
            let output = repo.with_hooks(hooks::OF_COMMIT, Some(index.path()), |folder| {
                let command = repo.git(["-c", &hooks_in(folder)].into_iter().chain(commit)).watched();
                command.env("GIT_INDEX_FILE", index.path()).stdin(&*message).output()
            });
            if let Some(work) = at_risk {
                if output.as_ref().is_ok_and(GitOutput::succeeded) {
                    self.refuse_losses(&work, &tree, &at)?;
                } else {
                    work.put_back_after_refusal()?;
                }
            }
            output?
        };

        if output.succeeded() && !new.is_bookkeeping {
            repo.restore_key(new.key, index.path())?;
        }
        // All that follows is about what a hook or a filter may have done.
        if output.succeeded() && !runs_programs && repo.head_tree()? == tree {
            return Ok(Attempt::Made);
        }

        let (look, after) = self.look()?;
        let offered = if output.succeeded() { repo.head_tree()? } else { tree.clone() };
        // A hook may write a file without staging it, or stage something without writing it.
        self.note_hook_edits(&at.tree, &after.tree)?;
        self.note_hook_edits(&tree, &offered)?;
        let goes_again = !is_last_try
            && !look.edited.is_empty()
            && look.index_of_change(&after.head, &wanted)?.write_tree()? != offered;
        if !output.succeeded() {
            return if goes_again { Ok(Attempt::Edited) } else { Err(self.refused_commit(&output)?) };
        }
        self.refuse_additions(&before, &at, &after)?;
        if goes_again {
            repo.move_head(&after.head, &at.head)?;
            return Ok(Attempt::Edited);
        }
        self.refuse_unstaged(&look.record, &tree, &at, &after)?;
        Ok(Attempt::Made)
    }

    /// The files that hooks have changed in [`Self::commit`] since the last call of this.
    pub fn take_hook_edits(&self) -> Vec<String> {
        let mut files = std::mem::take(&mut *self.hook_edits.lock().unwrap_or_else(PoisonError::into_inner));
        files.sort();
        files.dedup();
        files
    }

    fn note_hook_edits(&self, before: &str, after: &str) -> Result<(), Failure> {
        if before != after {
            let files = self.repo.changed_files(before, after)?;
            self.hook_edits.lock().unwrap_or_else(PoisonError::into_inner).extend(files);
        }
        Ok(())
    }

    /// Fails unless the branch holds nothing but what may be delivered.
    pub fn require_clean_history(&self) -> Result<(), Failure> {
        let _lock = self.lock()?;
        let (look, at) = self.look()?;
        self.refuse_bad_history(&look.record, &at)
    }

    /// Fails unless the branch holds the whole change, and nothing else. A worktree of Rondo's then loses the edits that
    /// are no part of the change, since git would not rebase over them.
    pub fn require_committed(&self, seen: Option<&Seen>) -> Result<(), Failure> {
        let _lock = self.lock()?;
        let status = ["status", "--porcelain", "--untracked-files=no", "--ignore-submodules"];
        let must_reset = self.owner() == Owner::Rondo && !self.repo.git(status).run()?.stdout.is_empty();
        // No edit is thrown away that a look has not found to be outside the change.
        let (look, at) = self.look_unless_seen(if must_reset { None } else { seen })?;
        self.refuse_bad_history(&look.record, &at)?;
        self.refuse_omissions(&look.record, &|_| true)?;
        let mut uncommitted = look.record.uncommitted.clone();
        if self.owner() == Owner::User {
            uncommitted.extend(look.record.foreign.iter().cloned());
        }
        if !uncommitted.is_empty() {
            let message =
                format!("{} has uncommitted changes to {}", self.repo.root.display(), some_of(&names(&uncommitted)));
            return Err(Failure::new(Code::Failed, message)
                .with_hint("commit them, by hand or in a `git_commit` step, then resume the run"));
        }
        if must_reset {
            self.copy_aside(&look)?;
            // In two steps, so that a new file which was only staged stays on disk.
            self.repo.git(["reset", "--quiet"]).run()?;
            self.repo.git(["reset", "--quiet", "--hard", "--no-recurse-submodules"]).remote().run()?;
        }
        Ok(())
    }

    fn refuse_bad_history(&self, record: &Record, at: &Checkpoint) -> Result<(), Failure> {
        self.refuse_strays(at)?;
        if at.head == at.fork {
            return Ok(());
        }
        self.repo.refuse_unfetchable_links_since(&at.fork, &at.head)?;
        if self.owner() == Owner::User {
            return Ok(());
        }
        let barred = self.barred_in_commits(&at.fork, None, &|path| path.is_under(&record.made))?;
        if barred.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the branch's commits hold a secret, or what `setup` or the check made: {}",
            some_of(&names(&barred))
        );
        let hint = format!(
            "run `git reset {}` in {}, commit what belongs, then resume the run",
            at.fork,
            self.repo.root.display()
        );
        Err(Failure::new(Code::Policy, message).with_hint(hint))
    }

    /// Where the secrets in a withheld file are from. It only adds to a message, so a file that cannot be read has none.
    fn origins_of_secrets_in(&self, path: &TreePath) -> BTreeSet<String> {
        const LARGEST: u64 = 16 << 20;
        let file = self.repo.root.join(path);
        let is_worth_reading = file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST);
        let content = if is_worth_reading { fs::read(file).unwrap_or_default() } else { Vec::new() };
        self.options.secrets.origins_in(&String::from_utf8_lossy(&content))
    }

    /// Fails if a file that belongs in the commit cannot go in.
    pub(super) fn refuse_omissions(&self, record: &Record, wanted: &dyn Fn(&TreePath) -> bool) -> Result<(), Failure> {
        let root = self.repo.root.display();
        let with = |reason: Omission| {
            let files = names(
                record.omitted.iter().filter(|(path, why)| **why == reason && wanted(path)).map(|(path, _)| path),
            );
            if files.is_empty() { None } else { Some(some_of(&files)) }
        };
        if let Some(files) = with(Omission::Secret) {
            let mut message = format!("the value of a secret is in {files}, so nothing was committed");
            let withheld = record.omitted.keys().filter(|path| record.is_withheld(path) && wanted(path));
            let origins = BTreeSet::from_iter(withheld.flat_map(|path| self.origins_of_secrets_in(path)));
            if !origins.is_empty() {
                message += &format!(": {}", some_of(&Vec::from_iter(origins)));
            }
            return Err(Failure::new(Code::Policy, message).with_hint(format!(
                "take it out, or delete the file, in {root}; then resume the run. If a value from a file such as .env \
                 is no secret, list its name in `env.public` under [execution] in your config.toml"
            )));
        }
        if let Some(files) = with(Omission::ChangedByBoth) {
            let (who, remedy) = match self.owner() {
                Owner::User => (
                    "both you and the run have changed",
                    "commit what you want to keep yourself, or undo your own edit, as `git stash pop` does a stash",
                ),
                Owner::Rondo => ("an agent has put work from a stash of yours in", "commit or restore those files"),
            };
            return Err(Failure::new(Code::Conflict, format!("{who} {files}, so nothing was committed"))
                .with_hint(format!("in {root}, {remedy}; then resume the run")));
        }
        if let Some(folders) = with(Omission::Repository) {
            let message =
                format!("{root} holds another git repository, whose files a commit would leave out: {folders}");
            return Err(Failure::new(Code::Failed, message)
                .with_hint("delete its `.git` folder, ignore it or make it a submodule, then resume the run"));
        }
        Ok(())
    }

    /// Fails while another step is at work here, whose files may be half written.
    pub(super) fn refuse_other_writers(&self, writers: &[super::Present]) -> Result<(), Failure> {
        if !writers.iter().any(|other| other.lived_until.is_none() && other.writer.author >= Author::Step) {
            return Ok(());
        }
        Err(Failure::new(
            Code::Conflict,
            format!("another step is still writing in {}, so nothing was committed", self.repo.root.display()),
        )
        .with_hint("commit after the steps that share the folder have ended, or give each a worktree of its own"))
    }
}

impl Repo {
    /// Takes back the latest commit if it carries `key`. Its changes stay in the files.
    pub fn retract(&self, key: &str) -> Result<(), Failure> {
        let found = self.commit_with(key)?;
        if found.is_some() && found == self.head()? {
            self.git(["reset", "--quiet", "HEAD^", "--"]).run()?;
        }
        Ok(())
    }

    /// The recent commit that carries `key`.
    pub fn commit_with(&self, key: &str) -> Result<Option<String>, Failure> {
        let trailer = key_line(key);
        let Some(head) = self.head()? else { return Ok(None) };
        let log = self.git(["log", RECENT, "-z", "--no-show-signature", "--format=%H%n%B", &head, "--"]).run()?.names();
        let found = log.iter().find(|entry| entry.lines().any(|line| line == trailer));
        Ok(found.and_then(|entry| entry.lines().next()).map(str::to_owned))
    }

    /// Puts `key` back into the latest commit, if a hook has taken it out. It is what marks a commit as a run's.
    fn restore_key(&self, key: &str, index: &Path) -> Result<(), Failure> {
        let message = self.git(["log", "-1", "--no-show-signature", "--format=%B", "HEAD", "--"]).run()?.text();
        let trailer = key_line(key);
        if !message.lines().any(|line| line == trailer) {
            let amend = ["commit", "--quiet", "--amend", "--only", "--allow-empty", "--cleanup=whitespace", "--file=-"];
            self.git(amend).env("GIT_INDEX_FILE", index).stdin(&*format!("{message}\n\n{trailer}\n")).run()?;
        }
        Ok(())
    }

    /// Whether the commit with this id is here, and carries `key`.
    pub fn carries(&self, commit: &str, key: &str) -> Result<bool, Failure> {
        let message = self.git(["log", "-1", "--no-show-signature", "--format=%B", commit, "--"]).output()?.text();
        Ok(message.lines().any(|line| line == key_line(key)))
    }
}

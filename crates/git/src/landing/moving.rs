//! Moves a branch together with the files and the index of its checkout.
//!
//! All that can take time, run a filter or fill the disk happens first, beside the checkout's files. Then git locks the
//! branch and asks its hooks. Only then are the files and the index exchanged, by renaming, and the branch is let go.
//! A note in the git folder lets the next holder of the repository's lock undo a move that was cut off in that instant.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rondo_machine::{Code, Failure};
use serde::{Deserialize, Serialize};

use super::files::{Exchange, Plan, Stamp};
use crate::clean::remove_all;
use crate::command::{GitCommand, terminated};
use crate::index_file::copy_index;
use crate::worktree::fork_ref;
use crate::{Repo, RepoLock, some_of};

/// The file in the repository's git folder that describes the move under way.
pub(super) const NOTE: &str = "rondo-moving.json";
/// What Rondo writes into `index.lock`, to know it again after a crash.
const OWN_LOCK: &[u8] = b"rondo\n";
/// How long to wait for another program, such as an editor, to leave the index alone.
const PATIENCE: Duration = Duration::from_secs(5);
/// The first release of git that tells when it has locked a ref.
const OLDEST_GIT: [u32; 2] = [2, 34];

pub(super) struct Move<'a> {
    pub branch: &'a str,
    pub from: &'a str,
    pub to: &'a str,
    /// Where the branch's own work starts afterwards, if that changes.
    pub fork: Option<&'a str>,
    /// For the reflog.
    pub why: &'a str,
}

/// All that is needed to undo a move.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    branch: String,
    from: String,
    to: String,
    /// Unset for a branch that is not checked out.
    checkout: Option<Checkout>,
}

#[derive(Serialize, Deserialize)]
struct Checkout {
    files: Exchange,
    /// That of the new index.
    index: Option<Stamp>,
}

/// A checkout's index, and the files beside it that a move uses.
struct IndexFiles {
    real: PathBuf,
    lock: PathBuf,
    new: PathBuf,
    old: PathBuf,
}

impl IndexFiles {
    fn of(checkout: &Repo) -> Result<Self, Failure> {
        // Git follows a link there, and locks the file that it leads to.
        let real = checkout.git(["rev-parse", "--path-format=absolute", "--git-path", "index"]).run()?.path();
        let [lock, new, old] = ["lock", "rondo-new", "rondo-old"].map(|end| real.with_added_extension(end));
        Ok(Self { real, lock, new, old })
    }

    /// A `git` command that works on the new index.
    fn git<'a>(&self, checkout: &Repo, arguments: impl IntoIterator<Item = &'a str>) -> GitCommand {
        checkout.git(arguments).env("GIT_INDEX_FILE", &self.new)
    }

    /// Has the new index take note of the times of the files that match `pathspecs`, or of all if there is none.
    fn refresh(&self, checkout: &Repo, pathspecs: &[String]) -> Result<(), Failure> {
        if pathspecs.is_empty() {
            return self.git(checkout, ["update-index", "-q", "--ignore-submodules", "--refresh"]).output().map(drop);
        }
        // Only a status can refresh some files, and not mind those that the index lacks.
        let status = ["status", "--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules", "--"];
        let arguments = status.into_iter().chain(pathspecs.iter().map(String::as_str));
        self.git(checkout, arguments).env("GIT_OPTIONAL_LOCKS", "1").output().map(drop)
    }

    /// Starts the new index as a copy of the real one, and gives the stamp of that.
    fn copy(&self) -> io::Result<Option<Stamp>> {
        remove_all(&self.new.with_added_extension("lock"))?;
        let stamp = Stamp::of(&self.real);
        copy_index(&self.real, &self.new)?;
        Ok(stamp)
    }

    /// Takes git's lock on the real index, if it is free.
    fn try_lock(&self) -> io::Result<bool> {
        match File::create_new(&self.lock) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => match created?.write_all(OWN_LOCK) {
                Ok(()) => Ok(true),
                Err(error) => fs::remove_file(&self.lock).and(Err(error)),
            },
        }
    }

    /// Removes the lock if it is Rondo's, and the files beside the index.
    fn clear(&self) -> io::Result<()> {
        if self.lock.metadata().is_ok_and(|lock| lock.len() == OWN_LOCK.len() as u64)
            && fs::read(&self.lock)? == OWN_LOCK
        {
            fs::remove_file(&self.lock)?;
        }
        for file in [&self.new, &self.old] {
            for left in [file.clone(), file.with_added_extension("lock"), file.with_added_extension("draft")] {
                remove_all(&left)?;
            }
        }
        Ok(())
    }
}

impl Repo {
    /// Moves `base` from the commit `from` up to `to`, along with its files if it is checked out.
    pub fn fast_forward(&self, base: &str, from: &str, to: &str, lock: &RepoLock) -> Result<(), Failure> {
        self.undo_cut_off_move(lock)?;
        self.refuse_branch_in_use(base)?;
        let checkout = self.working_tree_of(base, lock)?;
        if let Some(checkout) = &checkout {
            checkout.refuse_mid_merge()?;
        }
        self.move_branch(checkout.as_ref(), &Move { branch: base, from, to, fork: None, why: "rondo: land" }, lock)
    }

    /// The working tree in which `branch` is checked out.
    pub fn working_tree_of(&self, branch: &str, lock: &RepoLock) -> Result<Option<Self>, Failure> {
        Ok(self.checkout_of(branch, lock)?.map(|root| Self::new(root, self.options.clone())))
    }

    /// Fails if moving this working tree from `from` to `to` would overwrite uncommitted or ignored files.
    pub fn refuse_overwrite(&self, from: &str, to: &str) -> Result<(), Failure> {
        self.plan_without_loss(from, to).map(drop)
    }

    /// Runs the hook by which a checkout learns that it has been merged into. How that ends changes nothing.
    pub fn tell_of_merge(&self) -> Result<(), Failure> {
        self.run_hook("post-merge", &["0"], "").map(drop)
    }

    fn plan_without_loss(&self, from: &str, to: &str) -> Result<Plan, Failure> {
        let plan = Plan::of(self, from, to)?;
        if plan.in_the_way.is_empty() {
            return Ok(plan);
        }
        let (files, root) = (some_of(&plan.in_the_way), self.root.display());
        Err(Failure::new(Code::Conflict, format!("merging would overwrite your uncommitted {files} in {root}"))
            .with_hint("commit or stash that, then resume the run; its work is safe on its branch"))
    }

    /// Moves a branch, with the files of `checkout`. If it fails, all is as it was.
    pub(super) fn move_branch(&self, checkout: Option<&Self>, step: &Move, _: &RepoLock) -> Result<(), Failure> {
        self.require_recent_git()?;
        let note_file = self.common_dir()?.join(NOTE);
        let mut note = Note { branch: step.branch.into(), from: step.from.into(), to: step.to.into(), checkout: None };
        let index = checkout.map(IndexFiles::of).transpose()?;
        let (mut has_moved, mut pathspecs) = (false, Vec::new());
        let mut result = || -> Result<(), Failure> {
            match checkout.zip(index.as_ref()) {
                Some((checkout, index)) => pathspecs = checkout.prepare(index, &mut note, &note_file)?.pathspecs,
                None => note.write(&note_file)?,
            }
            checkout.unwrap_or(self).update_refs(step, checkout.is_some(), || {
                let (Some(Checkout { files, .. }), Some(index)) = (&note.checkout, &index) else { return Ok(()) };
                files.carry_out()?;
                fs::rename(&index.new, &index.real)
            })?;
            has_moved = true;
            Ok(())
        };
        let result = result();
        // If git cannot even be asked, as on a full disk, the branch has not moved.
        has_moved = has_moved || self.tip(step.branch).is_ok_and(|tip| tip.as_deref() == Some(step.to));
        if let Some((checkout, index)) = checkout.zip(index.as_ref()) {
            if has_moved {
                // This only saves later commands from reading the new files.
                let _ = checkout.refresh(index, &pathspecs);
            } else {
                note.undo(checkout, index)?;
            }
            index.clear()?;
            Exchange::clear(&checkout.root)?;
        }
        remove_all(&note_file)?;
        match checkout {
            _ if !has_moved => result,
            // The new files outside its patterns are hidden again.
            Some(sparse) if sparse.is_sparse()? => sparse.git(["sparse-checkout", "reapply"]).output().map(drop),
            _ => Ok(()),
        }
    }

    /// Makes the new files and the new index, writes the note, and locks the index. It starts again if the index or one of
    /// the files changes meanwhile.
    fn prepare(&self, index: &IndexFiles, note: &mut Note, note_file: &Path) -> Result<Plan, Failure> {
        let mut first_refused: Option<Instant> = None;
        loop {
            let stamp = index.copy()?;
            copy_index(&index.new, &index.old)?;
            let plan = self.plan_without_loss(&note.from, &note.to)?;
            index
                .git(self, ["update-index", "--add", "--remove", "-z", "--stdin"])
                .stdin(terminated(&plan.in_place, ""))
                .run()?;
            index.refresh(self, &plan.pathspecs)?;
            // It refuses to lose an edit that `git status` has been told to overlook.
            index.git(self, ["read-tree", "-m", &note.from, &note.to]).run()?;
            note.checkout = Some(Checkout { files: plan.stage(self, &note.to)?, index: Stamp::of(&index.new) });
            note.write(note_file)?;
            if index.try_lock()? {
                if Stamp::of(&index.real) == stamp && plan.still_holds(&self.root) {
                    return Ok(plan);
                }
                fs::remove_file(&index.lock)?;
            }
            if first_refused.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                let message = format!("another program is using the index of {}", self.root.display());
                let hint = format!("let it finish, or remove {} if none is; then resume the run", index.lock.display());
                return Err(Failure::new(Code::Conflict, message).with_hint(hint));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Locks the refs, calls `exchange`, and moves them if that succeeds.
    fn update_refs(
        &self,
        step: &Move,
        is_checked_out: bool,
        exchange: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Failure> {
        let Move { branch, from, to, fork, why } = step;
        let mut updates = format!("update refs/heads/{branch} {to} {from}\n");
        if is_checked_out {
            updates += &format!("update ORIG_HEAD {from}\n");
        }
        if let Some(fork) = fork {
            updates += &format!("update {} {fork}\n", fork_ref(branch));
        }
        let output = self.with_hooks(&["reference-transaction"], None, |hooks| {
            self.git(["-c", &crate::hooks::hooks_in(hooks), "update-ref", "-m", why, "--stdin"])
                .transaction(&updates, exchange)
        })?;
        if output.succeeded() {
            return Ok(());
        }
        let failure = Failure { code: Code::Conflict, ..output.failure(&format!("cannot move `{branch}`")) };
        Err(failure.with_hint("nothing was changed; resume the run to try again"))
    }

    /// Has the index, which Rondo has locked, take note of the files' new times.
    fn refresh(&self, index: &IndexFiles, pathspecs: &[String]) -> Result<(), Failure> {
        // No lock is held while filters run, so that a kill there leaves none.
        fs::remove_file(&index.lock)?;
        let stamp = index.copy()?;
        index.refresh(self, pathspecs)?;
        if index.try_lock()? && Stamp::of(&index.real) == stamp {
            fs::rename(&index.new, &index.real)?;
        }
        Ok(())
    }

    /// [`Self::undo_cut_off_move`], for whoever knows that no landing may come to do that.
    pub fn undo_any_cut_off_move(&self) -> Result<(), Failure> {
        if self.common_dir()?.join(NOTE).exists() { self.undo_cut_off_move(&self.lock()?) } else { Ok(()) }
    }

    /// Clears away what a move left when it was cut off, and puts the files back unless the branch has moved.
    pub fn undo_cut_off_move(&self, _: &RepoLock) -> Result<(), Failure> {
        let note_file = self.common_dir()?.join(NOTE);
        let Ok(stored) = fs::read(&note_file) else { return Ok(()) };
        let note: Note = serde_json::from_slice(&stored).map_err(|error| {
            Failure::new(Code::Setup, format!("{} is damaged: {error}", note_file.display()))
                .with_hint("look at `git status` in your checkout, remove that file, and resume the run")
        })?;
        self.clear_ref_locks(&note.branch)?;
        if let Some(checkout) = note.checkout.as_ref().and_then(|checkout| self.at(checkout.files.root())) {
            checkout.clear_lock("HEAD")?;
            checkout.clear_lock("ORIG_HEAD")?;
            let index = IndexFiles::of(&checkout)?;
            let has_moved = match self.tip(&note.branch)? {
                Some(tip) => tip != note.from && self.holds(&tip, &note.to)?,
                None => false,
            };
            if !has_moved {
                note.undo(&checkout, &index)?;
            }
            index.clear()?;
            Exchange::clear(&checkout.root)?;
        }
        Ok(fs::remove_file(note_file)?)
    }

    fn require_recent_git(&self) -> Result<(), Failure> {
        let version = self.git(["version"]).run()?.line();
        let numbers: Vec<u32> = version.split([' ', '.']).filter_map(|word| word.parse().ok()).take(2).collect();
        if numbers[..] >= OLDEST_GIT[..] {
            return Ok(());
        }
        Err(Failure::new(Code::Setup, format!("merging needs git 2.34 or later, and this is {version}"))
            .with_hint("upgrade git, then resume the run"))
    }
}

impl Note {
    fn write(&self, path: &Path) -> io::Result<()> {
        rondo_sandbox::files::replace(path, &serde_json::to_vec(self)?)
    }

    /// Puts back the files and the index, as far as they were exchanged. It needs no room on the disk.
    fn undo(&self, checkout: &Repo, index: &IndexFiles) -> Result<(), Failure> {
        let Some(Checkout { files, index: stamp }) = &self.checkout else { return Ok(()) };
        files.undo()?;
        if Stamp::of(&index.real) == *stamp {
            fs::rename(&index.old, &index.real)?;
        } else if !index.new.exists() && index.old.exists() && checkout.head()?.as_ref() == Some(&self.from) {
            // Somebody has removed the lock and used the new index since.
            index.clear()?;
            checkout.git(["read-tree", "-m", "-i", &self.to, &self.from]).output()?;
        }
        Ok(())
    }
}

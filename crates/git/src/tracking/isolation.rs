//! What isolated steps need of a tracker: the files to start from, a change kept on a branch, and a worktree that is used
//! again for other work.

use std::path::PathBuf;

use rondo_machine::{Cautions, Checkpoint, Failure};

use super::path::{Paths, TreePath, names};
use super::record::Record;
use super::{Author, Owner, Tracker, read_record};
use crate::clean::is_build_cache;
use crate::remove_all;

/// The files that steps find in a working tree, without what setup and the check made.
pub struct PresentFiles {
    /// The change and, in a checkout, the user's own uncommitted work.
    pub tree: String,
    pub checkpoint: Checkpoint,
    /// The files that are not in `tree` as they are on disk, since they hold a secret.
    pub(crate) withheld: Vec<String>,
    /// The single files that setup or the check made, and that a step may take over.
    pub(crate) generated: Vec<String>,
}

impl Tracker {
    /// Takes a checkpoint, and gives the files as they are now.
    pub fn present_files(&self) -> Result<PresentFiles, Failure> {
        let _lock = self.lock()?;
        let (look, next) = self.look()?;
        let record = &look.record;
        let mut withheld = names(record.omitted.keys().filter(|path| record.is_withheld(path)));
        let mut tree = next.tree.clone();
        if self.owner() == Owner::User && !record.foreign.is_empty() {
            let mut users = Paths::new();
            for path in &record.foreign {
                if look.holds_secret(path)? {
                    withheld.push(path.to_string());
                } else {
                    users.insert(path.clone());
                }
            }
            let index = look.index_of_change(&next.head, &|_| true)?;
            index.store(&users)?;
            tree = index.write_tree()?;
        }
        let generated = names(record.generated.keys());
        Ok(PresentFiles { tree, withheld, generated, checkpoint: self.save((look, next))? })
    }

    /// Changes the cautions of the checkpoints from now on.
    pub(crate) fn amend_cautions(&self, amend: impl FnOnce(&mut Cautions)) -> Result<(), Failure> {
        self.checkpoint_with(|next| amend(&mut next.cautions)).map(drop)
    }

    /// Commits the change to `branch`, past the hooks. Gives the commit, and the checkpoint that it was made from. The
    /// worktree is left on no branch, so that others can check that one out.
    pub fn keep_on(&self, branch: &str, subject: &str, key: &str) -> Result<(String, Checkpoint), Failure> {
        let repo = &self.repo;
        repo.recover()?;
        repo.refuse_mid_merge()?;
        let _lock = self.lock()?;
        let (look, at) = self.look()?;
        self.refuse_strays(&at)?;
        self.refuse_omissions(&look.record, &|_| true)?;
        self.refuse_other_writers(&look.writers)?;
        let at = self.save((look, at))?;
        let is_committed = at.tree == repo.head_tree()?;
        let commit =
            if is_committed { at.head.clone() } else { repo.commit_as_rondo(&at.tree, &at.head, subject, key)? };
        repo.git(["update-ref", "--no-deref", "HEAD", &commit]).run()?;
        repo.git(["update-ref", &format!("refs/heads/{branch}"), &commit]).run()?;
        repo.git(["reset", "--quiet"]).run()?;
        self.save(self.look()?)?;
        Ok((commit, at))
    }

    /// Puts the worktree back on the `branch` that [`Self::keep_on`] has just left.
    pub fn stay_on(&self, branch: &str) -> Result<(), Failure> {
        self.repo.git(["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]).run().map(drop)
    }

    /// Turns a worktree whose change has been kept to the work on `branch`. What setup made stays, and so do build
    /// caches. Gives false if that cannot be done, after which the worktree is fit for nothing.
    pub fn turn_to(&self, branch: &str, cautions: Cautions) -> Result<bool, Failure> {
        let repo = &self.repo;
        let _lock = self.lock()?;
        let (look, _) = self.look()?;
        if !look.record.uncommitted.is_empty() {
            return Ok(false);
        }
        // The check's edits to a change that came to nothing.
        let mut edits = look.index.differences("HEAD")?;
        edits.retain(|edit| look.record.checked.contains(&edit.path));
        look.index.restore(&edits)?;
        look.index.write_out(&edits.into_iter().map(|edit| edit.path).collect())?;
        // Git reads the record of every worktree, and fails over one that is just being added.
        let others_wait = repo.lock()?;
        if !repo.git(["checkout", "--quiet", "--no-guess", branch, "--"]).remote().output()?.succeeded() {
            return Ok(false);
        }
        drop(others_wait);
        // A switch leaves submodules as they are.
        if repo.has_submodules()? && repo.has_work_in_submodules()? {
            return Ok(false);
        }
        look.index.reset(&repo.head_tree()?)?;
        let made = &look.record.made;
        let on_disk = |place: &TreePath| repo.root.join(place).components().collect::<PathBuf>();
        let mut left_by_work = look.index.status(made)?.ignored;
        left_by_work.retain(|ignored| {
            let holds_setups =
                made.iter().any(|path| path.folders().any(|folder| folder == AsRef::<[u8]>::as_ref(ignored)));
            !ignored.is_under(made) && !holds_setups && !is_build_cache(&on_disk(ignored))
        });
        self.move_aside(&look.record, &left_by_work)?;
        for place in &left_by_work {
            remove_all(&on_disk(place))?;
        }
        let Record { made, generated, setup_times, .. } = look.record;
        self.restart(Record { made, generated, setup_times, ..Record::default() }, cautions)?;
        Ok(true)
    }

    /// Starts on other work, in a worktree that has just been made in place of any earlier one of this name.
    pub fn start_anew(&self, cautions: Cautions) -> Result<(), Failure> {
        let _lock = self.lock()?;
        self.restart(Record::default(), cautions)
    }

    /// Begins a record in which nothing on disk is a step's work. The checkpoints go on from the earlier ones.
    fn restart(&self, record: Record, cautions: Cautions) -> Result<(), Failure> {
        let Record { index, checkpoint: earlier, .. } = read_record(&self.dir)?;
        let mut look = self.start_look(Record { index, ..record }, Author::Setup, true)?;
        let found = look.take_in()?;
        let Checkpoint { serial, commit, .. } = earlier.clone().unwrap_or_default();
        // With a commit from the first on, the checkpoints carry the start to other hosts.
        let commit = commit.or_else(|| Some(found.head.clone()));
        look.record.checkpoint = earlier;
        self.save((look, Checkpoint { serial, commit, cautions, ..found })).map(drop)
    }
}

//! Starts a worktree's record from an earlier checkpoint of another, before the worktree exists.

use std::{fs, io};

use rondo_machine::{Checkpoint, Failure};

use super::RECORD;
use super::record::Record;
use crate::Repo;

impl Repo {
    /// The files and commits that `commit` stands for: a checkpoint's commit, or else a commit that work starts from.
    /// `base` is where that work first started. The rest of the checkpoint is left empty.
    pub fn read_checkpoint(&self, commit: &str, base: &str) -> Result<Checkpoint, Failure> {
        let tree = self.tree_of(commit)?;
        let Some(parents) = self.parents_of_checkpoint(commit)?.filter(|_| commit != base) else {
            return Ok(Checkpoint { fork: commit.into(), head: commit.into(), tree, ..Checkpoint::default() });
        };
        // They are the head, the fork unless that is the head, and the checkpoint before.
        let head = parents.first().map_or(base, String::as_str);
        let fork = match parents.get(1) {
            Some(second) if second == base || self.parents_of_checkpoint(second)?.is_none() => second.as_str(),
            _ => head,
        };
        Ok(Checkpoint {
            fork: fork.into(),
            head: head.into(),
            tree,
            commit: Some(commit.into()),
            ..Checkpoint::default()
        })
    }

    /// Makes `files` the last checkpoint under `name`, with its branch. The worktree is built when a step needs it.
    pub fn seed_tracked(&self, name: &str, files: &Checkpoint) -> Result<(), Failure> {
        self.keep_start(name, files.commit.as_ref().unwrap_or(&files.head))?;
        if let Some(branch) = &files.branch {
            self.set_fork(branch, &files.fork)?;
            self.git(["branch", "--no-track", "--", branch, &files.head]).run()?;
        }
        let record = Record { checkpoint: Some(files.clone()), ..Record::default() };
        let file = self.tracking_dir()?.join(name).join(RECORD);
        fs::write(&file, serde_json::to_vec(&record).map_err(io::Error::from)?)?;
        Ok(fs::File::open(file)?.sync_data()?)
    }

    /// The parents of `commit`, if Rondo made it as a checkpoint.
    fn parents_of_checkpoint(&self, commit: &str) -> Result<Option<Vec<String>>, Failure> {
        let show = ["log", "-1", "--no-show-signature", "--format=%ce %s%n%P", "--end-of-options", commit, "--"];
        let shown = self.git(show).run()?.line();
        let parents =
            shown.strip_prefix("rondo@localhost Checkpoint").filter(|rest| rest.is_empty() || rest.starts_with('\n'));
        Ok(parents.map(|parents| parents.split_whitespace().map(String::from).collect()))
    }
}

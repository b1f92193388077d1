//! The user's stashes. Every worktree of a repository shares them, so an agent's `git stash pop` can take one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rondo_machine::Failure;

use super::look::Look;
use super::path::{Paths, TreePath};
use crate::Repo;
use crate::raw_diff::Side;

/// With how many of the latest stashes an agent's edits are compared, besides those that have gone.
const COMPARED: usize = 10;

pub(super) struct Stash {
    commit: String,
    message: String,
}

impl Repo {
    /// The stashes, newest first.
    pub(super) fn stashes(&self) -> Result<Vec<Stash>, Failure> {
        let listed = self.git(["stash", "list", "--no-show-signature", "--format=%H %gs"]).run()?.text();
        let entries = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(entries.map(|(commit, message)| Stash { commit: commit.into(), message: message.into() }).collect())
    }

    /// The object that a stash has for each of its files. None for one that it deletes.
    fn stashed_versions(&self, stash: &Stash) -> Result<BTreeMap<TreePath, Option<String>>, Failure> {
        let show =
            ["stash", "show", "--raw", "-z", "--no-abbrev", "--no-renames", "--include-untracked", &stash.commit];
        let output = self.git(show).run()?;
        let version = |side: Side| if side.is_absent() { None } else { Some(side.object.into()) };
        Ok(output.raw_changes().iter().map(|change| (TreePath::new(change.path), version(change.after))).collect())
    }
}

impl Look<'_> {
    /// The files that hold work from the stashes that there were `before` an agent. One that is gone is put back,
    /// unless the agent `was_confined`: then the user has taken it, and no other counts.
    pub(super) fn reclaim_stashes(&self, before: &[Stash], was_confined: bool) -> Result<Paths, Failure> {
        let (repo, mut taken) = (&self.tracker.repo, Paths::new());
        let now = if before.is_empty() { Vec::new() } else { repo.stashes()? };
        for (age, stash) in before.iter().enumerate().rev() {
            let is_dropped = !now.iter().any(|kept| kept.commit == stash.commit);
            if !is_dropped && (was_confined || age >= COMPARED) {
                continue;
            }
            let versions = repo.stashed_versions(stash)?;
            // The user may have dropped it, and can do so again. An agent's drop would be for good.
            if is_dropped && !was_confined {
                repo.git(["stash", "store", "--quiet", "--message", &stash.message, &stash.commit]).run()?;
            }
            let edited = versions.keys().filter(|file| self.edited.contains(*file)).cloned().collect();
            for (file, version) in self.index.versions(&edited)? {
                let stashed = versions[&file].as_deref();
                let is_taken = match stashed {
                    Some(object) => {
                        version.as_deref() == stashed || {
                            let (added, found) = self.lines_of_stash(stash, &file, object)?;
                            found > 0 && (found == added || is_dropped)
                        }
                    }
                    None => version.is_none() && edited.len() == versions.len(),
                };
                if is_taken {
                    taken.insert(file);
                }
            }
        }
        Ok(taken)
    }

    /// How many lines a stash adds to `file`, and how many of those the file has gained.
    fn lines_of_stash(&self, stash: &Stash, file: &TreePath, object: &str) -> Result<(usize, usize), Failure> {
        let repo = &self.tracker.repo;
        let lines_of = |bytes: &[u8]| -> BTreeSet<Vec<u8>> {
            let lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
            lines.filter(|line| !line.is_empty()).map(Vec::from).collect()
        };
        // A commit that lacks the file gives no lines.
        let lines_in = |name: &str| repo.git(["cat-file", "blob", name]).output().map(|shown| lines_of(&shown.stdout));
        let start = self.record.checkpoint.as_ref().map_or("HEAD", |last| &last.head);
        let added = &lines_in(object)? - &lines_in(&format!("{}^:{file}", stash.commit))?;
        let added = &added - &lines_in(&format!("{start}:{file}"))?;
        let on_disk = lines_of(&fs::read(repo.root.join(file)).unwrap_or_default());
        Ok((added.len(), added.intersection(&on_disk).count()))
    }
}

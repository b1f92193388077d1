//! The user's stashes. Every worktree of a repository shares them, so an agent's `git stash pop` can take one.

use std::collections::BTreeMap;

use rondo_machine::Failure;

use super::look::Look;
use super::path::{Paths, TreePath};
use crate::Repo;

/// How many of the latest stashes are watched.
const WATCHED: &str = "--max-count=10";

pub(super) struct Stash {
    commit: String,
    message: String,
}

impl Repo {
    /// The latest stashes, newest first.
    pub(super) fn stashes(&self) -> Result<Vec<Stash>, Failure> {
        let listed = self.git(["stash", "list", WATCHED, "--no-show-signature", "--format=%H %gs"]).run()?.text();
        let entries = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(entries.map(|(commit, message)| Stash { commit: commit.into(), message: message.into() }).collect())
    }

    /// The object that a stash has for each of its files. None for one that it deletes.
    fn stashed_versions(&self, stash: &Stash) -> Result<BTreeMap<TreePath, Option<String>>, Failure> {
        let show =
            ["stash", "show", "--raw", "-z", "--no-abbrev", "--no-renames", "--include-untracked", &stash.commit];
        let output = self.git(show).run()?;
        let (mut entries, mut versions) = (output.entries(), BTreeMap::new());
        while let (Some(facts), Some(path)) = (entries.next(), entries.next()) {
            if let [_, _, _, object, letter] = String::from_utf8_lossy(facts).split(' ').collect::<Vec<_>>()[..] {
                versions.insert(TreePath::new(path), if letter == "D" { None } else { Some(object.into()) });
            }
        }
        Ok(versions)
    }
}

impl Look<'_> {
    /// The files of those stashes from `before` a step that it has applied here. One that it also dropped is put back.
    pub(super) fn reclaim_stashes(&self, before: &[Stash]) -> Result<Paths, Failure> {
        let (repo, mut taken) = (&self.tracker.repo, Paths::new());
        let now = if before.is_empty() { Vec::new() } else { repo.stashes()? };
        for stash in before.iter().rev() {
            let versions = repo.stashed_versions(stash)?;
            let files: Paths = versions.keys().cloned().collect();
            // Otherwise it is the user who has dropped it, or popped it in their own checkout.
            if files.is_empty() || !files.is_subset(&self.edited) {
                continue;
            }
            if !now.iter().any(|kept| kept.commit == stash.commit) {
                repo.git(["stash", "store", "--quiet", "--message", &stash.message, &stash.commit]).run()?;
                taken.extend(files);
            } else if self.index.versions(&files)? == versions {
                taken.extend(files);
            }
        }
        Ok(taken)
    }
}

//! Finds what a branch's commits hold and its final files do not. That reaches the history, so it is shown too.

use std::collections::HashSet;

use rondo_machine::Failure;

use super::compare::{Comparer, RawPaths};
use crate::landing::CONFLICT_TRAILER;

/// The files that one commit has in a version that was later deleted or replaced.
pub(super) struct Superseded {
    pub commit: String,
    /// Unset for a repository's first commit.
    pub parent: Option<String>,
    pub files: RawPaths,
    /// Whether it holds an open conflict or follows one that does. A landing makes one commit of all those.
    pub is_folded: bool,
}

/// What the commits from `fork` to `head` hold that neither `fork` nor the tree `to` does. Oldest first.
pub(super) fn superseded(git: &Comparer, fork: &str, head: &str, to: &str) -> Result<Vec<Superseded>, Failure> {
    let commits = git.git(["rev-list", "--reverse", "--parents", head, "--not", fork, "--"]).run()?.text();
    let (mut found, mut folded) = (Vec::new(), HashSet::new());
    for line in commits.lines() {
        let mut ids = line.split(' ').map(String::from);
        let (commit, parent) = (ids.next().unwrap_or_default(), ids.next());
        let is_folded = parent.as_ref().is_some_and(|parent| folded.contains(parent)) || holds_conflict(git, &commit)?;
        if is_folded {
            folded.insert(commit.clone());
        }
        // Of a merge, `-c` lists what none of its parents has.
        let touched = ["diff-tree", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z", &commit];
        let mut files: RawPaths = git.git(touched).run()?.entries().map(Vec::from).collect();
        files = &files & &lost_between(git, &commit, to)?;
        if !files.is_empty() {
            files = &files & &git.changed(fork, &commit)?;
        }
        if !files.is_empty() {
            found.push(Superseded { commit, parent, files, is_folded });
        }
    }
    Ok(found)
}

fn holds_conflict(git: &Comparer, commit: &str) -> Result<bool, Failure> {
    Ok(git.git(["cat-file", "-p", commit]).run()?.text().lines().any(|line| line.starts_with(CONFLICT_TRAILER)))
}

/// The files of `commit` that `to` does not have whole. One that has only grown is not among them.
fn lost_between(git: &Comparer, commit: &str, to: &str) -> Result<RawPaths, Failure> {
    let counts = git.diff_tree(&["--numstat", "-z", "--diff-filter=a"], commit, to, None).run()?;
    let lost = counts.entries().filter_map(|entry| {
        match entry.splitn(3, |byte| *byte == b'\t').collect::<Vec<_>>()[..] {
            // An empty file that was deleted has neither.
            [added, removed, path] if removed != b"0" || added == b"0" => Some(Vec::from(path)),
            _ => None,
        }
    });
    Ok(lost.collect())
}

//! Finds what a branch's commits hold and its final files do not. That reaches the history, so it is shown too.

use rondo_machine::Failure;

use super::compare::{Comparer, RawPaths};

/// The files that one commit has in a version that was later deleted or replaced.
pub(super) struct Superseded {
    pub commit: String,
    /// Unset for a repository's first commit.
    pub parent: Option<String>,
    pub files: RawPaths,
}

/// What the commits from `fork` to `head` hold that neither `fork` nor the tree `to` does. Oldest first.
pub(super) fn superseded(git: &Comparer, fork: &str, head: &str, to: &str) -> Result<Vec<Superseded>, Failure> {
    let commits = git.git(["rev-list", "--reverse", "--parents", head, "--not", fork, "--"]).run()?.text();
    let mut found = Vec::new();
    for line in commits.lines() {
        let mut ids = line.split(' ').map(String::from);
        let (commit, parent) = (ids.next().unwrap_or_default(), ids.next());
        // Of a merge, `-c` lists what none of its parents has.
        let touched = ["diff-tree", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z", &commit];
        let mut files: RawPaths = git.git(touched).run()?.entries().map(Vec::from).collect();
        files = &files & &lost_between(git, &commit, to)?;
        if !files.is_empty() {
            files = &files & &git.changed(fork, &commit)?;
        }
        if !files.is_empty() {
            found.push(Superseded { commit, parent, files });
        }
    }
    Ok(found)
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

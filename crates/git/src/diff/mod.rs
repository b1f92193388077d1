//! A piece of work as a diff: an exact one for programs, and one for people and reviewing models.

mod abridge;
mod compare;
mod history;

use std::fs::File;
use std::io::{BufReader, Write};

use rondo_machine::{Checkpoint, Code, Failure, Worktree};

pub use self::abridge::{DiffLimit, abridge};
use self::abridge::{NOTE, abridge_stream};
use self::compare::{Comparer, RawPaths};
use self::history::Superseded;
use crate::Repo;

/// A piece of work, as two trees to compare and the commits between them.
pub struct Changes {
    repo: Repo,
    from: String,
    to: String,
    /// The last of its commits. Unset if it has none.
    head: Option<String>,
    /// Unset: all files.
    only: Option<RawPaths>,
}

/// A diff for people, in a temporary file.
pub struct ReadableDiff {
    file: File,
    /// Its size in bytes, with that of the files that were too large to compare.
    pub size: u64,
}

impl DiffLimit {
    /// How much of a diff is kept with a run. Whoever shows it may cut it further.
    pub const STORED: Self = Self::Bytes(2 << 20);
    /// How much of a diff a model is given.
    pub const FOR_A_MODEL: Self = Self::Bytes(200_000);
}

impl Changes {
    /// What differs between two trees or commits.
    pub fn between(repo: Repo, from: &str, to: &str) -> Self {
        Self { repo, from: from.into(), to: to.into(), head: None, only: None }
    }

    /// The work that a checkpoint holds.
    pub fn at(repo: Repo, Checkpoint { fork, head, tree, .. }: &Checkpoint) -> Self {
        Self::between(repo, fork, tree).committed_up_to(Some(head.clone()))
    }

    /// The work on the branch of a worktree that is not there: it was merged or removed, or is yet to be made.
    pub fn on_branch(repo: Repo, Worktree { branch, base_sha, .. }: &Worktree) -> Result<Self, Failure> {
        let (from, to) = match (repo.fork(branch)?, repo.tip(branch)?) {
            (fork, Some(tip)) => (fork.unwrap_or_else(|| base_sha.clone()), tip),
            (None, None) => (base_sha.clone(), base_sha.clone()),
            (Some(_), None) => {
                let message = format!("the run's worktree and its branch `{branch}` were deleted");
                return Err(Failure::new(Code::Setup, message));
            }
        };
        Ok(Self::between(repo, &from, &to).committed_up_to(Some(to)))
    }

    /// All that differs from the commit `start` in a working tree where nothing tells who wrote what.
    pub fn untracked(repo: Repo, start: Option<&str>) -> Result<Self, Failure> {
        let from = match start {
            Some(start) => start.to_owned(),
            None => repo.empty_tree()?,
        };
        let (to, head) = (repo.write_tree()?, repo.head()?);
        Ok(Self::between(repo, &from, &to).committed_up_to(head))
    }

    /// Has its diffs leave out all other files.
    pub fn only(self, files: &[String]) -> Self {
        Self { only: Some(files.iter().map(|file| file.as_bytes().into()).collect()), ..self }
    }

    fn committed_up_to(self, head: Option<String>) -> Self {
        Self { head: head.filter(|head| *head != self.from), ..self }
    }

    /// The tree that the work has come to.
    pub fn tree(&self) -> &str {
        &self.to
    }

    /// The last of its commits. Unset if it has none.
    pub fn head(&self) -> Option<&str> {
        self.head.as_deref()
    }

    /// Whether its commits hold all of it.
    pub fn is_committed(&self) -> Result<bool, Failure> {
        Ok(self.repo.changed_files(self.head().unwrap_or(&self.from), &self.to)?.is_empty())
    }

    /// The patch that makes exactly these files under `git apply`, binary ones included.
    pub fn patch(&self) -> Result<File, Failure> {
        let (git, format) = (Comparer::of(&self.repo)?, ["--patch", "--binary", "--find-renames"]);
        git.diff_tree(&format, &self.from, &self.to, self.only.as_ref()).run_into_file()
    }

    /// The diff for people. It lists every file, and ends with what only the commits hold.
    pub fn readable(&self) -> Result<ReadableDiff, Failure> {
        let (git, mut file) = (Comparer::of(&self.repo)?, tempfile::tempfile()?);
        let large = git.write_readable(&self.from, &self.to, self.only.as_ref(), &mut file)?;
        for Superseded { commit, parent, files, is_folded } in self.superseded(&git)? {
            // Shown all the same, since the branch may go out by another way than a landing.
            let fate = if is_folded {
                "It is from before a conflict was repaired, and `land` leaves it out of the history."
            } else {
                "It was deleted or replaced later, and stays in the history."
            };
            writeln!(file, "{NOTE}Commit {commit:.10} holds the following. {fate}")?;
            let parent = match parent {
                Some(parent) => parent,
                None => self.repo.empty_tree()?,
            };
            // Paths are passed as arguments, of which there can be only so many.
            for some in Vec::from_iter(files).chunks(1000) {
                git.write_readable(&parent, &commit, Some(&some.iter().cloned().collect()), &mut file)?;
            }
        }
        Ok(ReadableDiff { size: file.metadata()?.len() + large, file })
    }

    /// [`Self::readable`], cut to `limit`.
    pub fn diff(&self, limit: DiffLimit) -> Result<String, Failure> {
        self.readable()?.abridged(limit)
    }

    /// A line for each changed file and a total. Empty when nothing changed.
    pub fn diffstat(&self) -> Result<String, Failure> {
        // So wide that no name is shortened.
        let (git, format) = (Comparer::of(&self.repo)?, ["--stat=5000", "--stat-graph-width=40", "--find-renames"]);
        Ok(git.diff_tree(&format, &self.from, &self.to, self.only.as_ref()).run()?.line())
    }

    /// How many lines it adds to each changed file, and how many it takes away. A binary file has none.
    pub fn line_counts(&self) -> Result<Vec<(u64, u64)>, Failure> {
        let (git, format) = (Comparer::of(&self.repo)?, ["--numstat", "--find-renames"]);
        let listed = git.diff_tree(&format, &self.from, &self.to, self.only.as_ref()).run()?.line();
        let count = |line: &str, column| line.split('\t').nth(column).and_then(|it| it.parse().ok()).unwrap_or(0);
        Ok(listed.lines().map(|line| (count(line, 0), count(line, 1))).collect())
    }

    /// The files of which its commits hold a version that was later deleted or replaced, and that a landing keeps.
    pub fn only_in_history(&self) -> Result<Vec<String>, Failure> {
        let kept = self.superseded(&Comparer::of(&self.repo)?)?.into_iter().filter(|it| !it.is_folded);
        let files: RawPaths = kept.flat_map(|it| it.files).collect();
        Ok(files.iter().map(|file| String::from_utf8_lossy(file).into_owned()).collect())
    }

    fn superseded(&self, git: &Comparer) -> Result<Vec<Superseded>, Failure> {
        match &self.head {
            Some(head) => history::superseded(git, &self.from, head, &self.to),
            None => Ok(Vec::new()),
        }
    }
}

impl ReadableDiff {
    /// Its text, with each file cut by itself so that all stay within `limit`.
    pub fn abridged(self, limit: DiffLimit) -> Result<String, Failure> {
        Ok(abridge_stream(BufReader::new(self.file), limit)?)
    }
}

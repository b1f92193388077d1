//! Copies commits onto another, without touching any working tree, index or ref.

use std::path::PathBuf;

use rondo_machine::Failure;
use tempfile::TempDir;

use crate::Repo;
use crate::command::GitCommand;

/// What came of copying commits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Replayed {
    /// The last of the copies.
    Commit(String),
    /// The files that git cannot merge.
    Conflict(Vec<String>),
}

/// A commit, with all that a copy keeps of it.
#[derive(Clone)]
pub(super) struct Original {
    pub id: String,
    pub parents: Vec<String>,
    /// The author's name and address, and the date.
    author: [String; 3],
    pub message: String,
}

impl Original {
    /// One that stands for all of `commits`: the author of the first, and each different message.
    pub fn for_all(commits: &[Self]) -> Option<Self> {
        let mut messages: Vec<&str> = Vec::new();
        for commit in commits.iter().filter(|commit| commit.parents.len() < 2) {
            if !messages.contains(&commit.message.trim()) {
                messages.push(commit.message.trim());
            }
        }
        let first = commits.first()?.clone();
        Some(if messages.is_empty() { first } else { Self { message: messages.join("\n\n"), ..first } })
    }
}

/// A merge of two commits, in an index and a folder of its own. The folder gets only the files that the merge changes.
pub(super) struct Merge<'a> {
    repo: &'a Repo,
    scratch: TempDir,
    pub is_clean: bool,
}

impl<'a> Merge<'a> {
    /// Gives `onto` what was changed between `from` and `to`. Conflict markers call the two sides by `labels`.
    pub fn of(repo: &'a Repo, [onto, from, to]: [&str; 3], labels: [&str; 2]) -> Result<Self, Failure> {
        let mut merge = Self { repo, scratch: tempfile::tempdir()?, is_clean: false };
        std::fs::create_dir(merge.folder())?;
        merge.git(["read-tree", onto]).run()?;
        let command = merge.git(["merge-recursive", from, "--", onto, to]).env("GIT_MERGE_VERBOSITY", "0");
        let command = command.env(&format!("GITHEAD_{onto}"), labels[0]).env(&format!("GITHEAD_{to}"), labels[1]);
        merge.is_clean = command.remote().answer()?.is_some();
        Ok(merge)
    }

    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("files")
    }

    /// A `git` command on this merge's index and folder.
    pub fn git<'b>(&self, arguments: impl IntoIterator<Item = &'b str>) -> GitCommand {
        const SETTINGS: [&str; 2] = ["core.sparseCheckout=false", "core.splitIndex=false"];
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        let command = self.repo.git(settings.chain(arguments)).env("GIT_LFS_SKIP_SMUDGE", "1");
        command.env("GIT_INDEX_FILE", self.scratch.path().join("index")).env("GIT_WORK_TREE", self.folder())
    }

    /// The files that are not merged.
    pub fn conflicts(&self) -> Result<Vec<String>, Failure> {
        let entries = self.git(["ls-files", "--unmerged", "-z"]).run()?.names();
        let mut files: Vec<_> = entries.iter().filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect();
        files.dedup();
        Ok(files)
    }

    pub fn tree(&self) -> Result<String, Failure> {
        Ok(self.git(["write-tree"]).run()?.line())
    }
}

impl Repo {
    /// Copies the commits from `start` to `head` onto `onto`, but for those whose change is there already.
    ///
    /// If there is a merge among them they become one commit, because a copy of each would lose how it was resolved.
    pub fn replay(&self, start: &str, head: &str, onto: &str) -> Result<Replayed, Failure> {
        if start == onto {
            return Ok(Replayed::Commit(head.into()));
        }
        let range = [&format!("{onto}...{head}"), "--not", start];
        let mut commits = self.originals(&[&["--cherry-pick", "--right-only"], &range[..]].concat())?;
        if commits.iter().any(|commit| commit.parents.len() > 1) {
            let all =
                Original::for_all(&commits).map(|all| Original { id: head.into(), parents: vec![start.into()], ..all });
            commits = Vec::from_iter(all);
        }
        let mut top = onto.to_owned();
        for commit in &commits {
            let parent = commit.parents.first().cloned().map_or_else(|| self.empty_tree(), Ok)?;
            let merge = Merge::of(self, [&top, &parent, &commit.id], ["base", "change"])?;
            if !merge.is_clean {
                return Ok(Replayed::Conflict(merge.conflicts()?));
            }
            let tree = merge.tree()?;
            let has_become_empty = tree == self.tree_of(&top)? && self.tree_of(&commit.id)? != self.tree_of(&parent)?;
            if !has_become_empty {
                top = self.copy_commit(commit, &tree, &top)?;
            }
        }
        Ok(Replayed::Commit(top))
    }

    /// The newest commit that both hold.
    pub fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>, Failure> {
        self.git(["merge-base", "--end-of-options", one, other]).answer()
    }

    /// The ids and messages of the commits from `from` to `to` that touch any of `files`, oldest first. No `files` means all.
    pub fn messages(&self, from: &str, to: &str, files: &[String]) -> Result<Vec<(String, String)>, Failure> {
        const MOST_FILES: usize = 200;
        let files: Vec<_> = files.iter().take(MOST_FILES).map(|file| format!(":(literal){file}")).collect();
        let selection = ["--no-merges", to, "--not", from, "--"].into_iter().chain(files.iter().map(String::as_str));
        let commits = self.originals(&selection.collect::<Vec<_>>())?;
        Ok(commits.into_iter().map(|commit| (commit.id, commit.message)).collect())
    }

    /// The commits that `selection` names to `git log`, oldest first.
    pub(super) fn originals(&self, selection: &[&str]) -> Result<Vec<Original>, Failure> {
        let log = ["-c", "log.follow=false", "log", "-z", "--reverse", "--topo-order", "--no-show-signature"];
        let format = ["--encoding=UTF-8", "--date=raw", "--format=%H%n%P%n%an%n%ae%n%ad%n%B"];
        let mut command = self.git(log.into_iter().chain(format).chain(selection.iter().copied()));
        if !selection.contains(&"--") {
            command = command.arg("--");
        }
        let read = |entry: &String| {
            let [id, parents, name, address, date, message] = entry.splitn(6, '\n').collect::<Vec<_>>()[..] else {
                return None;
            };
            let parents = parents.split_whitespace().map(String::from).collect();
            let author = [name.into(), address.into(), format!("@{date}")];
            Some(Original { id: id.into(), parents, author, message: message.into() })
        };
        Ok(command.run()?.names().iter().filter_map(read).collect())
    }

    /// Makes a commit of `tree` on `parent`, with the author and message of `original`. It is signed if the user's are.
    pub(super) fn copy_commit(&self, original: &Original, tree: &str, parent: &str) -> Result<String, Failure> {
        let mut command = self.git(["-c", "i18n.commitEncoding=UTF-8", "commit-tree", "-p", parent, tree]);
        if self.signs_commits()? {
            command = command.arg("-S").watched();
        }
        for (name, value) in
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(&original.author)
        {
            command = command.env(name, value);
        }
        let output = command.stdin(format!("{}\n", original.message.trim_end())).output()?;
        if !output.succeeded() {
            self.require_identity()?;
        }
        Ok(output.checked()?.line())
    }

    /// Whether `commit.gpgSign` is set.
    pub(crate) fn signs_commits(&self) -> Result<bool, Failure> {
        Ok(self.git(["config", "--type=bool", "commit.gpgSign"]).answer()?.is_some_and(|signs| signs == "true"))
    }
}

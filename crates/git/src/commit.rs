//! Commits that hold exactly what was asked for, and happen once.

use std::os::unix::fs::PermissionsExt;

use rondo_machine::{Code, Failure};

use crate::command::GitOutput;
use crate::tree::ScratchIndex;
use crate::{Repo, some_of};

/// The trailer that carries a commit's key.
const TRAILER: &str = "Rondo-Step";
/// How far back to look for a commit that a cut-off step made.
const RECENT: &str = "--max-count=200";

/// Which changes go into a commit.
#[derive(Debug, Clone, Copy)]
pub enum Include<'a> {
    /// Every change, untracked files included.
    All,
    /// These files as they are on disk, present or deleted. Ignored files stay out.
    Paths(&'a [String]),
}

/// A commit that [`Repo::commit`] made or found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub sha: String,
    pub files: Vec<String>,
    /// False if an earlier call with the same key made it.
    pub fresh: bool,
}

impl Repo {
    /// Commits through the repository's hooks, leaving other staged and unstaged work as it is.
    ///
    /// With nothing to commit it gives the commit that already carries `key`, if there is one.
    pub fn commit(&self, include: Include, message: &str, key: &str) -> Result<Option<Commit>, Failure> {
        self.recover()?;
        self.refuse_mid_merge()?;
        let index = ScratchIndex::of(self)?;
        let before = self.head_tree()?;
        match include {
            Include::All => {
                self.refuse_nested_repositories()?;
                index.add_all()?;
            }
            Include::Paths(paths) => {
                let mut paths = paths.to_vec();
                let ignored = self.ignored(&paths)?;
                paths.retain(|path| !ignored.contains(path));
                index.git(["read-tree", "--reset", &before]).run()?;
                let update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
                index.git(update).stdin(terminated(&paths, "")).run()?;
            }
        }
        let fresh = index.write_tree()? != before;
        let sha = if fresh {
            let message = format!("{}\n\n{TRAILER}: {key}\n", message.replace('\0', "").trim());
            let output = index
                .git(["commit", "--quiet", "--cleanup=whitespace", "--file=-"])
                .stdin(message)
                .watched()
                .output()?;
            if !output.succeeded() {
                return Err(self.refused_commit(&output)?);
            }
            self.head()?
        } else {
            self.commit_with(key)?
        };
        let Some(sha) = sha else { return Ok(None) };
        let files = self.git(["diff-tree", "-r", "--root", "--no-commit-id", "--name-only", "-z", &sha]).run()?;
        // The real index still holds the old versions, which would read as a staged revert.
        if !files.stdout.is_empty() {
            let reset = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
            self.git(reset).stdin(terminated(files.entries(), ":(literal)")).run()?;
        }
        Ok(Some(Commit { sha, files: files.names(), fresh }))
    }

    /// Takes back the latest commit if it carries `key`. Its changes stay in the files.
    pub fn retract(&self, key: &str) -> Result<(), Failure> {
        let found = self.commit_with(key)?;
        if found.is_some() && found == self.head()? {
            self.git(["reset", "--quiet", "HEAD^", "--"]).run()?;
        }
        Ok(())
    }

    /// Those of `paths` that git ignores and does not track.
    pub fn ignored(&self, paths: &[String]) -> Result<Vec<String>, Failure> {
        // The leading `./` keeps a name that starts with a colon from reading as a pathspec's magic.
        let found = self.git(["check-ignore", "-z", "--stdin"]).stdin(terminated(paths, "./")).answer()?;
        Ok(found
            .unwrap_or_default()
            .split('\0')
            .filter_map(|path| path.strip_prefix("./"))
            .map(str::to_owned)
            .collect())
    }

    /// The recent commit that carries `key`.
    pub fn commit_with(&self, key: &str) -> Result<Option<String>, Failure> {
        let trailer = format!("{TRAILER}: {key}");
        let Some(head) = self.head()? else { return Ok(None) };
        let log = self.git(["log", RECENT, "-z", "--no-show-signature", "--format=%H%n%B", &head, "--"]).run()?.names();
        let found = log.iter().find(|entry| entry.lines().any(|line| line == trailer));
        Ok(found.and_then(|entry| entry.lines().next()).map(str::to_owned))
    }

    /// Fails during a merge, cherry-pick or revert, which a commit would conclude, conflict markers and all.
    pub(crate) fn refuse_mid_merge(&self) -> Result<(), Failure> {
        let git_dir = self.git_path(".")?;
        for (file, verb) in [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
            if git_dir.join(file).exists() {
                return Err(Failure::new(Code::Conflict, format!("a {verb} is unfinished in {}", self.root.display()))
                    .with_hint(format!("finish it or run `git {verb} --abort` there, then resume the run")));
            }
        }
        Ok(())
    }

    /// Fails if an untracked folder is a repository. Git would commit a link to it, and none of its files.
    fn refuse_nested_repositories(&self) -> Result<(), Failure> {
        let mut nested = self.dirty_files()?;
        nested.retain(|path| path.ends_with('/'));
        if nested.is_empty() {
            return Ok(());
        }
        let (root, nested) = (self.root.display(), some_of(&nested));
        let message = format!("{root} holds another git repository, whose files a commit would leave out: {nested}");
        Err(Failure::new(Code::Failed, message)
            .with_hint("delete its `.git` folder, ignore it or make it a submodule, then resume the run"))
    }

    /// Why `git commit` failed: for want of an identity, through a hook, or by itself.
    fn refused_commit(&self, output: &GitOutput) -> Result<Failure, Failure> {
        self.require_identity()?;
        let folder = self.git_path("hooks")?;
        let mut hooks = vec!["pre-commit", "prepare-commit-msg", "commit-msg"];
        hooks.retain(|name| folder.join(name).metadata().is_ok_and(|hook| hook.permissions().mode() & 0o111 != 0));
        // Git's own errors exit with 128; a hook's refusal, with 1.
        Ok(if hooks.is_empty() || output.code != Some(1) {
            output.failure("`git commit` failed")
        } else {
            output
                .failure(&format!("the {} hook refused the commit", hooks.join(" or ")))
                .with_hint(format!("fix what it reports in {}, then resume the run", self.root.display()))
        })
    }

    /// Fails unless git knows an author and a committer.
    pub(crate) fn require_identity(&self) -> Result<(), Failure> {
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            if !self.git(["var", role]).output()?.succeeded() {
                return Err(Failure::new(Code::Setup, "git has no identity to commit with").with_hint(
                    "set `git config --global user.name NAME` and `git config --global user.email ADDRESS`, then resume the run",
                ));
            }
        }
        Ok(())
    }
}

/// Paths as git reads them from stdin under `-z`.
fn terminated(paths: impl IntoIterator<Item = impl AsRef<[u8]>>, prefix: &str) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [prefix.as_bytes(), path.as_ref(), b"\0"].concat()).collect()
}

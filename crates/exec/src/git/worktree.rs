//! Worktrees, and the commit from which each branch's own work starts.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure, Reason};

use super::{Repo, RepoLock};
use crate::Worktree;

/// In a worktree's git folder: the tasks that it was set up for, one to a line.
const ASSIGNED: &str = "rondo-tasks";

/// The worktree that a new run will get, from the commit that the checkout is on. Nothing is created yet.
pub fn plan_worktree(workspace: &Path, worktrees_root: &Path, run_id: &str) -> Result<Worktree, Failure> {
    let repo = Repo::find(workspace)?.ok_or_else(|| {
        Failure::new(Code::Setup, format!("a worktree needs a git repository, and {} is not one", workspace.display()))
            .with_hint("run `git init` and make a first commit, or set `isolation: none` on the job")
    })?;
    Ok(Worktree {
        path: worktrees_root.join(run_id),
        branch: format!("rondo/{run_id}"),
        base: repo.branch()?,
        base_sha: repo.first_commit_made()?,
    })
}

pub(super) fn fork_ref(branch: &str) -> String {
    format!("refs/rondo/base/{branch}")
}

impl Repo {
    /// `HEAD`, where there must be one.
    pub fn first_commit_made(&self) -> Result<String, Failure> {
        self.head()?.ok_or_else(|| {
            Failure::new(Code::Setup, format!("{} has no commits yet", self.root.display()))
                .with_hint("make a first commit: `git add -A && git commit -m 'First commit'`")
        })
    }

    /// Where the work on a branch that Rondo made starts. It follows rebases, and outlives the worktree.
    pub fn fork(&self, branch: &str) -> Result<Option<String>, Failure> {
        self.resolve(&fork_ref(branch))
    }

    pub(super) fn set_fork(&self, branch: &str, sha: &str) -> Result<(), Failure> {
        self.git(["update-ref", &fork_ref(branch), sha]).run().map(drop)
    }

    /// The tasks that this worktree was set up for.
    pub(crate) fn assigned_tasks(&self) -> Result<Vec<String>, Failure> {
        let file = self.git_path(ASSIGNED)?;
        Ok(if file.exists() { fs::read_to_string(file)?.lines().map(String::from).collect() } else { Vec::new() })
    }

    pub(crate) fn assign_tasks(&self, ids: &[impl std::borrow::Borrow<str>]) -> Result<(), Failure> {
        Ok(fs::write(self.git_path(ASSIGNED)?, ids.join("\n"))?)
    }

    /// The working tree in which `branch` is checked out.
    pub(super) fn checkout_of(&self, branch: &str, _: &RepoLock) -> Result<Option<PathBuf>, Failure> {
        let path =
            self.git(["for-each-ref", "--format=%(worktreepath)", &format!("refs/heads/{branch}")]).run()?.path();
        Ok(path.join(".git").exists().then_some(path).filter(|path| path.is_absolute()))
    }

    /// The working tree whose root is exactly `path`, if git can use it.
    pub(super) fn at(&self, path: &Path) -> Option<Self> {
        let found = Self::find(path).ok()??;
        (found.root == path.canonicalize().ok()?).then(|| Self { root: found.root, step: self.step.clone() })
    }

    /// Makes `worktree` and checks its files out, taking up wherever an earlier call was cut off.
    pub(super) fn add_worktree(&self, worktree: &Worktree) -> Result<Self, Failure> {
        let added = match self.at(&worktree.path) {
            Some(added) if added.git_path("index")?.exists() => return added.recover().map(|()| added),
            // `git worktree add` holds this lock until it is done.
            Some(added) if !added.git_path("locked")?.exists() => added,
            _ => self.register(worktree)?,
        };
        // Outside the repository's lock, since a large checkout is slow. It writes the index last.
        added.clear_locks(&worktree.branch)?;
        added.git(["reset", "--quiet", "--hard"]).remote().run()?;
        Ok(added)
    }

    fn register(&self, Worktree { path, branch, base_sha, .. }: &Worktree) -> Result<Self, Failure> {
        self.check_branch_name(branch)?;
        let lock = self.lock()?;
        if path.exists() {
            if fs::read_dir(path)?.any(|entry| !entry.is_ok_and(|entry| entry.file_name() == ".git")) {
                return Err(Failure::new(Code::Setup, format!("{} holds files but is not a worktree", path.display()))
                    .with_hint("move it away, or run `git worktree repair` if the repository has moved"));
            }
            fs::remove_dir_all(path)?;
        }
        if let Some(other) = self.checkout_of(branch, &lock)? {
            return Err(Failure::new(Code::Conflict, format!("`{branch}` is checked out in {}", other.display()))
                .with_hint("switch to another branch there, then resume the run"));
        }
        if self.tip(branch)?.is_none() {
            self.clear_ref_locks(branch)?;
            self.set_fork(branch, base_sha)?;
            self.git(["branch", "--no-track", branch, base_sha]).run()?;
        }
        // Forced twice, it replaces the record that a cut-off call left of this same path.
        self.git(["worktree", "add", "--quiet", "--force", "--force", "--no-checkout", "--"])
            .arg(path)
            .arg(branch)
            .run()?;
        Ok(Self { step: self.step.clone(), ..Self::open(path)? })
    }

    /// Removes the locks that git leaves in this working tree when it is killed. Only after a call of Rondo's was.
    pub(super) fn clear_locks(&self, branch: &str) -> Result<(), Failure> {
        self.clear_ref_locks(branch)?;
        ["index", "HEAD", "ORIG_HEAD"].into_iter().try_for_each(|name| self.clear_lock(name))
    }

    fn clear_ref_locks(&self, branch: &str) -> Result<(), Failure> {
        self.clear_lock(&format!("refs/heads/{branch}"))?;
        self.clear_lock(&fork_ref(branch))
    }

    fn clear_lock(&self, name: &str) -> Result<(), Failure> {
        let lock = self.git_path(&format!("{name}.lock"))?;
        if lock.exists() { Ok(fs::remove_file(lock)?) } else { Ok(()) }
    }

    /// Clears what the step's last launch left, if that was cut off on a branch that Rondo made.
    pub(super) fn recover(&self) -> Result<(), Failure> {
        let continuation = self.step.as_ref().and_then(|step| step.request.launch.continuation.as_ref());
        if continuation.is_some_and(|continuation| continuation.reason == Reason::CutOff)
            && let Some(branch) = self.branch()?
            && self.fork(&branch)?.is_some()
        {
            self.clear_locks(&branch)?;
        }
        Ok(())
    }
}

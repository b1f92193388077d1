//! Makes worktrees, and records the commit from which each branch's own work starts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rondo_machine::{Code, Failure, Worktree};

use crate::{Repo, RepoLock, some_of};

/// The file in a worktree's git folder that lists the tasks it was set up for, one to a line.
const ASSIGNED: &str = "rondo-tasks";

/// The file in a worktree's git folder that names the checkout which it was added to.
const CHECKOUT: &str = "rondo-checkout";
/// From what age a lock that all worktrees share is taken for a dead process's.
const STALE: Duration = Duration::from_secs(10);
/// How many processes write one checkout at most, since many runs may start at once.
const MOST_WORKERS: usize = 8;

/// The git folder that the `.git` file in `root` names, whether or not it is there.
pub fn linked_git_dir(root: &Path) -> Option<PathBuf> {
    let link = fs::read(root.join(".git")).ok()?;
    Some(root.join(OsStr::from_bytes(link.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

/// Has the `.git` file in `root` name `git_dir`.
pub(crate) fn link_git_dir(root: &Path, git_dir: &Path) -> io::Result<()> {
    fs::write(root.join(".git"), [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat())
}

/// The ref that records where the work on `branch` starts.
pub(crate) fn fork_ref(branch: &str) -> String {
    format!("refs/rondo/base/{branch}")
}

/// The tasks that the worktree with this git folder was set up for.
pub(crate) fn assigned_tasks(git_dir: &Path) -> std::io::Result<Vec<String>> {
    let file = git_dir.join(ASSIGNED);
    Ok(if file.exists() { fs::read_to_string(file)?.lines().map(String::from).collect() } else { Vec::new() })
}

/// Waits until a lock that the whole repository shares is gone. A living process may hold it for a moment, so it is
/// removed only once it is old.
fn outwait(lock: &Path) -> io::Result<()> {
    while let Ok(taken) = lock.metadata().and_then(|lock| lock.modified()) {
        if taken.elapsed().unwrap_or_else(|ahead| ahead.duration()) > STALE {
            return crate::remove_all(lock);
        }
        std::thread::sleep(Duration::from_millis(25));
    }
    Ok(())
}

impl Repo {
    /// The commit that is checked out. Fails before the first commit.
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

    /// The [`Self::fork`] of the branch that is checked out.
    pub fn current_fork(&self) -> Result<Option<String>, Failure> {
        match self.branch()? {
            Some(branch) => self.fork(&branch),
            None => Ok(None),
        }
    }

    /// The untracked files, ignored ones too, that `pattern` names from `folder` as a file, a folder or a glob.
    /// A failure says `summary` before git's reason.
    pub fn untracked_files(&self, folder: &Path, pattern: &str, summary: &str) -> Result<Vec<String>, Failure> {
        let there = Self::new(folder.into(), self.options.clone());
        let listed = there.git(["ls-files", "-z", "--others", "--full-name", "--", pattern]).output()?;
        if !listed.succeeded() {
            return Err(Failure { code: Code::Setup, ..listed.failure(summary) });
        }
        // A nested repository is listed as a folder.
        Ok(listed.names().into_iter().filter(|name| !name.ends_with('/')).collect())
    }

    /// Records that the work on `branch` starts at `sha`.
    pub(crate) fn set_fork(&self, branch: &str, sha: &str) -> Result<(), Failure> {
        self.git(["update-ref", &fork_ref(branch), sha]).run().map(drop)
    }

    /// The tasks that this worktree was set up for.
    pub fn assigned_tasks(&self) -> Result<Vec<String>, Failure> {
        Ok(assigned_tasks(&self.git_dir()?)?)
    }

    /// Records the tasks that this worktree is set up for.
    pub fn assign_tasks(&self, ids: &[impl std::borrow::Borrow<str>]) -> Result<(), Failure> {
        Ok(fs::write(self.git_path(ASSIGNED)?, ids.join("\n"))?)
    }

    /// The working tree in which `branch` is checked out.
    pub(crate) fn checkout_of(&self, branch: &str, _: &RepoLock) -> Result<Option<PathBuf>, Failure> {
        let path =
            self.git(["for-each-ref", "--format=%(worktreepath)", &format!("refs/heads/{branch}")]).run()?.path();
        // Where the git folder is not in the checkout, git names the wrong place.
        if path.is_absolute()
            && let Some(checkout) = self.at(&self.main_root()?)
            && checkout.branch()?.as_deref() == Some(branch)
        {
            return Ok(Some(checkout.root));
        }
        if path.is_absolute() && path.join(".git").exists() { Ok(Some(path)) } else { Ok(None) }
    }

    /// The working tree whose root is exactly `path`, if git can use it.
    pub fn at(&self, path: &Path) -> Option<Self> {
        let found = Self::find(path).ok()??;
        if found.root != path.canonicalize().ok()? {
            return None;
        }
        Some(Self::new(found.root, self.options.clone()))
    }

    /// Makes `worktree` and checks its files out, taking up wherever an earlier call was cut off.
    pub fn add_worktree(&self, worktree: &Worktree) -> Result<Self, Failure> {
        let added = match self.at(&worktree.path) {
            Some(added) if added.git_path("index")?.exists() => {
                added.recover()?;
                return Ok(added);
            }
            // `git worktree add` holds this lock until it is done.
            Some(added) if !added.git_path("locked")?.exists() => added,
            _ => self.register(worktree)?,
        };
        // Outside the repository's lock, since a large checkout is slow. It writes the index last.
        added.clear_locks(&worktree.branch)?;
        self.introduce(&added.git_dir()?)?;
        added.git(["-c", &added.checkout_workers()?, "reset", "--quiet", "--hard"]).remote().run()?;
        added.refuse_unstable_files()?;
        Ok(added)
    }

    /// The setting for how many processes write a checkout: the user's, or else one for each core.
    fn checkout_workers(&self) -> Result<String, Failure> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS));
        let workers = self.git(["config", "checkout.workers"]).answer()?.unwrap_or_else(|| cores.to_string());
        Ok(format!("checkout.workers={workers}"))
    }

    /// Tells the git folder of a worktree where this checkout is, and links it to what filters keep in this one's. Such a
    /// filter, like git-crypt, looks for its key in a folder of its own name.
    pub(crate) fn introduce(&self, git_dir: &Path) -> Result<(), Failure> {
        fs::write(git_dir.join(CHECKOUT), self.root.as_os_str().as_bytes())?;
        let keys = self.git(["config", "-z", "--name-only", "--get-regexp", r"^filter\."]).output()?.names();
        let filters: Vec<_> =
            keys.iter().filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0)).collect();
        if filters.is_empty() {
            return Ok(());
        }
        for folder in [self.git_dir()?, self.common_dir()?] {
            for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_dir()) {
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_filters = |filter: &&str| *filter == name || filter.starts_with(&format!("{name}-"));
                let link = git_dir.join(&name);
                if filters.iter().any(is_filters) && !link.exists() {
                    // One that leads nowhere is left from before a move.
                    let _ = fs::remove_file(&link);
                    std::os::unix::fs::symlink(entry.path(), link)?;
                }
            }
        }
        Ok(())
    }

    /// The checkout that Rondo added this worktree to, if it is still there.
    pub(crate) fn recorded_checkout(&self) -> Option<PathBuf> {
        let recorded = fs::read(linked_git_dir(&self.root)?.join(CHECKOUT)).ok()?;
        Some(PathBuf::from(OsStr::from_bytes(&recorded))).filter(|root| root.join(".git").exists())
    }

    /// Fails if files that were just checked out already differ from their commit. They would pass for a step's work,
    /// and git would refuse to rebase over them.
    fn refuse_unstable_files(&self) -> Result<(), Failure> {
        let files = self.git(["diff", "--name-only", "-z", "--no-ext-diff", "--ignore-submodules"]).run()?.names();
        if files.is_empty() {
            return Ok(());
        }
        // The next attempt checks out again.
        fs::remove_file(self.git_path("index")?)?;
        let message = format!(
            "git sees {} as changed as soon as it is checked out: it was committed without the line endings or the filter that now apply",
            some_of(&files)
        );
        Err(Failure::new(Code::Setup, message)
            .with_hint("run `git add --renormalize .` in the checkout, commit that, and start a new run"))
    }

    /// Makes a worktree's branch and folder, without its files.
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
        self.open_other(path)
    }

    /// Removes the locks that git leaves in this working tree when it is killed. Call it only after a command of
    /// Rondo's was.
    pub(crate) fn clear_locks(&self, branch: &str) -> Result<(), Failure> {
        self.clear_ref_locks(branch)?;
        // Nothing but git keeps a file with such a name there.
        for entry in fs::read_dir(self.git_dir()?)? {
            let file = entry?.file_name().to_string_lossy().into_owned();
            if let Some(name) = file.strip_suffix(".lock")
                && (name == "index" || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'))
            {
                self.clear_lock(name)?;
            }
        }
        // Even a commit takes this one, to delete what a merge might have left.
        Ok(outwait(&self.common_dir()?.join("packed-refs.lock"))?)
    }

    /// Removes the locks on `branch` and on its fork's ref.
    pub(crate) fn clear_ref_locks(&self, branch: &str) -> Result<(), Failure> {
        self.clear_lock(&format!("refs/heads/{branch}"))?;
        self.clear_lock(&fork_ref(branch))
    }

    /// Removes git's lock on `name`, if there is one.
    pub(crate) fn clear_lock(&self, name: &str) -> Result<(), Failure> {
        let folder = if name.starts_with("refs/") { self.common_dir()? } else { self.git_dir()? };
        let lock = folder.join(format!("{name}.lock"));
        if lock.exists() {
            fs::remove_file(lock)?;
        }
        // A reftable has one lock for all its refs.
        Ok(outwait(&folder.join("reftable/tables.list.lock"))?)
    }

    /// Clears the locks that work left when it was cut off, if that was on a branch that Rondo made.
    pub(crate) fn recover(&self) -> Result<(), Failure> {
        if self.options.as_ref().is_some_and(|options| options.was_cut_off)
            && let Some(branch) = self.branch()?
            && self.fork(&branch)?.is_some()
        {
            self.clear_locks(&branch)?;
        }
        Ok(())
    }
}

//! Checkpoints as commits: making one, rebuilding a worktree from it, and sharing it through the remote.
//!
//! A worktree's checkpoints are kept under its `name`.

use std::path::Path;

use rondo_machine::{Checkpoint, Code, Failure, Worktree};

use crate::remote::reached;
use crate::replica::STARTS;
use crate::worktree::fork_ref;
use crate::{Changes, Repo};

/// The author of checkpoints. They are Rondo's own commits, which must not depend on the host's git identity.
pub(crate) const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Rondo"),
    ("GIT_AUTHOR_EMAIL", "rondo@localhost"),
    ("GIT_COMMITTER_NAME", "Rondo"),
    ("GIT_COMMITTER_EMAIL", "rondo@localhost"),
];

/// The ids of the empty tree under SHA-1 and SHA-256, which a checkpoint has for a commit before a repository's first.
const EMPTY_TREES: [&str; 2] =
    ["4b825dc642cb6eb9a060e54bf8d69288fbee4904", "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"];

/// The ref that holds a worktree's checkpoints on the remote. Each generation has its own, so that a host that was given up cannot
/// overwrite its successor's.
fn checkpoint_ref(name: &str, generation: &str) -> String {
    format!("refs/rondo/checkpoints/{name}/{generation}")
}

impl Repo {
    /// Makes the commit for `checkpoint`, whose `commit` is still that of the one before. There is none until there is work.
    pub(crate) fn commit_checkpoint(&self, checkpoint: &Checkpoint) -> Result<Option<String>, Failure> {
        let Checkpoint { tree, head, fork, commit: last, .. } = checkpoint;
        if last.is_none() && head == fork && *tree == self.head_tree()? {
            return Ok(None);
        }
        let mut command = self.git(["commit-tree", "--no-gpg-sign", "-m", "Checkpoint", tree]);
        // The last one is a parent, so that one ref keeps them all alive.
        let mut parents: Vec<_> = [head, fork].into_iter().chain(last).collect();
        parents.dedup();
        for parent in parents.into_iter().filter(|parent| !EMPTY_TREES.contains(&parent.as_str())) {
            command = command.arg("-p").arg(parent);
        }
        for (name, value) in IDENTITY {
            command = command.env(name, value);
        }
        Ok(Some(command.run()?.line()))
    }

    /// Puts a checkpoint on the remote, for other hosts to go on from.
    pub fn push_checkpoint(&self, name: &str, generation: u32, checkpoint: &Checkpoint) -> Result<(), Failure> {
        let Some(commit) = &checkpoint.commit else { return Ok(()) };
        self.push_own(&[format!("+{commit}:{}", checkpoint_ref(name, &generation.to_string()))])
    }

    /// Makes a worktree at `path` that is as a checkpoint on the remote records it, on `branch`. A branch of that name
    /// is replaced.
    pub fn restore_checkpoint(
        &self,
        name: &str,
        from: &Checkpoint,
        path: &Path,
        branch: &str,
    ) -> Result<Self, Failure> {
        self.fetch_checkpoint(name, from)?;
        for stale in [format!("refs/heads/{branch}"), fork_ref(branch)] {
            self.git(["update-ref", "-d", &stale]).run()?;
        }
        self.rebuild_worktree(from, path, branch)
    }

    /// Makes a worktree at `path` that is as `from` records it, on `branch`, which is moved to match.
    pub fn rebuild_worktree(&self, from: &Checkpoint, path: &Path, branch: &str) -> Result<Self, Failure> {
        let worktree = Worktree { path: path.into(), branch: branch.into(), base: None, base_sha: from.fork.clone() };
        let repo = self.add_worktree(&worktree)?;
        repo.git(["read-tree", "--reset", "-u", &from.tree]).remote().run()?;
        self.show_uncommitted(&repo, from)?;
        // What was uncommitted is so again.
        repo.git(["reset", "--quiet", &from.head]).run()?;
        if from.branch.is_none() {
            repo.git(["checkout", "--quiet", "--detach"]).run()?;
        }
        repo.assign_tasks(&from.tasks)?;
        Ok(repo)
    }

    /// Puts on disk the uncommitted work that reading a checkpoint's tree leaves only in the index of `repo`: files that
    /// a sparse checkout hides, and moved submodules.
    fn show_uncommitted(&self, repo: &Self, from: &Checkpoint) -> Result<(), Failure> {
        let list = ["diff-tree", "-r", "--name-only", "-z", "--diff-filter=d", "--ignore-submodules=none"];
        let uncommitted = repo.git(list.into_iter().chain([&*from.head, &from.tree])).run()?;
        if repo.is_sparse()? {
            let show = ["checkout-index", "--force", "--ignore-skip-worktree-bits", "-z", "--stdin"];
            repo.git(show).stdin(&uncommitted.stdout[..]).remote().run()?;
        }
        let uncommitted = uncommitted.names();
        match repo.fill_submodules(Some(self))?.into_iter().find(|empty| uncommitted.contains(&empty.path)) {
            Some(needed) => Err(needed.reason),
            None => Ok(()),
        }
    }

    /// Fetches the commits that `checkpoint` needs, unless they are here.
    pub fn fetch_checkpoint(&self, name: &str, checkpoint: &Checkpoint) -> Result<(), Failure> {
        let wanted = checkpoint.commit.as_ref().unwrap_or(&checkpoint.head);
        if self.resolve(wanted)?.is_some() {
            return Ok(());
        }
        let remote = self.require_remote()?;
        // It is one of the worktree's own, or else the one that it starts from.
        let mut refspecs = vec![format!("+{0}:{0}", checkpoint_ref(name, "*"))];
        if checkpoint.commit.is_none() || checkpoint.serial == 0 {
            refspecs.extend([format!("+refs/heads/*:refs/remotes/{remote}/*"), format!("+{STARTS}/*:{STARTS}/*")]);
        }
        let _lock = self.lock()?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", &remote];
        reached(&remote, self.talk(&remote, fetch.into_iter().chain(refspecs.iter().map(String::as_str)))?)?;
        if self.resolve(wanted)?.is_none() {
            let message = format!("the remote no longer has commit {wanted}, which the run needs");
            return Err(Failure::new(Code::Setup, message).with_hint("push that commit, or start a new run"));
        }
        Ok(())
    }

    /// The work that a checkpoint holds.
    pub fn changes_at(self, name: &str, checkpoint: &Checkpoint) -> Result<Changes, Failure> {
        self.fetch_checkpoint(name, checkpoint)?;
        Ok(Changes::at(self, checkpoint))
    }

    /// Whether a checkpoint has files that its branch lacks.
    pub fn has_uncommitted(&self, checkpoint: &Checkpoint) -> Result<bool, Failure> {
        Ok(!self.changed_files(&checkpoint.head, &checkpoint.tree)?.is_empty())
    }

    /// Gives this repository the branch of a worker's checkpoint and, if asked to `share` it, the remote too.
    pub fn adopt(&self, name: &str, checkpoint: &Checkpoint, share: bool) -> Result<(), Failure> {
        let Some(branch) = &checkpoint.branch else { return Ok(()) };
        self.check_branch_name(branch)?;
        // An agent may have switched to a branch that is somebody's own.
        if self.tip(branch)?.is_some() && self.fork(branch)?.is_none() {
            return Ok(());
        }
        self.fetch_checkpoint(name, checkpoint)?;
        self.set_fork(branch, &checkpoint.fork)?;
        self.git(["branch", "--force", "--no-track", "--", branch, &checkpoint.head]).run()?;
        if share { self.push(&self.require_remote()?, branch, None) } else { Ok(()) }
    }

    /// Removes a worktree's checkpoints from the remote.
    pub fn drop_checkpoints(&self, name: &str) -> Result<(), Failure> {
        let remote = self.require_remote()?;
        let listed = reached(&remote, self.talk(&remote, ["ls-remote", "--", &remote, &checkpoint_ref(name, "*")])?)?;
        let refspecs: Vec<_> =
            listed.text().lines().filter_map(|line| Some(format!(":{}", line.split_once('\t')?.1))).collect();
        if refspecs.is_empty() { Ok(()) } else { self.push_own(&refspecs) }
    }
}

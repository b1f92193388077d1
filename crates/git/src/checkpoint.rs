//! Checkpoints: a worktree's files and branch as a commit on the remote, from which any clone can rebuild it.
//!
//! A worktree's checkpoints are kept under its `name`.

use std::path::Path;

use rondo_machine::{Checkpoint, Code, Failure, Worktree};

use crate::remote::reached;
use crate::replica::STARTS;
use crate::worktree::fork_ref;
use crate::{Changes, Repo};

/// The author of checkpoints. They are Rondo's own commits, which must not depend on the host's git identity.
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Rondo"),
    ("GIT_AUTHOR_EMAIL", "rondo@localhost"),
    ("GIT_COMMITTER_NAME", "Rondo"),
    ("GIT_COMMITTER_EMAIL", "rondo@localhost"),
];

/// The ref that holds a worktree's checkpoints. Each generation has its own, so that a host that was given up cannot
/// overwrite its successor's.
fn checkpoint_ref(name: &str, generation: &str) -> String {
    format!("refs/rondo/checkpoints/{name}/{generation}")
}

impl Repo {
    /// Pushes this working tree's state as the checkpoint after `last`. Gives `last` itself if nothing has changed.
    pub fn save_checkpoint(
        &self,
        name: &str,
        generation: u32,
        last: Option<&Checkpoint>,
    ) -> Result<Checkpoint, Failure> {
        let branch = self.branch()?;
        let head = self.first_commit_made()?;
        let fork = match (self.current_fork()?, last) {
            (Some(fork), _) => fork,
            (None, Some(last)) => last.fork.clone(),
            (None, None) => head.clone(),
        };
        let mut next = Checkpoint {
            serial: last.map_or(0, |last| last.serial),
            fork,
            tree: self.write_tree()?,
            commit: last.and_then(|last| last.commit.clone()),
            tasks: self.assigned_tasks()?,
            branch,
            head,
        };
        if last == Some(&next) {
            return Ok(next);
        }
        next.serial += 1;
        if next.commit.is_some() || next.head != next.fork || next.tree != self.head_tree()? {
            let commit = self.commit_checkpoint(&next)?;
            self.push_own(&[format!("+{commit}:{}", checkpoint_ref(name, &generation.to_string()))])?;
            next.commit = Some(commit);
        }
        Ok(next)
    }

    /// Makes the commit for `checkpoint`, whose `commit` is still that of the one before.
    fn commit_checkpoint(&self, checkpoint: &Checkpoint) -> Result<String, Failure> {
        let Checkpoint { tree, head, fork, .. } = checkpoint;
        let mut command = self.git(["commit-tree", "--no-gpg-sign", "-m", "Checkpoint", tree, "-p", head, "-p", fork]);
        // The last one is a parent, so that whichever the server has recorded can still be fetched.
        if let Some(last) = &checkpoint.commit {
            command = command.arg("-p").arg(last);
        }
        for (name, value) in IDENTITY {
            command = command.env(name, value);
        }
        Ok(command.run()?.line())
    }

    /// Makes a worktree at `path` that is as `from` records it, on `branch`. A branch of that name is replaced.
    pub fn restore_checkpoint(&self, name: &str, from: &Checkpoint, path: &Path, branch: &str) -> Result<(), Failure> {
        self.fetch_checkpoint(name, from)?;
        for stale in [format!("refs/heads/{branch}"), fork_ref(branch)] {
            self.git(["update-ref", "-d", &stale]).run()?;
        }
        let worktree = Worktree { path: path.into(), branch: branch.into(), base: None, base_sha: from.fork.clone() };
        let repo = self.add_worktree(&worktree)?;
        repo.git(["read-tree", "--reset", "-u", &from.tree]).remote().run()?;
        // What was uncommitted is so again.
        repo.git(["reset", "--quiet", &from.head]).run()?;
        if from.branch.is_none() {
            repo.git(["checkout", "--quiet", "--detach"]).run()?;
        }
        repo.assign_tasks(&from.tasks)
    }

    /// Fetches the commits that `checkpoint` needs, unless they are here.
    fn fetch_checkpoint(&self, name: &str, checkpoint: &Checkpoint) -> Result<(), Failure> {
        let wanted = checkpoint.commit.as_ref().unwrap_or(&checkpoint.head);
        if self.resolve(wanted)?.is_some() {
            return Ok(());
        }
        let remote = self.require_remote()?;
        let refspecs = match checkpoint.commit {
            Some(_) => vec![format!("+{0}:{0}", checkpoint_ref(name, "*"))],
            None => vec![format!("+refs/heads/*:refs/remotes/{remote}/*"), format!("+{STARTS}/*:{STARTS}/*")],
        };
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
        Ok(Changes::between(self, checkpoint.fork.clone(), checkpoint.tree.clone()))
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

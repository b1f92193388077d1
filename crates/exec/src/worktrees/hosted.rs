//! Builds a worker's working tree from its checkpoint, and saves it to the remote after each launch.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rondo_git::{Repo, discard_worktree};
use rondo_machine::{Checkpoint, Failure, Worktree};
use rondo_sandbox::files;
use serde::{Deserialize, Serialize};

use super::setup::{Made, set_up};
use crate::{Context, HostedCaller, HostedWorktree, Request, Trackers};

/// What the host remembers of a worktree, in a file beside its folder.
#[derive(Serialize, Deserialize)]
struct HostRecord {
    /// The generation that the folder was built for.
    #[serde(rename = "tenure")]
    generation: Option<u32>,
    /// The checkpoint that it was built from, or last saved as.
    last: Option<Checkpoint>,
}

/// Gives `clone` the base of a child's worktree, which is its caller's branch and is not on the remote. A launch that
/// merges into it gets the caller's worktree with it.
fn bring_callers_branch(request: &Request, clone: &Repo) -> Result<(), Failure> {
    let Some(HostedCaller { hosted, .. }) = request.hosted_caller() else { return Ok(()) };
    let _lock = hosted.lock(request)?;
    match (request.in_callers_worktree(), &request.worktree) {
        (Some(there), _) => hosted.build(&there, Some(clone)),
        (None, Some(Worktree { base: Some(branch), base_sha, .. })) => clone.place_unless_checked_out(branch, base_sha),
        (None, _) => Ok(()),
    }
}

impl HostedWorktree {
    /// Makes the folder and sets it up, unless this host has it already in this generation.
    pub(crate) fn enter(&self, context: &Context) -> Result<(), Failure> {
        let request = &context.request;
        let clone = if self.has_repository(request) { Some(context.open_repo(&request.workspace)?) } else { None };
        let lock = self.lock(request)?;
        self.build(request, clone.as_ref())?;
        let Some(clone) = &clone else { return Ok(()) };
        if self.from.is_some()
            && let Some(repo) = clone.at(&self.path(request))
        {
            set_up(context, clone, &repo, Made::ByGit)?;
        }
        drop(lock);
        bring_callers_branch(request, clone)
    }

    /// Makes the folder, unless this host has it already in this generation. The caller holds its lock.
    fn build(&self, request: &Request, clone: Option<&Repo>) -> Result<(), Failure> {
        if self.record(request).is_some() {
            return Ok(());
        }
        let path = self.path(request);
        discard_worktree(&path)?;
        match (clone, &self.from) {
            (Some(clone), Some(from)) => self.rebuild(request, clone, &path, from)?,
            (Some(clone), None) => clone.forget_tracked(self.name.as_str())?,
            (None, _) => fs::create_dir_all(&path)?,
        }
        Ok(self.remember(request, self.from.clone())?)
    }

    /// Makes the worktree at `path` as `from` records it. A copy gets a branch of its own.
    fn rebuild(&self, request: &Request, clone: &Repo, path: &Path, from: &Checkpoint) -> Result<(), Failure> {
        let branch = match &from.branch {
            Some(branch) if self.generation.is_some() => branch.clone(),
            _ => self.name.branch(),
        };
        // A copy is built from its original's checkpoints.
        let repo = clone.restore_checkpoint(self.name.original().as_str(), from, path, &branch)?;
        Trackers::of(request).track(repo)?.start_from(from)
    }

    /// Pushes what has changed since the last time. `None` if there is no working tree, or only an untouched copy.
    pub fn save(&self, request: &Request) -> Result<Option<Checkpoint>, Failure> {
        let _lock = self.lock(request)?;
        if !self.has_repository(request) {
            return Ok(None);
        }
        let repo = Repo::open(&request.workspace)?.at(&self.path(request));
        let (Some(repo), Some(record)) = (repo, self.record(request)) else { return Ok(None) };
        let saved = Trackers::of(request).track(repo.clone())?.checkpoint()?.checkpoint;
        let commit_of = |checkpoint: &Option<Checkpoint>| checkpoint.as_ref().and_then(|it| it.commit.clone());
        if self.generation.is_none() && saved.commit == commit_of(&self.from) {
            return Ok(None);
        }
        if saved.commit != commit_of(&record.last) {
            repo.push_checkpoint(self.name.as_str(), self.generation.unwrap_or_default(), &saved)?;
        }
        if record.last.as_ref() != Some(&saved) {
            self.remember(request, Some(saved.clone()))?;
        }
        Ok(Some(saved))
    }

    /// Whether it holds files that no checkpoint can, for lack of a repository.
    pub fn holds_loose_files(&self, request: &Request) -> bool {
        !self.has_repository(request) && fs::read_dir(&request.workspace).is_ok_and(|mut it| it.next().is_some())
    }

    /// Its folder on this host.
    fn path(&self, request: &Request) -> PathBuf {
        request.worktrees_root.join(&self.name)
    }

    /// Whether the worker has a clone for it. Without one, the workspace is this folder itself.
    fn has_repository(&self, request: &Request) -> bool {
        request.workspace != self.path(request)
    }

    /// Waits until no parallel launch is building or saving it, and keeps them out until the file is dropped.
    fn lock(&self, request: &Request) -> io::Result<File> {
        fs::create_dir_all(&request.worktrees_root)?;
        let file = File::create(self.path(request).with_added_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }

    /// What this host remembers of it, if that is of this generation.
    fn record(&self, request: &Request) -> Option<HostRecord> {
        let bytes = fs::read(self.path(request).with_added_extension("json")).ok()?;
        let record: HostRecord = serde_json::from_slice(&bytes).ok()?;
        if record.generation == self.generation { Some(record) } else { None }
    }

    /// Records on disk that the folder is of this generation, and stands at `last`.
    fn remember(&self, request: &Request, last: Option<Checkpoint>) -> io::Result<()> {
        let record = serde_json::to_vec(&HostRecord { generation: self.generation, last })?;
        files::replace(&self.path(request).with_added_extension("json"), &record)
    }
}

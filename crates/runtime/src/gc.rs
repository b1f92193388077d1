//! Reclaims the disk that finished runs use. Their records and branches stay.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rondo_exec::git::{self, Removal, Repo};
use rondo_machine::Millis;
use serde::Serialize;

use crate::home::maker_of;
use crate::{Result, Run, RunFilter, RunStatus, Runtime, now};

const HOUR: Millis = 3_600_000;
/// For logs, demos and sent files, unless an age is given.
const KEPT_DAYS: u32 = 30;

#[derive(Debug, Clone, Copy, Default)]
pub struct Sweep {
    pub dry_run: bool,
    /// Unset: worktrees of any age, and the rest after 30 days.
    pub older_than_days: Option<u32>,
    /// Also those of failed and cancelled runs, which could still be resumed.
    pub include_failed: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Swept {
    pub dry_run: bool,
    pub worktrees: Vec<PathBuf>,
    /// The scratch repositories of `rondo demo`.
    pub demos: Vec<PathBuf>,
    /// Worktrees and demos that stay.
    pub kept: Vec<Kept>,
    /// The runs whose logs go.
    pub logs: Vec<String>,
    /// The working trees on workers whose checkpoints go from the remote.
    pub checkpoints: Vec<String>,
    /// The folders of YAML files that clients sent.
    pub sent: Vec<PathBuf>,
    pub blobs: usize,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Kept {
    pub path: PathBuf,
    pub reason: String,
}

impl Runtime {
    /// Covers every workspace.
    pub fn gc(&self, sweep: Sweep) -> Result<Swept> {
        let mut swept = Swept { dry_run: sweep.dry_run, ..Swept::default() };
        for path in entries(&self.home.worktrees()) {
            // One damaged worktree does not stop the others from going.
            match self.sweep_worktree(&path, sweep).unwrap_or_else(|error| Err(error.message)) {
                Ok(bytes) => {
                    swept.bytes += bytes;
                    swept.worktrees.push(path);
                }
                Err(reason) => swept.kept.push(Kept { path, reason }),
            }
        }
        let runs = self.store.runs(&RunFilter::default())?;
        for run in &runs {
            self.sweep_logs(run, sweep, &mut swept)?;
            if run.setup.on_workers.is_some() && self.still_needed(&run.id, sweep, KEPT_DAYS)?.is_none() {
                swept.checkpoints.extend(self.drop_sites(run, sweep.dry_run)?);
            }
        }
        for folder in entries(&self.home.demos()) {
            match self.sweep_demo(&folder, sweep, &swept.worktrees).unwrap_or_else(|error| Err(error.message)) {
                Ok(bytes) => {
                    swept.bytes += bytes;
                    swept.demos.push(folder);
                }
                Err(reason) => swept.kept.push(Kept { path: folder, reason }),
            }
        }
        for folder in entries(&self.home.sent()) {
            self.sweep_sent(folder, &runs, sweep, &mut swept)?;
        }
        // A step's result may wait in its folder, for as long as its run is interrupted, before the journal names it.
        let open = runs.iter().filter(|run| !run.status.has_ended()).map(|run| run.created_at);
        let cutoff = an_hour_before(open.fold(now(), Millis::min));
        for blob in self.store.unused_blobs(cutoff)? {
            let file = fs::metadata(&blob)?;
            // Storing the same bytes again renews it.
            if file.modified()? < cutoff {
                swept.blobs += 1;
                swept.bytes += file.len();
                if !sweep.dry_run {
                    fs::remove_file(blob)?;
                }
            }
        }
        Ok(swept)
    }

    /// Its size, or why it stays.
    fn sweep_worktree(&self, path: &Path, sweep: Sweep) -> Result<Result<u64, String>> {
        let id = &maker_of(path);
        if self.store.run(id)?.is_none() {
            return Ok(Err("it belongs to no run".into()));
        }
        if let Some(reason) = self.still_needed(id, sweep, 0)? {
            return Ok(Err(reason));
        }
        // Holding the lock keeps the run from being resumed meanwhile.
        let Some(_held) = self.home.lock_run(id)? else { return Ok(Err(format!("run {id} is in use"))) };
        let bytes = size(path);
        Ok(match git::remove_worktree(path, sweep.dry_run)? {
            Removal::Removed => Ok(bytes),
            Removal::Kept(reason) => Err(reason),
        })
    }

    /// Its size, or why it stays. A worktree that is not among those `gone` still needs its repository.
    fn sweep_demo(&self, folder: &Path, sweep: Sweep, gone: &[PathBuf]) -> Result<Result<u64, String>> {
        let place = folder.canonicalize()?;
        let workspace = self.store.workspaces()?.into_iter().find(|workspace| workspace.root.parent() == Some(&place));
        let Some(workspace) = workspace else { return Ok(Err("it belongs to no run".into())) };
        let runs = self.store.runs(&RunFilter { workspace: Some(workspace.id), ..RunFilter::default() })?;
        if runs.is_empty() {
            return Ok(Err("it belongs to no run".into()));
        }
        for run in &runs {
            if let Some(reason) = self.still_needed(&run.id, sweep, KEPT_DAYS)? {
                return Ok(Err(reason));
            }
            if run
                .setup
                .shown_worktree()
                .is_some_and(|worktree| worktree.path.exists() && !gone.contains(&worktree.path))
            {
                return Ok(Err(format!("the worktree of run {} stays", run.id)));
            }
        }
        let dirty = Repo::open(&workspace.root)?.dirty_files()?;
        if !dirty.is_empty() {
            return Ok(Err(format!("it has uncommitted changes to {}", git::some_of(&dirty))));
        }
        let bytes = size(folder);
        if !sweep.dry_run {
            fs::remove_dir_all(folder)?;
        }
        Ok(Ok(bytes))
    }

    fn sweep_logs(&self, run: &Run, sweep: Sweep, swept: &mut Swept) -> Result<()> {
        let mut folders = entries(&self.home.run_dir(&run.id));
        folders.retain(|path| path.is_dir());
        if folders.is_empty() || self.still_needed(&run.id, sweep, KEPT_DAYS)?.is_some() {
            return Ok(());
        }
        let Some(_held) = self.home.lock_run(&run.id)? else { return Ok(()) };
        swept.logs.push(run.id.clone());
        for folder in folders {
            swept.bytes += size(&folder);
            if !sweep.dry_run {
                fs::remove_dir_all(folder)?;
            }
        }
        Ok(())
    }

    fn sweep_sent(&self, folder: PathBuf, runs: &[Run], sweep: Sweep, swept: &mut Swept) -> Result<()> {
        for run in runs.iter().filter(|run| Path::new(&run.setup.source).starts_with(&folder)) {
            if self.still_needed(&run.id, sweep, KEPT_DAYS)?.is_some() {
                return Ok(());
            }
        }
        // A file is written, also anew, before its run is created.
        let written = files(&folder).filter_map(|file| file.modified().ok()).max();
        if written.is_some_and(|at| at < an_hour_before(now())) {
            swept.bytes += size(&folder);
            if !sweep.dry_run {
                fs::remove_dir_all(&folder)?;
            }
            swept.sent.push(folder);
        }
        Ok(())
    }

    /// A parent may still use what its child made.
    pub(crate) fn still_needed(&self, id: &str, sweep: Sweep, default_days: u32) -> Result<Option<String>> {
        let run = self.run(id)?;
        let days = sweep.older_than_days.unwrap_or(default_days);
        let status = run.status.name();
        Ok(if !run.status.has_ended() {
            Some(format!("run {id} is {status}"))
        } else if run.status != RunStatus::Completed && !sweep.include_failed {
            Some(format!("run {id} {status} and can be resumed"))
        } else if run.finished_at.is_some_and(|at| at > now() - Millis::from(days) * 24 * HOUR) {
            Some(format!("run {id} ended less than {days} days ago"))
        } else {
            run.parent.map(|parent| self.still_needed(&parent, sweep, default_days)).transpose()?.flatten()
        })
    }
}

pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn an_hour_before(time: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis((time - HOUR).unsigned_abs())
}

fn files(folder: &Path) -> impl Iterator<Item = fs::Metadata> {
    let all =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.path().symlink_metadata().ok());
    all.filter(fs::Metadata::is_file)
}

fn size(folder: &Path) -> u64 {
    files(folder).map(|file| file.len()).sum()
}

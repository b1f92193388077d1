//! Reclaims the disk that finished runs use. Their records stay, and all branches but those of merged steps.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rondo_exec::landing::clean;
use rondo_exec::{KeptFiles, WorktreeName};
use rondo_git::{Deletion, Removal, Repo, is_set_aside};
use rondo_machine::Millis;
use serde::Serialize;

use crate::{Caller, Result, Run, RunFilter, RunStatus, Runtime, engine, entries};

const HOUR: Millis = 3_600_000;
/// For logs, demos and sent files, unless an age is given.
const KEPT_DAYS: u32 = 30;

/// What to reclaim.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sweep {
    pub dry_run: bool,
    /// Unset: worktrees of any age, and the rest after 30 days.
    pub older_than_days: Option<u32>,
    /// Also those of failed and cancelled runs, which could still be resumed.
    pub include_failed: bool,
}

/// What went, or with `dry_run` would go.
#[derive(Debug, Default, Serialize)]
pub struct Swept {
    pub dry_run: bool,
    pub worktrees: Vec<PathBuf>,
    /// The folders of files that were set aside from worktrees.
    pub set_aside: Vec<PathBuf>,
    /// The scratch repositories of `rondo demo`.
    pub demos: Vec<PathBuf>,
    /// Worktrees and demos that stay.
    pub kept: Vec<Kept>,
    /// The branches of isolated steps whose changes were merged.
    pub branches: Vec<String>,
    /// The runs whose logs go.
    pub logs: Vec<String>,
    /// The working trees whose checkpoints go: from the repository or, for a run on workers, from its remote.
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

/// What becomes of a folder.
pub(crate) enum Fate {
    Removed { bytes: u64 },
    Kept { reason: String },
}

struct Sweeper<'a> {
    runtime: &'a Runtime,
    sweep: Sweep,
    swept: Swept,
}

/// Reclaims what it may, in every workspace.
pub fn gc(caller: &Caller, sweep: Sweep) -> Result<Swept> {
    caller.check_unlimited("clean up the store")?;
    let runtime = &caller.runtime;
    let mut sweeper = Sweeper { runtime, sweep, swept: Swept { dry_run: sweep.dry_run, ..Swept::default() } };
    // First, so that nothing goes which is only now set aside.
    let (aside, worktrees): (Vec<_>, Vec<_>) =
        entries(&runtime.home.worktrees()).into_iter().partition(|path| is_set_aside(path));
    for folder in aside {
        sweeper.set_aside(folder)?;
    }
    for path in worktrees {
        let fate = reclaim_worktree(runtime, &path, sweep);
        if sweeper.note(&path, fate) {
            sweeper.swept.worktrees.push(path);
        }
    }
    sweeper.name_set_aside();
    sweeper.clean_folders()?;
    let runs = runtime.store.runs(&RunFilter::default())?;
    for run in &runs {
        sweeper.branches(run)?;
        if sweeper.still_needed(&run.id, KEPT_DAYS)?.is_none() {
            sweeper.logs(run)?;
            sweeper.swept.checkpoints.extend(engine::of(run).files().release(runtime, run, sweep.dry_run)?);
        }
    }
    for folder in entries(&runtime.home.demos()) {
        let fate = sweeper.demo(&folder);
        if sweeper.note(&folder, fate) {
            sweeper.swept.demos.push(folder);
        }
    }
    for folder in entries(&runtime.home.sent()) {
        sweeper.sent(folder, &runs)?;
    }
    sweeper.blobs(&runs)?;
    Ok(sweeper.swept)
}

impl Sweeper<'_> {
    /// Counts a folder's fate, and gives whether it went. One that is damaged stays, and does not stop the others.
    fn note(&mut self, path: &Path, fate: Result<Fate>) -> bool {
        match fate.unwrap_or_else(|error| Fate::Kept { reason: error.message }) {
            Fate::Removed { bytes } => {
                self.swept.bytes += bytes;
                true
            }
            Fate::Kept { reason } => {
                self.swept.kept.push(Kept { path: path.into(), reason });
                false
            }
        }
    }

    /// Removes files that were set aside from a worktree, once they and their run are as old as logs get.
    fn set_aside(&mut self, folder: PathBuf) -> Result<()> {
        let name = WorktreeName::of_path(&folder);
        let age = Duration::from_secs(u64::from(self.sweep.older_than_days.unwrap_or(KEPT_DAYS)) * 24 * 60 * 60);
        let is_recent = folder.metadata()?.modified()?.elapsed().is_ok_and(|since| since < age);
        if is_recent
            || self.runtime.store.run(name.run_id())?.is_none()
            || self.still_needed(name.run_id(), KEPT_DAYS)?.is_some()
        {
            return Ok(());
        }
        self.swept.bytes += self.remove(&folder)?;
        self.swept.set_aside.push(folder);
        Ok(())
    }

    /// Names the folders of files that were set aside and stay, some of which are new.
    fn name_set_aside(&mut self) {
        for path in entries(&self.runtime.home.worktrees()) {
            if is_set_aside(&path) && !self.swept.set_aside.contains(&path) {
                let reason = format!("it holds files that were set aside, which stay for {KEPT_DAYS} days");
                self.swept.kept.push(Kept { path, reason });
            }
        }
    }

    /// Removes the folders in which commits are checked, once they have long been unused.
    fn clean_folders(&mut self) -> Result<()> {
        let age = Millis::from(self.sweep.older_than_days.unwrap_or(KEPT_DAYS)) * 24 * HOUR;
        let cutoff = UNIX_EPOCH + Duration::from_millis((self.runtime.now() - age).max(0).unsigned_abs());
        for folder in clean::unused_since(&self.runtime.home.worktrees(), cutoff) {
            let bytes = size(&folder);
            if self.sweep.dry_run || clean::remove(&folder)? {
                self.swept.bytes += bytes;
                self.swept.worktrees.push(folder);
            }
        }
        Ok(())
    }

    /// Removes a demo's repository, unless a worktree that stays still needs it.
    fn demo(&self, folder: &Path) -> Result<Fate> {
        let (store, place) = (&self.runtime.store, folder.canonicalize()?);
        let workspace = store.workspaces()?.into_iter().find(|workspace| workspace.root.parent() == Some(&place));
        let Some(workspace) = workspace else { return Ok(kept("it belongs to no run")) };
        let runs = store.runs(&RunFilter { workspace: Some(workspace.id), ..RunFilter::default() })?;
        if runs.is_empty() {
            return Ok(kept("it belongs to no run"));
        }
        for run in &runs {
            if let Some(reason) = self.still_needed(&run.id, KEPT_DAYS)? {
                return Ok(kept(reason));
            }
            if run.setup.worktrees().any(|it| it.path.exists() && !self.swept.worktrees.contains(&it.path)) {
                return Ok(kept(format!("the worktree of run {} stays", run.id)));
            }
        }
        let dirty = Repo::open(&workspace.root)?.dirty_files()?;
        if !dirty.is_empty() {
            return Ok(kept(format!("it has uncommitted changes to {}", rondo_git::some_of(&dirty))));
        }
        Ok(Fate::Removed { bytes: self.remove(folder)? })
    }

    /// Removes the branches of the isolated steps that a run has merged.
    fn branches(&mut self, run: &Run) -> Result<()> {
        let merged = super::isolation::merged_branches(self.runtime, run)?;
        if merged.is_empty() || self.still_needed(&run.id, 0)?.is_some() {
            return Ok(());
        }
        // A repository that is out of reach keeps them for another time.
        let Ok(Some(repo)) = Repo::find(&self.runtime.workspace_of(run)?.root) else { return Ok(()) };
        let Some(_held) = self.runtime.home.lock_run(&run.id)? else { return Ok(()) };
        match repo.retire_branches(&merged, self.sweep.dry_run) {
            Ok(retired) => self.swept.branches.extend(retired),
            Err(failure) => {
                let reason = format!("the merged branches of run {} could not be removed: {failure}", run.id);
                self.swept.kept.push(Kept { path: repo.root().into(), reason });
            }
        }
        Ok(())
    }

    /// Removes the folders of a run's launches.
    fn logs(&mut self, run: &Run) -> Result<()> {
        let mut folders = entries(&self.runtime.home.run_dir(&run.id));
        folders.retain(|path| path.is_dir());
        if folders.is_empty() {
            return Ok(());
        }
        let Some(_held) = self.runtime.home.lock_run(&run.id)? else { return Ok(()) };
        self.swept.logs.push(run.id.clone());
        for folder in folders {
            self.swept.bytes += self.remove(&folder)?;
        }
        Ok(())
    }

    /// Removes a folder of files that a client sent, once no run can reload from it.
    fn sent(&mut self, folder: PathBuf, runs: &[Run]) -> Result<()> {
        for run in runs.iter().filter(|run| Path::new(&run.setup.source).starts_with(&folder)) {
            if self.still_needed(&run.id, KEPT_DAYS)?.is_some() {
                return Ok(());
            }
        }
        // A file is written, also anew, before its run is created.
        let written = files(&folder).filter_map(|file| file.modified().ok()).max();
        if written.is_some_and(|at| at < an_hour_before(self.runtime.now())) {
            self.swept.bytes += self.remove(&folder)?;
            self.swept.sent.push(folder);
        }
        Ok(())
    }

    /// Removes the blobs that nothing names.
    fn blobs(&mut self, runs: &[Run]) -> Result<()> {
        // A step's result may wait in its folder, for as long as its run is interrupted, before the journal names it.
        let open = runs.iter().filter(|run| !run.status.has_ended()).map(|run| run.created_at);
        let cutoff = an_hour_before(open.fold(self.runtime.now(), Millis::min));
        for blob in self.runtime.store.unused_blobs(cutoff)? {
            let file = fs::metadata(&blob)?;
            // Storing the same bytes again renews it.
            if file.modified()? < cutoff {
                self.swept.blobs += 1;
                self.swept.bytes += file.len();
                if !self.sweep.dry_run {
                    fs::remove_file(blob)?;
                }
            }
        }
        Ok(())
    }

    /// Removes a folder, and gives its size.
    fn remove(&self, folder: &Path) -> Result<u64> {
        let bytes = size(folder);
        if !self.sweep.dry_run {
            fs::remove_dir_all(folder)?;
        }
        Ok(bytes)
    }

    fn still_needed(&self, id: &str, default_days: u32) -> Result<Option<String>> {
        why_files_stay(self.runtime, id, self.sweep, default_days)
    }
}

/// The folders of the files that were set aside from the worktrees of `run`.
pub fn set_aside(caller: &Caller, run: &Run) -> Vec<PathBuf> {
    let mut folders = entries(&caller.runtime.home.worktrees());
    folders.retain(|path| is_set_aside(path) && WorktreeName::of_path(path).run_id() == run.id);
    folders
}

/// Removes one worktree, unless a run still needs it or it holds work that no branch does.
pub(crate) fn reclaim_worktree(runtime: &Runtime, path: &Path, sweep: Sweep) -> Result<Fate> {
    let name = WorktreeName::of_path(path);
    let id = name.run_id();
    if runtime.store.run(id)?.is_none() {
        return Ok(kept("it belongs to no run"));
    }
    if let Some(reason) = why_files_stay(runtime, id, sweep, 0)? {
        return Ok(kept(reason));
    }
    // Holding the lock keeps the run from being resumed meanwhile.
    let Some(_held) = runtime.home.lock_run(id)? else { return Ok(kept(format!("run {id} is in use"))) };
    let bytes = size(path);
    if KeptFiles::wait_at(path) {
        if !sweep.dry_run {
            rondo_git::remove_all(path)?;
        }
        return Ok(Fate::Removed { bytes });
    }
    let deletion = if sweep.dry_run { Deletion::DryRun } else { Deletion::Now };
    Ok(match rondo_git::remove_worktree(path, deletion)? {
        Removal::Removed => Fate::Removed { bytes },
        Removal::Kept(reason) => kept(reason),
    })
}

/// Why the files of a run must stay, if they must. `default_days` is the age that holds if `sweep` gives none.
pub fn why_files_stay(runtime: &Runtime, id: &str, sweep: Sweep, default_days: u32) -> Result<Option<String>> {
    match needed_from_above(runtime, id, sweep, default_days)? {
        Some(reason) => Ok(Some(reason)),
        None => needed_from_below(runtime, id, sweep),
    }
}

/// Why a run below this one still needs its files. A child works in them, or starts from them, and may outlive its parent.
fn needed_from_below(runtime: &Runtime, id: &str, sweep: Sweep) -> Result<Option<String>> {
    for child in runtime.store.runs(&RunFilter { parent: Some(id.into()), ..RunFilter::default() })? {
        let child = engine::current(runtime, &child.id)?;
        let can_be_resumed = child.status != RunStatus::Completed && !sweep.include_failed;
        if !child.status.has_ended() {
            return Ok(Some(format!("its child run {} is {}", child.id, child.status.name())));
        }
        if can_be_resumed && child.setup.worktree.is_none() {
            return Ok(Some(format!("its child run {} {} and can be resumed", child.id, child.status.name())));
        }
        if let Some(reason) = needed_from_below(runtime, &child.id, sweep)? {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

/// Why a run, or one above it, still needs its files. A parent may use what its child made.
fn needed_from_above(runtime: &Runtime, id: &str, sweep: Sweep, default_days: u32) -> Result<Option<String>> {
    let run = engine::current(runtime, id)?;
    let days = sweep.older_than_days.unwrap_or(default_days);
    let status = run.status.name();
    if !run.status.has_ended() {
        return Ok(Some(format!("run {id} is {status}")));
    }
    if run.status != RunStatus::Completed && !sweep.include_failed {
        return Ok(Some(format!("run {id} {status} and can be resumed")));
    }
    if run.finished_at.is_some_and(|at| at > runtime.now() - Millis::from(days) * 24 * HOUR) {
        return Ok(Some(format!("run {id} ended less than {days} days ago")));
    }
    match run.parent {
        Some(parent) => needed_from_above(runtime, &parent, sweep, default_days),
        None => Ok(None),
    }
}

fn kept(reason: impl Into<String>) -> Fate {
    Fate::Kept { reason: reason.into() }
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

//! The files of runs on workers, as the server knows them: by the checkpoints on the remote.

use std::path::{Path, PathBuf};

use rondo_exec::WorktreeName;
use rondo_git::{Changes, Repo};
use rondo_machine::{AuditEvent, CheckoutTracking, Checkpoint, FilesToApprove, LeftOut, Worktree};

use crate::audit::{self, Origin};
use crate::engine::{Editor, RunFiles, UnsavedWorktree, worktree_name};
use crate::{Error, Result, Run, RunFilter, RunStatus, Runtime};

pub(super) struct Checkpoints;

/// The worktree that holds some path.
#[derive(Debug)]
pub struct FoundWorktree {
    pub name: WorktreeName,
    /// The run that made it.
    pub owner: Run,
    /// The path, from the worktree's root.
    pub within: PathBuf,
}

impl RunFiles for Checkpoints {
    fn changes(&self, runtime: &Runtime, run: &Run, worktree: Option<&Worktree>) -> Result<Option<Changes>> {
        let root = runtime.workspace_of(run)?.root;
        let name = worktree_name(run, worktree);
        let latest = runtime.store.placement(name.as_str())?.checkpoint;
        if latest.is_none()
            && run.status.has_ended()
            && let Some(worktree) = worktree
        {
            // Its checkpoints were removed, and its branch is here.
            return Ok(Some(Changes::on_branch(Repo::open(&root)?, worktree)?));
        }
        match latest.or_else(|| pristine(run, &name)) {
            Some(latest) => Ok(Some(Repo::open(&root)?.changes_at(name.as_str(), &latest)?)),
            None => Ok(None),
        }
    }

    fn left_out(&self, runtime: &Runtime, run: &Run, worktree: Option<&Worktree>) -> Result<Vec<LeftOut>> {
        let name = worktree_name(run, worktree);
        // What stood in for the checkout is among the worktrees once the run has ended.
        if worktree.is_none() && run.setup.worktrees().any(|own| WorktreeName::of_path(&own.path) == name) {
            return Ok(Vec::new());
        }
        Ok(runtime.store.placement(name.as_str())?.checkpoint.map(|latest| latest.left_out).unwrap_or_default())
    }

    fn have_changed(&self, runtime: &Runtime, _: &Run, asked_about: &FilesToApprove) -> Result<bool> {
        let Some(found) = worktree_at(runtime, Path::new(&asked_about.folder))? else { return Ok(false) };
        Ok(runtime
            .store
            .placement(found.name.as_str())?
            .checkpoint
            .is_some_and(|latest| latest.tree != asked_about.tree))
    }

    fn edit(&self, _: &Runtime, _: &Run, _: &FilesToApprove, _: Editor) -> Result<()> {
        Err(Error::refused("the run's files are on a worker, so only a copy of them can be edited"))
    }

    fn asked_tree(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove) -> Result<(Repo, Option<String>)> {
        let fetched = self.checkpoint_at(runtime, run, Path::new(&asked_about.folder))?;
        Ok((Repo::open(&runtime.workspace_of(run)?.root)?, fetched.map(|latest| latest.fork)))
    }

    fn checkpoint_at(&self, runtime: &Runtime, run: &Run, folder: &Path) -> Result<Option<Checkpoint>> {
        let (name, owner) = match worktree_at(runtime, folder)? {
            Some(found) => (found.name, found.owner),
            None => stand_in(runtime, run)?,
        };
        let Some(latest) = runtime.store.placement(name.as_str())?.checkpoint else {
            return Ok(pristine(&owner, &name));
        };
        Repo::open(&runtime.workspace_of(run)?.root)?.fetch_checkpoint(name.as_str(), &latest)?;
        Ok(Some(latest))
    }

    fn last_checkpoint(&self, runtime: &Runtime, repo: &Repo, name: &WorktreeName) -> Result<Option<Checkpoint>> {
        let Some(latest) = runtime.store.placement(name.as_str())?.checkpoint else { return Ok(None) };
        repo.fetch_checkpoint(name.as_str(), &latest)?;
        Ok(Some(latest))
    }

    fn seed(&self, runtime: &Runtime, repo: &Repo, name: &WorktreeName, files: &Checkpoint) -> Result<()> {
        // No host has the generation zero.
        repo.push_checkpoint(name.as_str(), 0, files)?;
        Ok(runtime.store.seed_placement(name.as_str(), files)?)
    }

    fn are_local(&self) -> bool {
        false
    }

    /// Removes the run's checkpoints from the remote, except those with uncommitted work.
    fn release(&self, runtime: &Runtime, run: &Run, dry_run: bool) -> Result<Vec<String>> {
        if !dry_run {
            withdraw_start(runtime, run)?;
            // A repository or remote that is out of reach keeps them until the next time.
            let _ = Repo::open(&runtime.workspace_of(run)?.root).and_then(|repo| repo.withdraw_shared(&run.id));
        }
        let mut released = Vec::new();
        for (name, record) in runtime.store.placements_of(&run.id)? {
            let Some(latest) = record.checkpoint.filter(|latest| latest.commit.is_some()) else { continue };
            // A repository or remote that is out of reach keeps its checkpoints for another time.
            let Ok(repo) = Repo::open(&runtime.workspace_of(run)?.root) else { continue };
            if !matches!(repo.has_uncommitted(&latest), Ok(false)) {
                continue;
            }
            if !dry_run {
                if repo.drop_checkpoints(&name).is_err() {
                    continue;
                }
                runtime.store.forget_worktree(&name)?;
            }
            released.push(name);
        }
        Ok(released)
    }
}

/// Takes the commit that the run started from off the remote, unless a child that shares its files may still need it.
fn withdraw_start(runtime: &Runtime, run: &Run) -> Result<()> {
    let children = runtime.store.runs(&RunFilter { parent: Some(run.id.clone()), ..RunFilter::default() })?;
    if run.setup.shared_repo().is_some() && children.iter().all(|child| child.status.has_ended()) {
        // A repository or remote that is out of reach keeps it until the next `rondo gc`.
        let _ = Repo::open(&runtime.workspace_of(run)?.root).and_then(|repo| repo.withdraw_start(&run.id));
    }
    Ok(())
}

/// The worktree that stands in for the checkout in a run, and the run that it belongs to. A child shares its parent's.
pub fn stand_in(runtime: &Runtime, run: &Run) -> Result<(WorktreeName, Run)> {
    let owner = CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id).owner;
    Ok((WorktreeName::of_checkout(&owner), if owner == run.id { run.clone() } else { runtime.stored_run(&owner)? }))
}

/// A worktree as it is before any launch. `None` for one that a step makes, and outside a repository.
pub fn pristine(run: &Run, name: &WorktreeName) -> Option<Checkpoint> {
    let is_planned = *name == WorktreeName::of_checkout(&run.id)
        || (*name == WorktreeName::of_run(&run.id) && run.setup.worktree.is_some());
    if run.setup.shared_repo().is_none() || !is_planned {
        return None;
    }
    if let Some(files) = run.setup.called_from.as_ref().and_then(|step| step.files.clone())
        && *name == WorktreeName::of_run(&run.id)
    {
        return Some(files);
    }
    let start = run.setup.start_commit.clone()?;
    Some(Checkpoint {
        branch: Some(name.branch()),
        fork: start.clone(),
        head: start.clone(),
        tree: start,
        ..Checkpoint::default()
    })
}

/// Finds the worktree that holds a path of any host.
pub fn worktree_at(runtime: &Runtime, path: &Path) -> Result<Option<FoundWorktree>> {
    for root in path.ancestors().filter(|root| root.parent().is_some_and(|all| all.ends_with("worktrees"))) {
        let name = WorktreeName::of_path(root).original();
        if let Some(owner) = runtime.store.run(name.run_id())? {
            let within = path.strip_prefix(root).unwrap_or(path).into();
            return Ok(Some(FoundWorktree { name, owner, within }));
        }
    }
    Ok(None)
}

/// The run's worktrees whose latest files could not be saved to the remote.
pub fn unsaved_worktrees(runtime: &Runtime, run: &Run) -> Result<Vec<UnsavedWorktree>> {
    let mut unsaved = Vec::new();
    if run.setup.shared_repo().is_none() {
        return Ok(unsaved);
    }
    for (name, record) in runtime.store.placements_of(&run.id)? {
        if let Some(host) = record.host
            && record.is_unsaved
        {
            unsaved.push(UnsavedWorktree { name, host });
        }
    }
    Ok(unsaved)
}

/// Gives the server's checkout the branches of a run that is ending, as the embedded engine would have left them.
/// A completed run's own branch also goes to the remote, for those who have no access to the server's disk.
pub fn fetch_branches(runtime: &Runtime, run: &Run, status: RunStatus) -> Result<()> {
    let root = runtime.workspace_of(run)?.root;
    let origin = || Origin { workspace: &run.workspace, run: Some(&run.id), step: None };
    let placements = runtime.store.placements_of(&run.id)?;
    if placements.iter().any(|(name, _)| WorktreeName::from(name.clone()).is_lane())
        && let Err(failure) = Repo::open(&root).and_then(|repo| repo.fetch_shared_branches(&run.id))
    {
        let event = AuditEvent::BranchNotDelivered { branch: None, checkpoint: None, error: failure.message };
        audit::record(runtime, origin(), &event)?;
    }
    for (name, record) in placements {
        let Some(latest) = record.checkpoint else { continue };
        let name = WorktreeName::from(name);
        if let Some(branch) = latest.branch.clone()
            && name.original() == WorktreeName::of_checkout(&run.id)
        {
            if latest.commit.is_none() {
                continue;
            }
            let path = runtime.home.worktrees().join(&name);
            let worktree = Worktree { path, branch, base: None, base_sha: latest.fork.clone() };
            runtime.store.note_worktree(run.key, &worktree)?;
        }
        let has_commits = latest.head != latest.fork;
        let share =
            status == RunStatus::Completed && has_commits && !record.is_unsaved && pristine(run, &name).is_some();
        // The work is safe in its checkpoint, so a failure does not keep the run from ending.
        if let Err(failure) = Repo::open(&root).and_then(|repo| repo.adopt(name.as_str(), &latest, share)) {
            let (branch, checkpoint) = (latest.branch, latest.commit);
            audit::record(
                runtime,
                origin(),
                &AuditEvent::BranchNotDelivered { branch, checkpoint, error: failure.message },
            )?;
        }
    }
    if status == RunStatus::Completed {
        withdraw_start(runtime, run)?;
    }
    // A child that has outlived its caller may have merged into that one's branch since.
    if let Some(callers) = run.setup.inherited_worktree()
        && let Some(FoundWorktree { owner, .. }) = worktree_at(runtime, &callers.path)?
        && owner.status.has_ended()
    {
        fetch_branches(runtime, &owner, owner.status)?;
    }
    Ok(())
}

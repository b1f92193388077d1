//! The files of runs on this machine.

use std::path::Path;

use rondo_exec::{Trackers, WorktreeName};
use rondo_git::{Author, Changes, Repo, Tracker, Writer};
use rondo_machine::{CheckoutTracking, Checkpoint, FilesToApprove, LeftOut, Worktree};

use crate::engine::{Editor, RunFiles, worktree_name};
use crate::{Error, Result, Run, Runtime, access, definitions};

pub(super) struct OnThisMachine;

impl RunFiles for OnThisMachine {
    fn changes(&self, runtime: &Runtime, run: &Run, worktree: Option<&Worktree>) -> Result<Option<Changes>> {
        let Some(checkout) = Repo::find(&runtime.workspace_of(run)?.root)? else { return Ok(None) };
        let Some(worktree) = worktree.or(run.setup.inherited_worktree()) else {
            return changes_in_checkout(runtime, run, checkout).map(Some);
        };
        if let Some(live) = checkout.at(&worktree.path) {
            return Ok(Some(Changes::at(live.clone(), &tracker(runtime, run, live)?.preview()?.checkpoint)));
        }
        match checkout.last_checkpoint(WorktreeName::of_path(&worktree.path).as_str())? {
            Some(last) if checkout.has_uncommitted(&last)? => Ok(Some(Changes::at(checkout, &last))),
            _ => Ok(Some(Changes::on_branch(checkout, worktree)?)),
        }
    }

    fn left_out(&self, runtime: &Runtime, run: &Run, worktree: Option<&Worktree>) -> Result<Vec<LeftOut>> {
        // A run can be looked at when its repository is gone.
        let Ok(Some(checkout)) = Repo::find(&runtime.workspace_of(run)?.root) else { return Ok(Vec::new()) };
        let last = checkout.last_checkpoint(worktree_name(run, worktree).as_str());
        Ok(last.ok().flatten().map(|last| last.left_out).unwrap_or_default())
    }

    fn have_changed(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove) -> Result<bool> {
        let workspace = runtime.workspace_of(run)?;
        access::require_in_place(runtime, &workspace)?;
        let folder = &access::after_moves(runtime, &workspace.id, Path::new(&asked_about.folder))?;
        if let Some(name) = &asked_about.worktree {
            Repo::open(&workspace.root)?.take_back_pruned(&runtime.home.worktrees().join(name), name)?;
        }
        // A worktree that was deleted comes back from its checkpoint.
        if !folder.exists() && folder.starts_with(runtime.home.worktrees()) {
            let Some(name) = &asked_about.worktree else { return Ok(true) };
            let last = Repo::open(&workspace.root)?.last_checkpoint(name)?;
            return Ok(last.is_none_or(|last| last.tree != asked_about.tree));
        }
        if asked_about.worktree.is_none() {
            let submodules = match Repo::find(folder)? {
                Some(repo) => repo.submodules_digest()?,
                None => None,
            };
            return Ok(rondo_git::fingerprint(folder)? != asked_about.tree || submodules != asked_about.submodules);
        }
        let now = tracker(runtime, run, Repo::open(folder)?)?.preview()?;
        Ok(now.has_edits || now.checkpoint.tree != asked_about.tree || now.submodules != asked_about.submodules)
    }

    fn edit(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove, edit: Editor) -> Result<()> {
        let folder = &access::after_moves(runtime, &run.workspace, Path::new(&asked_about.folder))?;
        if !folder.exists() {
            return Err(Error::refused(format!("{} has been removed, so there is nothing to edit", folder.display()))
                .with_hint("decide without `--edit`"));
        }
        if asked_about.worktree.is_none() {
            return edit(folder, &[]);
        }
        let tracker = tracker(runtime, run, Repo::open(folder)?)?;
        let (repo, now) = (tracker.repo(), tracker.preview()?.checkpoint);
        let mut files: Vec<_> =
            repo.changed_files(&now.fork, &now.tree)?.iter().map(|it| repo.root().join(it)).collect();
        // An agent's link could lead the person's editor to any file.
        files.retain(|file| file.is_file() && file.canonicalize().is_ok_and(|real| real == *file));
        let writing = tracker.begin(Writer { author: Author::Recovery, is_agent: false })?;
        let edited = edit(folder, &files);
        match writing.end()?.refusal {
            Some(refusal) => Err(refusal.into()),
            None => edited,
        }
    }

    fn asked_tree(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove) -> Result<(Repo, Option<String>)> {
        let folder = access::after_moves(runtime, &run.workspace, Path::new(&asked_about.folder))?;
        let repo = Repo::open(&if folder.exists() { folder } else { runtime.workspace_of(run)?.root })?;
        let start = match &asked_about.worktree {
            Some(name) => repo.last_checkpoint(name)?.map(|last| last.fork),
            None => run.setup.start_commit.clone(),
        };
        Ok((repo, start))
    }

    fn checkpoint_at(&self, runtime: &Runtime, run: &Run, folder: &Path) -> Result<Option<Checkpoint>> {
        let Some(checkout) = Repo::find(&runtime.workspace_of(run)?.root)? else { return Ok(None) };
        if !folder.exists() {
            let name = folder.strip_prefix(runtime.home.worktrees()).ok().and_then(|inside| inside.iter().next());
            return Ok(checkout.last_checkpoint(&name.unwrap_or_default().to_string_lossy())?);
        }
        match Repo::find(folder)? {
            Some(repo) if repo.head()?.is_some() && repo.common_dir()? == checkout.common_dir()? => {
                Ok(Some(tracker(runtime, run, repo)?.checkpoint()?.checkpoint))
            }
            _ => Ok(None),
        }
    }

    fn last_checkpoint(&self, _: &Runtime, repo: &Repo, name: &WorktreeName) -> Result<Option<Checkpoint>> {
        Ok(repo.last_checkpoint(name.as_str())?)
    }

    fn seed(&self, _: &Runtime, repo: &Repo, name: &WorktreeName, files: &Checkpoint) -> Result<()> {
        Ok(repo.seed_tracked(name.as_str(), files)?)
    }

    fn are_local(&self) -> bool {
        true
    }

    /// Lets go of the run's checkpoints, except those that a worktree still needs and those that are the only copy of work.
    fn release(&self, runtime: &Runtime, run: &Run, dry_run: bool) -> Result<Vec<String>> {
        // A repository that is out of reach keeps them for another time.
        let Ok(Some(repo)) = Repo::find(&runtime.workspace_of(run)?.root) else { return Ok(Vec::new()) };
        let mut released = Vec::new();
        for name in repo.tracked_names()?.into_iter().map(WorktreeName::from).filter(|name| name.run_id() == run.id) {
            let is_only_copy = name != WorktreeName::of_checkout(&run.id)
                && repo
                    .last_checkpoint(name.as_str())?
                    .is_some_and(|last| repo.has_uncommitted(&last).unwrap_or(false));
            if is_only_copy || runtime.home.worktrees().join(&name).exists() {
                continue;
            }
            if !dry_run {
                repo.forget_tracked(name.as_str())?;
            }
            released.push(name.into());
        }
        Ok(released)
    }
}

/// What the run's steps wrote in the checkout. Where nothing watched them, it is all that differs from its start.
fn changes_in_checkout(runtime: &Runtime, run: &Run, checkout: Repo) -> Result<Changes> {
    let tracker = tracker(runtime, run, checkout.clone())?;
    Ok(match checkout.last_checkpoint(tracker.name())? {
        Some(last) if run.status.has_ended() => Changes::at(checkout, &last),
        Some(_) => Changes::at(checkout, &tracker.preview()?.checkpoint),
        None => Changes::untracked(checkout, run.setup.start_commit.as_deref())?,
    })
}

/// The tracker of the run's change in `repo`.
fn tracker(runtime: &Runtime, run: &Run, repo: Repo) -> Result<Tracker> {
    let workspace = runtime.workspace_of(run)?;
    // A half-edited configuration must not keep a person from looking at a run.
    let config = definitions::read_config(&runtime.home, &workspace).unwrap_or_default();
    let trackers = Trackers {
        workspace: &workspace.root,
        worktrees_root: &runtime.home.worktrees(),
        checkout: CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id),
        start_commit: run.setup.start_commit.as_deref(),
        dirty_at_start: &run.setup.dirty_at_start,
        base: None,
        secrets: rondo_exec::SecretSources {
            env: &config.execution.env,
            step_secrets: &crate::engine::settings::step_secrets(runtime, run).unwrap_or_default(),
            keys: Vec::new(),
            files: rondo_exec::PrivateFiles {
                workspace: &workspace.root,
                worktrees_root: &runtime.home.worktrees(),
                copy: &config.workflow.copy,
            },
        },
        readers: crate::engine::settings::readers(runtime, run).unwrap_or_default(),
        execution: &config.execution,
        masks: rondo_spec::withheld::Masks::of(&runtime.store.identity()?),
    };
    Ok(trackers.track(repo)?)
}

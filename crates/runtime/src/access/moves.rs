//! Knows a repository wherever it is moved, and tells it from a copy and from another in its place.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rondo_git::{Repo, linked_git_dir};
use rondo_store::{PlacedWorkspace, RepositoryMark};

use crate::random::random_hex;
use crate::{Error, Result, Runtime, Workspace};

/// The file in a git folder that holds the repository's token.
const TOKEN: &str = "rondo-id";

/// The workspace at `root`: the one that is known there, one whose repository has been moved there, or a new one.
pub(super) fn recognise(runtime: &Runtime, root: &Path) -> Result<Workspace> {
    let store = &runtime.store;
    let mark = mark_at(root);
    if let Some(known) = store.placed_at(root)?
        && known.repository == mark
        && (mark.is_some() || git_dir_of(root).is_none())
    {
        return Ok(known.workspace);
    }
    let lock = File::create(runtime.home.store().join("workspaces.lock"))?;
    lock.lock()?;
    give_token(root)?;
    let mark = mark_at(root);
    let mut placed = match store.placed_at(root)? {
        Some(known) if is_in_place(&known) => known,
        other => {
            if let Some(mut gone) = other {
                // Its runs and tasks wait for its repository to turn up, under a path that leads nowhere.
                gone.former_roots.push(root.into());
                gone.workspace.root = format!("{}{}", root.display(), gone_suffix(&gone.workspace.id)).into();
                store.place_workspace(&gone)?;
            }
            match moved_here(runtime, mark.as_ref())? {
                Some(moved) => follow(runtime, moved, root)?,
                None => {
                    let workspace = store.register_workspace(root, runtime.now())?;
                    PlacedWorkspace { workspace, repository: None, former_roots: Vec::new() }
                }
            }
        }
    };
    if placed.repository != mark || placed.workspace.root != root {
        placed.repository = mark;
        placed.workspace.root = root.into();
        store.place_workspace(&placed)?;
    }
    Ok(placed.workspace)
}

/// What ends the root of a workspace whose folder another repository has taken.
fn gone_suffix(workspace: &str) -> String {
    format!(" (gone, {workspace})")
}

/// Fails if the workspace's repository has left its folder, where another may now be.
pub(crate) fn require_in_place(runtime: &Runtime, workspace: &Workspace) -> Result<()> {
    let Some(placed) = runtime.store.placed_workspace(&workspace.id)?.filter(|placed| !is_in_place(placed)) else {
        return Ok(());
    };
    let is_replaced = workspace.root.to_string_lossy().ends_with(&gone_suffix(&workspace.id));
    let root = placed.former_roots.last().filter(|_| is_replaced).unwrap_or(&workspace.root);
    let message = format!("the repository of workspace `{}` is no longer at {}", workspace.id, root.display());
    Err(Error::refused(message).with_hint("run `rondo runs` in the folder where it is now, and try again"))
}

/// Where a path that was stored with a run is now, if the workspace has been moved since.
pub(crate) fn after_moves(runtime: &Runtime, workspace: &str, path: &Path) -> Result<PathBuf> {
    let Some(PlacedWorkspace { workspace, repository: Some(mark), former_roots }) =
        runtime.store.placed_workspace(workspace)?
    else {
        return Ok(path.into());
    };
    let top = |root: &Path| root.ancestors().nth(mark.subfolder.components().count()).unwrap_or(root).to_owned();
    // Of folders that hold each other, the innermost is meant.
    let tops = former_roots.iter().chain([&workspace.root]).map(|root| top(root));
    let inside = tops.filter_map(|top| path.strip_prefix(top).ok()).min_by_key(|inside| inside.components().count());
    Ok(match inside {
        Some(inside) if !path.starts_with(runtime.home.worktrees()) => {
            top(&workspace.root).join(inside).components().collect()
        }
        _ => path.into(),
    })
}

/// Whether the workspace's folder still holds its repository, or one that was restored from it.
fn is_in_place(placed: &PlacedWorkspace) -> bool {
    let Some(known) = &placed.repository else { return true };
    mark_at(&placed.workspace.root).is_some_and(|there| there.token == known.token)
}

/// The workspace whose repository has left its place and has this mark.
fn moved_here(runtime: &Runtime, mark: Option<&RepositoryMark>) -> Result<Option<PlacedWorkspace>> {
    let Some(mark) = mark else { return Ok(None) };
    let (mut same_folder, mut from_other_disks) = (None, Vec::new());
    for placed in runtime.store.placed_with_token(&mark.token)?.into_iter().filter(|placed| !is_in_place(placed)) {
        match &placed.repository {
            Some(known) if known.subfolder != mark.subfolder => {}
            Some(known) if known.folder_id == mark.folder_id => same_folder = Some(placed),
            // A move to another file system is a copy whose original has gone.
            Some(known) if known.device != mark.device => from_other_disks.push(placed),
            _ => {}
        }
    }
    Ok(if same_folder.is_none() && from_other_disks.len() == 1 { from_other_disks.pop() } else { same_folder })
}

/// Has the worktrees of a workspace lead to its new `root`, and notes the one that it leaves.
fn follow(runtime: &Runtime, mut moved: PlacedWorkspace, root: &Path) -> Result<PlacedWorkspace> {
    Repo::open(root)?.relink_worktrees(&runtime.home.worktrees())?;
    moved.former_roots.push(moved.workspace.root.clone());
    Ok(moved)
}

/// The root of the working tree that holds `root`, and its git folder. Every command asks, so git is not started for it.
fn git_dir_of(root: &Path) -> Option<(&Path, PathBuf)> {
    let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
    Some((top, linked_git_dir(top).unwrap_or_else(|| top.join(".git"))))
}

fn mark_at(root: &Path) -> Option<RepositoryMark> {
    let (top, git_dir) = git_dir_of(root).filter(|_| root.is_dir())?;
    let (token, folder) = (fs::read_to_string(git_dir.join(TOKEN)).ok()?, git_dir.metadata().ok()?);
    // The number of a deleted folder is used again.
    let born = folder.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Some(RepositoryMark {
        token: token.trim().into(),
        subfolder: root.strip_prefix(top).ok()?.into(),
        device: folder.dev(),
        folder_id: format!("{}-{}", folder.ino(), born.as_nanos()),
    })
}

/// Gives the repository at `root` a token, unless it has one. One that cannot be written is known by its path alone.
fn give_token(root: &Path) -> Result<()> {
    if let Some((_, git_dir)) = git_dir_of(root)
        && !git_dir.join(TOKEN).exists()
        && let Ok(mut file) = tempfile::NamedTempFile::new_in(&git_dir)
    {
        writeln!(file, "{}", random_hex::<16>()?)?;
        // Others who share the repository read it too.
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.as_file().sync_data()?;
        // A process with another store may have been first.
        let _ = file.persist_noclobber(git_dir.join(TOKEN));
    }
    Ok(())
}

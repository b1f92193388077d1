//! Workspaces: registering a folder, and finding those that a caller reaches.

use std::path::Path;

use rondo_git::some_of;
use serde_json::json;

use super::{Caller, Role};
use crate::{Error, ErrorCode, Result, Subject, Workspace};

/// The workspace that holds `folder`: the nearest one above with `.git` or `.orbit`, or else the folder itself.
/// It is registered on first use.
pub fn workspace_at(caller: &Caller, folder: &Path) -> Result<Workspace> {
    caller.check_unlimited("add one")?;
    let folder = folder.canonicalize().map_err(|error| Error::file(folder, &error))?;
    // Orbit keeps its own files in `~/.orbit`, which does not make the home folder a workspace.
    let user_home = std::env::home_dir();
    let is_root =
        |dir: &&Path| dir.join(".git").exists() || (dir.join(".orbit").is_dir() && user_home.as_deref() != Some(dir));
    let root = folder.ancestors().find(is_root).unwrap_or(&folder);
    if root.to_str().is_none() {
        return Err(Error::refused(format!("the path {} is not UTF-8", root.display())).with_hint("rename the folder"));
    }
    super::moves::recognise(&caller.runtime, root)
}

/// Registers a folder that a client names by its absolute path on the server.
pub fn add_workspace(caller: &Caller, folder: &Path) -> Result<Workspace> {
    // First, so that the reply tells nothing of the server's folders to a caller who may not add one.
    caller.check_unlimited("add one")?;
    if !folder.is_absolute() || !folder.is_dir() {
        return Err(Error::field("root", "it must be the absolute path of a folder on the server"));
    }
    workspace_at(caller, folder)
}

/// The workspace with this id.
pub fn workspace(caller: &Caller, id: &str) -> Result<Workspace> {
    caller.check(Role::Viewer, id)?;
    caller.runtime.store.workspace(id)?.ok_or_else(|| Error::not_found(Subject::Workspace, id))
}

/// Every workspace that the caller reaches.
pub fn workspaces(caller: &Caller) -> Result<Vec<Workspace>> {
    caller.require(Role::Viewer, "this")?;
    let mut workspaces = caller.runtime.store.workspaces()?;
    workspaces.retain(|workspace| caller.reaches(&workspace.id));
    Ok(workspaces)
}

/// The workspaces that a caller who names none may mean. A demo's or a deleted one counts only where there is no other.
pub fn likely_workspaces(caller: &Caller) -> Result<Vec<Workspace>> {
    let demos = caller.runtime.home.demos().canonicalize();
    let is_demo = |workspace: &Workspace| demos.as_ref().is_ok_and(|demos| workspace.root.starts_with(demos));
    let (likely, rest): (Vec<_>, Vec<_>) =
        workspaces(caller)?.into_iter().partition(|workspace| !is_demo(workspace) && workspace.root.is_dir());
    Ok(if likely.is_empty() { rest } else { likely })
}

/// The workspace with this id or, with none given, the only likely one.
pub fn choose_workspace(caller: &Caller, id: Option<&str>) -> Result<Workspace> {
    if let Some(id) = id {
        return workspace(caller, id);
    }
    let likely = likely_workspaces(caller)?;
    if let [only] = &likely[..] {
        return Ok(only.clone());
    }
    let ids: Vec<_> = likely.iter().map(|workspace| &workspace.id).collect();
    let named: Vec<_> = likely.iter().map(|workspace| format!("`{}` ({})", workspace.id, workspace.name())).collect();
    Err(Error::refused(format!("there are several workspaces: {}", some_of(&named)))
        .with_hint("choose one with the header X-Workspace-ID")
        .coded(ErrorCode::WorkspaceSelectionRequired)
        .detail("workspaces", json!(ids)))
}

//! Which of the server's workspaces a client means.

use std::path::Path;
use std::process::Command;

use rondo_git::remote_key;
use rondo_runtime::{Error, Result, Workspace};

/// The one that is `named`, else the one that shares a git remote with the client's checkout. Where either has no
/// remote, the only one will do.
pub fn choose(reached: Vec<Workspace>, named: Option<&str>, theirs: &[String]) -> Result<Workspace> {
    let fits = |workspace: &&Workspace| match named {
        Some(name) => workspace.id == name || workspace.name() == name || workspace.root == Path::new(name),
        None if theirs.is_empty() => reached.len() == 1,
        None => match &remotes(&workspace.root)[..] {
            [] => reached.len() == 1,
            own => own.iter().any(|remote| theirs.contains(remote)),
        },
    };
    let fitting: Vec<_> = reached.iter().filter(fits).collect();
    let message = match (&fitting[..], named) {
        ([only], _) => return Ok(Workspace::clone(only)),
        ([], Some(name)) => format!("this token reaches no workspace `{name}`"),
        (_, Some(name)) => format!("several workspaces are named `{name}`"),
        ([], None) => "no workspace that this token reaches shares a git remote with this folder".into(),
        (_, None) => "several workspaces share a git remote with this folder".into(),
    };
    let offered = if fitting.is_empty() { reached.iter().collect() } else { fitting };
    let rows: String = offered.iter().map(|it| format!("\n    {}  {}", it.id, it.root.display())).collect();
    Err(Error::invalid(message).with_hint(format!("set RONDO_WORKSPACE to an id, or to a folder's name:{rows}")))
}

/// The remotes of the repository that holds `folder`, if one does, each as its [`remote_key`].
pub fn remotes(folder: &Path) -> Vec<String> {
    let listing = Command::new("git").args(["remote", "--verbose"]).current_dir(folder).output();
    let listing = listing.map(|ran| String::from_utf8_lossy(&ran.stdout).into_owned()).unwrap_or_default();
    listing
        .lines()
        .filter_map(|line| Some(remote_key(line.split_once('\t')?.1.rsplit_once(" (fetch)")?.0, folder)))
        .collect()
}

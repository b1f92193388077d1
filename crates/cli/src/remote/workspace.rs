//! Which of the server's workspaces a client means.

use std::path::Path;
use std::process::Command;

use rondo_runtime::{Error, Result, Workspace};

/// The one that is `named`, else the only one, else the one that shares a git remote with the client's checkout.
pub fn choose(reached: Vec<Workspace>, named: Option<&str>, theirs: &[String]) -> Result<Workspace> {
    let fits = |workspace: &&Workspace| match named {
        Some(name) => workspace.id == name || workspace.name() == name || workspace.root == Path::new(name),
        None if reached.len() == 1 => true,
        None => !theirs.is_empty() && remotes(&workspace.root).iter().any(|remote| theirs.contains(remote)),
    };
    let fitting: Vec<_> = reached.iter().filter(fits).collect();
    let message = match (&fitting[..], named) {
        ([only], _) => return Ok(Workspace::clone(only)),
        ([], Some(name)) => format!("this token reaches no workspace `{name}`"),
        (_, Some(name)) => format!("several workspaces are named `{name}`"),
        ([], None) => "this token reaches several workspaces, and none shares a git remote with this folder".into(),
        (_, None) => "several workspaces share a git remote with this folder".into(),
    };
    let offered = if fitting.is_empty() { reached.iter().collect() } else { fitting };
    let rows: String = offered.iter().map(|it| format!("\n    {}  {}", it.id, it.root.display())).collect();
    Err(Error::invalid(message).with_hint(format!("set RONDO_WORKSPACE to an id, or to a folder's name:{rows}")))
}

/// The remotes of the repository that holds `folder`, if one does, each as [`place`] gives it.
pub fn remotes(folder: &Path) -> Vec<String> {
    let listing = Command::new("git").args(["remote", "--verbose"]).current_dir(folder).output();
    let listing = listing.map(|ran| String::from_utf8_lossy(&ran.stdout).into_owned()).unwrap_or_default();
    listing.lines().filter_map(|line| Some(place(line.split_once('\t')?.1.rsplit_once(" (fetch)")?.0))).collect()
}

/// `host/owner/name`: the same over SSH and HTTPS, and without the password that a URL may hold.
fn place(url: &str) -> String {
    let (host, path) = match (url.split_once("://"), url.split_once(':')) {
        (Some((_, rest)), _) => rest.split_once('/').unwrap_or((rest, "")),
        (None, Some((host, path))) if !host.contains('/') => (host, path),
        _ => ("", url),
    };
    let host = host.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git")).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_remote_gives_one_place() {
        for url in [
            "git@example.com:Acme/shop.git",
            "ssh://git@example.com:2222/acme/shop",
            "https://ada:secret@example.com/acme/shop.git/",
        ] {
            assert_eq!(place(url), "example.com/acme/shop", "{url}");
        }
        assert_eq!(place("file:///srv/shop.git"), place("/srv/shop"));
    }
}

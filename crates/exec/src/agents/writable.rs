//! What a CLI's own sandbox must let an agent's commands write, so that they can build.

use std::env;
use std::path::{Path, PathBuf};

use crate::Request;
use crate::confine::locate;

/// The worktree, `[execution] writable` and the package caches. Missing folders are made, which the commands could not do.
pub(super) fn of(request: &Request, is_confined: bool) -> Vec<PathBuf> {
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let configured = request.execution.writable.iter().map(|path| locate(path, &home, &request.workspace));
    let mut paths: Vec<_> = configured.collect();
    if !is_confined {
        paths.extend(users_caches(&home));
    }
    for path in paths.iter().filter(|path| path.extension().is_none()) {
        let _ = std::fs::create_dir_all(path);
    }
    paths.extend(request.worktree_root());
    paths.retain(|path| path.exists());
    paths
}

/// The user's cache folder, and the downloads of those package managers on `PATH` that keep theirs elsewhere.
fn users_caches(home: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = |variable, default| env::var_os(variable).map_or_else(|| home.join(default), PathBuf::from);
    let (cargo, data) = (folder("CARGO_HOME", ".cargo"), folder("XDG_DATA_HOME", ".local/share"));
    let mut caches = vec![folder("XDG_CACHE_HOME", ".cache")];
    let mut pnpm = data.join("pnpm/store");
    if cfg!(target_os = "macos") {
        caches.push(home.join("Library/Caches"));
        pnpm = home.join("Library/pnpm/store");
    }
    let by_program = [
        ("cargo", cargo.join("registry")),
        ("cargo", cargo.join("git")),
        ("npm", home.join(".npm")),
        ("pnpm", pnpm),
        ("go", home.join("go/pkg")),
    ];
    let installed = by_program.into_iter().filter(|(program, _)| which::which(program).is_ok());
    caches.into_iter().chain(installed.map(|(_, path)| path))
}

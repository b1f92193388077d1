//! A launch's folders for temporary files.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rondo_sandbox::process::tree::folder_tag;
use tempfile::TempDir;

/// Where they go. Not `TMPDIR`: a socket's path must be short, and the sandbox hides this folder, and so other agents'
/// sockets.
const PARENT: &str = "/tmp";

/// What the names of a launch's scratch folders start with.
fn prefix(launch_dir: &Path) -> String {
    format!("rondo-{}-", folder_tag(launch_dir))
}

/// Makes a folder that only this user can enter.
pub(crate) fn make_scratch(launch_dir: &Path) -> io::Result<TempDir> {
    let prefix = prefix(launch_dir);
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(PARENT).or_else(|_| builder.tempdir())
}

/// Removes the scratch folders of a launch whose step process could not.
pub(crate) fn remove_abandoned_scratch(launch_dir: &Path) {
    let prefix = prefix(launch_dir);
    for entry in fs::read_dir(PARENT).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

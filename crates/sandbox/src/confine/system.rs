//! Tells the machine's folders that hold programs from those that hold people's data.

use std::fs;
use std::path::{Path, PathBuf};

use super::FileRules;

/// The top-level folders of the system itself, on Linux and on macOS.
const SYSTEM: [&str; 16] = [
    "Applications",
    "Library",
    "System",
    "bin",
    "dev",
    "etc",
    "gnu",
    "nix",
    "opt",
    "private",
    "proc",
    "sbin",
    "snap",
    "sys",
    "usr",
    "var",
];
const LIBRARIES: [&str; 5] = ["lib", "lib32", "lib64", "libexec", "libx32"];
/// Where everybody's files are, and the machine's sockets.
const SHARED: [&str; 8] = ["/home", "/root", "/Users", "/mnt", "/media", "/Volumes", "/run", "/var/run"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// People's data inside the system's folders.
const DATA_IN_SYSTEM: [&str; 3] = ["/var/backups", "/var/mail", "/var/www"];

impl FileRules {
    /// Rules under which only the system's own folders are in sight.
    pub fn of_system() -> Self {
        let mut files = Self::default();
        for folder in data_folders_in(Path::new("/")) {
            files.hide(&folder);
        }
        for folder in SHARED.into_iter().chain(DATA_IN_SYSTEM) {
            files.hide(Path::new(folder));
        }
        for folder in TEMPORARY {
            files.replace_with_scratch(Path::new(folder));
        }
        files
    }
}

/// Whether `folder` is the root, or one such as `/tmp` or `/home` that holds everybody's files.
pub(crate) fn is_everybodys(folder: &Path) -> bool {
    folder.parent().is_none() || SHARED.into_iter().chain(TEMPORARY).any(|shared| folder == Path::new(shared))
}

/// The folders in `root` that are not the system's. A link is left out: its target has a rule of its own.
fn data_folders_in(root: &Path) -> Vec<PathBuf> {
    let is_data = |entry: &fs::DirEntry| {
        let is_systems = SYSTEM.into_iter().chain(LIBRARIES).any(|name| entry.file_name() == name);
        !is_systems && entry.file_type().is_ok_and(|kind| kind.is_dir())
    };
    fs::read_dir(root).into_iter().flatten().flatten().filter(is_data).map(|entry| entry.path()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_top_level_folder_but_the_systems_holds_data() {
        let root = tempfile::tempdir().unwrap();
        for name in ["usr", "lib64", "nix", "srv", "data", "library"] {
            fs::create_dir(root.path().join(name)).unwrap();
        }
        std::os::unix::fs::symlink("usr", root.path().join("programs")).unwrap();
        let mut found = data_folders_in(root.path());
        found.sort();
        assert_eq!(found, ["data", "library", "srv"].map(|name| root.path().join(name)));
    }
}

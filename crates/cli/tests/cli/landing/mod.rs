//! Only checked commits land, and what cannot land goes back to its agent.

mod crashes;
mod own_checks;
mod repairs;
mod soak;

use std::fs;
use std::path::{Path, PathBuf};

use rondo_testkit::Project;

const APPROVE: &str = r#"reply '{"approved":true,"findings":[]}'"#;

/// The lines of a file that scripts add to in `$HOME`.
fn lines(project: &Project, name: &str) -> Vec<String> {
    fs::read_to_string(project.user_home().join(name)).unwrap_or_default().lines().map(String::from).collect()
}

/// A number from the environment, by which a script makes a test longer.
fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

/// Git's lock files in the repository.
fn locks(project: &Project) -> Vec<PathBuf> {
    fn collect(folder: &Path, found: &mut Vec<PathBuf>) {
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            // What is under `rondo` guards only Rondo's own temporary files.
            if path.is_dir() && !path.ends_with(".git/rondo") {
                collect(&path, found);
            } else if path.extension().is_some_and(|extension| extension == "lock") {
                found.push(path);
            }
        }
    }
    let mut found = Vec::new();
    collect(&project.path().join(".git"), &mut found);
    found
}

/// Kills everything, as a power cut would. The locks that are left are made as old as after a restart.
fn cut_the_power(project: &Project) {
    project.kill_processes();
    for lock in locks(project) {
        fs::File::open(lock).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
}

//! End-to-end tests that need outside programs. `scripts/test-outside` installs them and runs these.

mod agents;
mod attempts;
mod best_of;
mod company;
mod conversations;
mod dashboard;
mod doctor;
mod env_values;
mod fork;
mod homes;
mod host;
mod mcp_client;
mod mcp_servers;
mod network;
mod private_files;
mod projects;
mod pull_requests;
mod refinement;
mod sandbox;
mod schemathesis;
mod ship;
mod soak;
mod store_faults;
mod terminal;
mod vendor;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rondo_testkit::{Project, Running};

/// A scratch project for the binary under test.
pub fn project() -> Project {
    Project::new(env!("CARGO_BIN_EXE_rondo"))
}

/// A path under the `node_modules` that `scripts/install-tools` fills, such as `.bin/claude`.
pub fn installed(path: &str) -> PathBuf {
    let tools = std::env::var_os("RONDO_TOOLS").expect("RONDO_TOOLS is unset: run scripts/test-outside");
    let path = PathBuf::from(tools).join("node_modules").join(path);
    assert!(path.exists(), "{} is missing: run scripts/install-tools", path.display());
    path
}

/// Type-checks and compiles a script beside the workspace, and gives the path of the result.
pub fn compile_typescript(project: &Project, source: &str) -> PathBuf {
    let folder = project.beside("script");
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(installed(""), folder.join("node_modules")).unwrap();
    fs::write(folder.join("script.mts"), source).unwrap();
    let options = "--strict --skipLibCheck --module nodenext --target es2022 --types node script.mts";
    Running::start(Command::new(installed(".bin/tsc")).args(options.split(' ')).current_dir(&folder)).wait().exits(0);
    folder.join("script.mjs")
}

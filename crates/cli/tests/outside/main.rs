//! End-to-end tests that need outside programs. `scripts/test-outside` installs them and runs these.

mod agents;
mod sandbox;
mod mcp_client;
mod vendor;

use std::path::PathBuf;

use rondo_testkit::Project;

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

//! The environment that children get in place of Rondo's own.

use std::ffi::OsStr;
use std::process::Command;

use crate::Context;

/// Passed on when set, with every `LC_*`. None of these chooses an account or holds its key.
pub const BASE_ENVIRONMENT: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "RONDO_HOME",
];

/// Never passed on, even if declared: with a token, a step could decide in a person's place.
const WITHHELD: [&str; 2] = ["RONDO_SERVER", "RONDO_TOKEN"];

/// Names the worker, in the steps that one carries out.
pub const HOST_VARIABLE: &str = "RONDO_HOST";
/// With the run's id, it names the launch for which such a step calls tools.
pub const LAUNCH_VARIABLE: &str = "RONDO_LAUNCH";

/// A command that starts in the step's folder with the base environment, the declared variables and the step's own.
pub fn command(context: &Context, program: impl AsRef<OsStr>) -> Command {
    let request = &context.request;
    let declared = &request.execution.env;
    let passes = |name: &str| {
        BASE_ENVIRONMENT.contains(&name)
            || name.starts_with("LC_")
            || (!WITHHELD.contains(&name) && declared.pass.iter().chain(&declared.secrets).any(|listed| listed == name))
    };
    let mut command = Command::new(program);
    command
        .current_dir(&request.folder)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passes)))
        .env("RONDO_RUN_ID", &request.run_id)
        .env("RONDO_STEP", request.launch.path.as_str())
        .env("RONDO_STEP_KEY", request.step_key())
        .env("RONDO_ATTEMPT", request.launch.attempt.to_string())
        .env("RONDO_WORKSPACE", &request.workspace)
        .env("ORBIT_RUN_ID", &request.run_id)
        .env("ORBIT_ROOT", request.workspace.join(".orbit"))
        .env("ORBIT_MANAGED_RUN_CONTEXT", "1")
        .envs(request.hosted.iter().flat_map(|hosted| {
            [(HOST_VARIABLE, hosted.host.clone()), (LAUNCH_VARIABLE, request.launch.id.to_string())]
        }));
    command
}

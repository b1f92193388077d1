//! What surrounds an agent: a scratch folder, the gate to Rondo's tools, and the sandbox.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rondo_machine::{Code, Failure};
use rondo_spec::activity::{Access, Agent, Programs};
use rondo_spec::policy::ToolPolicy;
use tempfile::TempDir;

use crate::gate::{self, Gate};
use crate::process::tree::attempt_tag;
use crate::process::{self, Finished, Options};
use crate::sandbox::Bubblewrap;
use crate::{Context, step_process};

/// Not `TMPDIR`: a socket's path must be short, and the sandbox hides this folder, and so other agents' sockets.
const PARENT: &str = "/tmp";

pub struct Enclosure<'a> {
    context: &'a Context,
    gate: Gate,
    walls: Arc<Walls>,
    scratch: PathBuf,
    relay: Option<Vec<String>>,
    _root: TempDir,
}

/// What the agent shares with the programs that the gate starts for it.
pub(crate) struct Walls {
    bin: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    sandbox: Option<Bubblewrap>,
}

impl<'a> Enclosure<'a> {
    /// `state` is what the agent's program must be able to write besides its folder, such as its sessions.
    pub fn open(context: &'a Context, agent: &Agent, state: &[PathBuf]) -> Result<Self, Failure> {
        let program = step_process::installed_program()?;
        let root = make_root(&context.dir, &program)
            .map_err(|error| Failure::new(Code::Io, format!("cannot make the agent's scratch folder: {error}")))?;
        let [scratch, bin, socket] = ["scratch", "bin", "gate"].map(|name| root.path().join(name));

        let writable: Vec<PathBuf> = state.iter().chain([&scratch]).cloned().collect();
        let sandbox = Bubblewrap::for_launch(context, agent.access, &writable, &[root.path(), &program])?;
        let mut variables: Vec<(&str, OsString)> = vec![
            ("TMPDIR", (&scratch).into()),
            ("ORBIT_SCRATCH_DIR", (&scratch).into()),
            ("ORBIT_BIN", bin.join("orbit").into()),
            (gate::SOCKET_VARIABLE, (&socket).into()),
        ];
        variables.extend(policy_variables(context, agent).into_iter().map(|(name, value)| (name, value.into())));
        let relay = (context.request.agent.as_ref().filter(|call| !call.policy.callable.is_empty())).map(|_| {
            vec![bin.join("rondo").display().to_string(), gate::RELAY_COMMAND.into(), socket.display().to_string()]
        });
        let walls = Arc::new(Walls { bin, variables, sandbox });
        Ok(Self { context, gate: Gate::open(socket, agent, walls.clone())?, walls, scratch, relay, _root: root })
    }

    /// The agent may write here, until the enclosure is dropped.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub fn is_confined(&self) -> bool {
        self.walls.sandbox.is_some()
    }

    /// The program and arguments of the MCP server to attach, if the agent may call any tool.
    pub fn mcp_server(&self) -> Option<Vec<String>> {
        self.relay.clone()
    }

    /// Whether the agent has started that server.
    pub fn mcp_connected(&self) -> bool {
        self.gate.has_met_relay()
    }

    /// Runs a command from [`process::command`] and serves its tool calls. A denial that ends it is the error.
    pub fn run(&self, command: Command, options: Options) -> Result<Finished, Failure> {
        self.gate.serve_during(self.context, |context| self.walls.run(context, command, options))
    }
}

impl Walls {
    pub fn run(&self, context: &Context, mut command: Command, options: Options) -> Result<Finished, Failure> {
        let mut path = OsString::from(&self.bin);
        path.push(":");
        let inherited = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
        path.push(inherited.unwrap_or("/usr/bin:/bin".as_ref()));
        command.env("PATH", &path).envs(self.variables.iter().map(|(name, value)| (name, value)));
        if let Some(sandbox) = &self.sandbox {
            // Bubblewrap would report a missing program as an ordinary exit code.
            let program = which::which_in(command.get_program(), Some(path), &context.request.folder)
                .map_err(|_| process::cannot_start(&command, &io::ErrorKind::NotFound.into()))?;
            command = sandbox.wrap(&program, &command);
        }
        process::run(context, command, options)
    }
}

/// These inform. The gate decides from the frozen policy.
fn policy_variables(context: &Context, agent: &Agent) -> Vec<(&'static str, String)> {
    let tools = context.request.agent.as_ref().map(|call| call.policy.tools.join(",")).unwrap_or_default();
    let profile = if agent.access == Access::ReadOnly { "reviewer" } else { "implementer" };
    let mut variables = vec![("ORBIT_ACTIVITY_TOOLS", tools), ("ORBIT_ACTIVITY_FS_PROFILE", profile.into())];
    if let ToolPolicy::Deny { list, .. } = &agent.policy {
        variables
            .extend([("ORBIT_ACTIVITY_TOOL_POLICY", "deny".into()), ("ORBIT_ACTIVITY_TOOLS_DENY", list.join(","))]);
    }
    match &agent.programs {
        Programs::Only(list) => variables.push(("ORBIT_PROC_ALLOWED_PROGRAMS", list.join(","))),
        Programs::AllBut(list) => variables
            .extend([("ORBIT_PROC_PROGRAM_POLICY", "deny".into()), ("ORBIT_PROC_DISALLOWED_PROGRAMS", list.join(","))]),
    }
    variables
}

fn root_prefix(attempt: &Path) -> String {
    format!("rondo-{}-", attempt_tag(attempt))
}

fn make_root(attempt: &Path, program: &Path) -> io::Result<TempDir> {
    let prefix = root_prefix(attempt);
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).permissions(Permissions::from_mode(0o700));
    let root = builder.tempdir_in(PARENT).or_else(|_| builder.tempdir())?;
    let bin = root.path().join("bin");
    fs::create_dir(root.path().join("scratch"))?;
    fs::create_dir(&bin)?;
    symlink(program, bin.join("rondo"))?;
    symlink(program, bin.join("orbit"))?;
    Ok(root)
}

/// Removes the scratch folders of an attempt whose step process could not.
pub(crate) fn remove_abandoned(attempt: &Path) {
    let prefix = root_prefix(attempt);
    for entry in fs::read_dir(PARENT).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

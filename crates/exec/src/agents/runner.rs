//! Runs an agent's program with a scratch folder, the gate to Rondo's tools, and the sandbox.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, io};

use rondo_agents::transcript::{self, Event};
use rondo_agents::{Conversation, Runner};
use rondo_git::Repo;
use rondo_machine::{Code, Failure, Share};
use rondo_sandbox::bubblewrap::{self, Bubblewrap, FileRules};
use rondo_sandbox::process::tree::folder_tag;
use rondo_sandbox::process::{Finished, Options};
use rondo_spec::activity::{Access, Agent, Programs};
use rondo_spec::policy::ToolPolicy;
use tempfile::TempDir;

use super::change;
use crate::Context;
use crate::gate::{self, Gate};
use crate::program::installed_program;
use crate::spawner::Spawner;

/// Where scratch folders go. Not `TMPDIR`: a socket's path must be short, and the sandbox hides this folder, and so
/// other agents' sockets.
const PARENT: &str = "/tmp";

/// Runs the program of one launch's agent. Dropping it closes the gate and removes the scratch folder.
pub(super) struct AgentRunner<'a> {
    context: &'a Context,
    gate: Gate,
    spawner: Arc<Spawner>,
    scratch: PathBuf,
    /// The command line of the MCP server that leads to the gate.
    relay: Option<Vec<String>>,
    _root: TempDir,
}

impl<'a> AgentRunner<'a> {
    /// Makes the scratch folder and the sandbox, and opens the gate. `state` is what the agent's program must be able to
    /// write besides its folder, such as its sessions.
    pub fn open(context: &'a Context, agent: &Agent, state: &[PathBuf]) -> Result<Self, Failure> {
        let program = installed_program()?;
        let root = make_root(&context.dir, &program)
            .map_err(|error| Failure::new(Code::Io, format!("cannot make the agent's scratch folder: {error}")))?;
        let [scratch, bin, socket] = ["scratch", "bin", "gate"].map(|name| root.path().join(name));

        let mut sandbox = None;
        if let Some(bwrap) = bubblewrap::find(context.request.execution.sandbox)? {
            let writable = state.iter().chain([&scratch]).cloned().collect();
            let rules = file_rules(context, agent.access, writable, &[root.path(), &program])?;
            sandbox = Some(Bubblewrap::new(bwrap, &rules));
        }
        let mut variables: Vec<(&str, OsString)> = vec![
            ("TMPDIR", (&scratch).into()),
            ("ORBIT_SCRATCH_DIR", (&scratch).into()),
            ("ORBIT_BIN", bin.join("orbit").into()),
            (gate::SOCKET_VARIABLE, (&socket).into()),
        ];
        variables.extend(policy_variables(context, agent).into_iter().map(|(name, value)| (name, value.into())));
        variables.extend(change::write_diff(context, &scratch)?.map(|file| (change::VARIABLE, file.into())));
        let has_tools = context.request.agent.as_ref().is_some_and(|call| !call.policy.callable.is_empty());
        let relay = if has_tools {
            Some(vec![
                bin.join("rondo").display().to_string(),
                gate::RELAY_COMMAND.into(),
                socket.display().to_string(),
            ])
        } else {
            None
        };
        let spawner = Arc::new(Spawner { bin, variables, sandbox });
        Ok(Self { context, gate: Gate::open(socket, agent, spawner.clone())?, spawner, scratch, relay, _root: root })
    }
}

impl Runner for AgentRunner<'_> {
    fn folder(&self) -> &Path {
        &self.context.request.folder
    }

    fn scratch(&self) -> &Path {
        &self.scratch
    }

    fn is_confined(&self) -> bool {
        self.spawner.sandbox.is_some()
    }

    fn writable(&self) -> Vec<PathBuf> {
        super::writable::of(&self.context.request, self.is_confined())
    }

    fn mcp_server(&self) -> Option<&[String]> {
        self.relay.as_deref()
    }

    fn mcp_connected(&self) -> bool {
        self.gate.has_met_relay()
    }

    fn idle_timeout_seconds(&self) -> Option<u64> {
        self.context.request.execution.idle_timeout_seconds
    }

    fn command(&self, program: &Path) -> Command {
        self.context.command(program)
    }

    fn run(&self, command: Command, options: Options) -> Result<Finished, Failure> {
        self.gate.serve_during(self.context, |context| self.spawner.run(context, command, options))
    }

    fn record(&self, event: Event) {
        transcript::record(&self.context.supervision(), event);
    }

    fn share(&self) -> Share {
        self.context.request.share
    }

    fn save_conversation(&self, conversation: &Conversation) -> Result<(), Failure> {
        self.context.save_conversation(&serde_json::json!(conversation))
    }
}

/// What the launch's agent may do with which paths. It may also write `writable`, and must still find `needed`.
fn file_rules(
    context: &Context,
    access: Access,
    mut writable: Vec<PathBuf>,
    needed: &[&Path],
) -> Result<FileRules, Failure> {
    let request = &context.request;
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    for path in request.execution.writable.iter().map(Path::new) {
        writable.push(match path.strip_prefix("~") {
            Ok(rest) => home.join(rest),
            Err(_) => request.workspace.join(path),
        });
    }
    // The change covers the whole repository, also where steps start in a subfolder of it.
    writable.extend(request.worktree_root().filter(|_| access == Access::Write));
    let mut read_only = vec![request.folder.join(".git")];
    if let Ok(Some(repo)) = Repo::find(&request.folder) {
        read_only.extend([repo.root().join(".git"), repo.common_dir()?]);
    }
    let mut visible = vec![request.workspace.clone()];
    visible.extend(needed.iter().map(PathBuf::from));
    if let Some(input) = context.input.as_object() {
        visible.extend(input.values().filter_map(|value| value.as_str()).map(PathBuf::from));
    }
    Ok(FileRules {
        folder: request.folder.clone(),
        access,
        writable,
        read_only,
        hidden: request.hidden.clone(),
        visible,
    })
}

/// The variables that tell the agent its policy. They only inform: the gate decides from the frozen policy.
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

/// What the names of a launch's scratch folders start with.
fn root_prefix(launch_dir: &Path) -> String {
    format!("rondo-{}-", folder_tag(launch_dir))
}

/// Makes the folder that holds the scratch folder, the links to `program` and the gate's socket.
fn make_root(launch_dir: &Path, program: &Path) -> io::Result<TempDir> {
    let prefix = root_prefix(launch_dir);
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

/// Removes the scratch folders of a launch whose step process could not.
pub(crate) fn remove_abandoned_scratch(launch_dir: &Path) {
    let prefix = root_prefix(launch_dir);
    for entry in fs::read_dir(PARENT).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

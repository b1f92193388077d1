//! Runs an agent's program with a scratch folder, the gate to Rondo's tools, and the sandbox.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, io};

use rondo_agents::transcript::{self, Event};
use rondo_agents::{AgentProgram, Conversation, Runner};
use rondo_machine::{Code, Failure, Mail, Share};
use rondo_sandbox::confine::Confinement;
use rondo_sandbox::process::{Finished, Options};
use rondo_spec::activity::{Access, Agent, Programs};
use rondo_spec::policy::ToolPolicy;
use tempfile::TempDir;

use super::change;
use crate::Context;
use crate::confine::{self, Confined, Origin, Purpose, Task};
use crate::gate::{self, Gate};
use crate::launch_folder::LaunchFolder;
use crate::program::installed_program;
use crate::spawner::Spawner;

/// Runs the program of one launch's agent. Dropping it closes the gate and removes the scratch folder.
pub(super) struct AgentRunner<'a> {
    context: &'a Context,
    confinement: Confinement,
    gate: Gate,
    spawner: Arc<Spawner>,
    scratch: PathBuf,
    /// The command line of the MCP server that leads to the gate.
    relay: Option<Vec<String>>,
    _root: TempDir,
}

impl<'a> AgentRunner<'a> {
    /// Makes the scratch folder and the sandbox for `agent_program`, and opens the gate. Fails if nothing can confine it.
    pub fn open(context: &'a Context, agent: &Agent, agent_program: &AgentProgram) -> Result<Self, Failure> {
        let confinement = confine::choose_for_agent(&context.request, agent_program.crew().provider)?;
        let program = installed_program()?;
        let root = make_root(&context.dir, &program)
            .map_err(|error| Failure::new(Code::Io, format!("cannot make the agent's scratch folder: {error}")))?;
        let [scratch, bin, socket] = ["scratch", "bin", "gate"].map(|name| root.path().join(name));

        // The change covers the whole repository, also where steps start in a subfolder of it.
        let folder = context.request.worktree_root().unwrap_or_else(|| context.request.folder.clone());
        let task = Task {
            access: agent.access,
            readable: &[root.path()],
            scratch: Some(&scratch),
            program: Some(agent_program),
            ..Task::new(Purpose::Agent, Origin::Changed, &folder)
        };
        let confined = Confined::open(context, task)?;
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
        let spawner = Arc::new(Spawner { bin, variables, confined });
        Ok(Self {
            context,
            confinement,
            gate: Gate::open(socket, agent, spawner.clone())?,
            spawner,
            scratch,
            relay,
            _root: root,
        })
    }
}

impl Runner for AgentRunner<'_> {
    fn folder(&self) -> &Path {
        &self.context.request.folder
    }

    fn scratch(&self) -> &Path {
        &self.scratch
    }

    fn confinement(&self) -> Confinement {
        self.confinement
    }

    fn private_state_folder(&self) -> Option<&Path> {
        self.spawner.confined.sessions()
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
        // One that runs beside the agent must not close the gate as it ends.
        if options.aside {
            return self.spawner.run(self.context, command, options);
        }
        self.gate.serve_during(self.context, |context| self.spawner.run(context, command, options))
    }

    fn record(&self, event: Event) {
        transcript::record(&self.context.supervision(), event);
    }

    fn share(&self) -> Share {
        self.context.request.share
    }

    fn mail(&self) -> Mail {
        LaunchFolder::at(&self.context.dir).mail().unwrap_or_else(|| self.context.request.launch.mail.clone())
    }

    fn note_delivered(&self, id: &str) {
        if let Err(error) = LaunchFolder::at(&self.context.dir).note_delivered(id) {
            self.context.activity(&format!("cannot record that the message {id} has arrived: {error}"));
        }
    }

    fn save_conversation(&self, conversation: &Conversation) -> Result<(), Failure> {
        self.context.save_conversation(&serde_json::json!(conversation))
    }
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

/// Makes the folder that holds the scratch folder, the links to `program` and the gate's socket.
fn make_root(launch_dir: &Path, program: &Path) -> io::Result<TempDir> {
    let root = confine::make_scratch(launch_dir)?;
    let bin = root.path().join("bin");
    fs::create_dir(root.path().join("scratch"))?;
    fs::create_dir(&bin)?;
    symlink(program, bin.join("rondo"))?;
    symlink(program, bin.join("orbit"))?;
    Ok(root)
}

//! One run of an agent's program: what every provider needs to start it and follow it.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rondo_machine::Failure;
use rondo_sandbox::process::{Finished, Flow, Options, Stdin};
use rondo_spec::activity::Access;
use rondo_spec::config::Crew;
use serde_json::Value;

use super::mailbox::Mailbox;
use super::monitor::Monitor;
use crate::DEFAULT_IDLE_SECONDS;
use crate::conversation::Conversation;
use crate::envelope::Envelope;
pub(super) use crate::mcp_servers::OWN as SERVER;
use crate::mcp_servers::{self, DeclaredServers, Server};
use crate::report::{AgentError, TurnReport};
use crate::runner::Runner;
use crate::transcript::Event;

/// The variable that names a file with the repository's MCP servers, for a program that Rondo cannot hand them to.
const SERVERS_VARIABLE: &str = "RONDO_MCP_CONFIG";

/// The longest prompt that is sent as a message. Codex refuses a longer one, and few models could read it.
const MESSAGE_LIMIT: usize = 1 << 20;

/// An agent's program, with the request that it is to answer.
pub struct Invocation<'a> {
    pub envelope: &'a Envelope<'a>,
    pub program: &'a Path,
    pub runner: &'a dyn Runner,
    pub conversation: Conversation,
    pub mailbox: Mailbox<'a>,
    /// When the turn began.
    pub began: Instant,
    /// The repository's MCP servers that the agent is to get.
    pub servers: Vec<Server>,
    /// Unset where a session is opened only to see that it can be.
    pub sends_prompt: bool,
}

impl Invocation<'_> {
    /// The crew whose program this is.
    pub fn crew(&self) -> &Crew {
        &self.envelope.dispatch.crew
    }

    /// The program's name in messages.
    pub fn name(&self) -> &str {
        self.crew().command.first().map_or(self.crew().provider.name(), String::as_str)
    }

    /// What the provider's own permission mode must hold the agent to. `None` where the sandbox does it.
    pub fn restraint(&self) -> Option<Access> {
        if self.runner.is_confined() { None } else { Some(self.envelope.agent.access) }
    }

    /// Settles the agent's MCP servers, and writes them to [`Self::servers_file`]. They can name only the variables that
    /// the agent gets.
    pub fn take_servers(&mut self, declared: &DeclaredServers, notes: &mut Vec<String>) -> Result<(), Failure> {
        let mut command = self.command();
        command.env("CLAUDE_PROJECT_DIR", self.runner.folder());
        let variable = |name: &str| Some(command.get_envs().find(|(key, _)| *key == name)?.1?.to_str()?.to_owned());
        self.servers = declared.resolve(&variable, notes);
        if let Some(file) = self.servers_file() {
            fs::write(file, mcp_servers::to_json(&self.servers).to_string())?;
        }
        Ok(())
    }

    /// The file that holds those servers, if there are any. They may hold secrets, which a command line would show.
    pub fn servers_file(&self) -> Option<PathBuf> {
        if self.servers.is_empty() { None } else { Some(self.runner.scratch().join(".mcp.json")) }
    }

    /// The folder in which the program keeps its sessions.
    pub fn state_folder(&self) -> Option<PathBuf> {
        state_folder(self.crew(), self.runner)
    }

    /// What to send to a model. One that is too long for a message goes into a file, which the message names.
    pub fn prompt(&self) -> Result<String, Failure> {
        let messages = self.mailbox.for_prompt(self.conversation.session.as_deref());
        let prompt = self.envelope.to_prompt(&self.conversation, &messages);
        self.runner.record(Event::Prompt { text: prompt.clone() });
        if prompt.len() <= MESSAGE_LIMIT {
            return Ok(prompt);
        }
        let file = self.runner.scratch().join("request.txt");
        fs::write(&file, &prompt)?;
        Ok(format!(
            "Your request is too long for a message. It is in this file of {} bytes, which may have very long lines:\n\
             {}\nRead its beginning and its end first, search the rest as you need, and do what it asks.",
            prompt.len(),
            file.display()
        ))
    }

    /// The crew's program with the crew's arguments and environment.
    pub fn command(&self) -> Command {
        self.complete(self.runner.command(self.program))
    }

    /// Adds the crew's arguments and environment to a command that ends with the crew's program.
    pub fn complete(&self, mut command: Command) -> Command {
        let (crew, dispatch) = (self.crew(), self.envelope.dispatch);
        command.args(crew.command.iter().skip(1)).env("ORBIT_AGENT_NAME", crew.provider.name());
        command.envs(super::state::variables(crew));
        if let Some(model) = &crew.model {
            command.env("ORBIT_AGENT_MODEL", model);
        }
        if let [task] = &dispatch.tasks[..]
            && let Some(id) = task["id"].as_str()
        {
            command.env("ORBIT_TASK_ID", id).env("ORBIT_ACTIVE_TASK_ID", id);
        }
        command.envs(self.servers_file().map(|file| (SERVERS_VARIABLE, file))).envs(&crew.env);
        command
    }

    /// Runs `command` under the agent's timeouts, and gives `on_line` each line that it prints.
    pub fn run(
        &self,
        command: Command,
        stdin: Stdin,
        on_line: &mut dyn FnMut(&str) -> Flow,
        on_tick: &mut dyn FnMut() -> Flow,
    ) -> Result<Finished, Failure> {
        let agent = self.envelope.agent;
        let idle = agent.idle_timeout_seconds.or(self.runner.idle_timeout_seconds());
        let limit = |seconds| if seconds > 0 { Some(Duration::from_secs(seconds)) } else { None };
        let options = Options {
            stdin,
            timeout: limit(agent.wall_clock_timeout_seconds),
            idle_timeout: limit(idle.unwrap_or(DEFAULT_IDLE_SECONDS)),
            on_line: Some(on_line),
            on_tick: Some(on_tick),
            ..Options::default()
        };
        self.runner.run(command, options)
    }

    /// Runs a program that reads `input` and prints one JSON event to a line. `read` gets each event, any other
    /// line as text, and null at each tick and at the end. The report is not yet settled.
    pub fn follow(
        &self,
        command: Command,
        input: Stdin,
        mut read: impl FnMut(&Value, &mut TurnReport),
    ) -> (TurnReport, Result<Finished, Failure>) {
        self.follow_lines(command, input, |line, report| read(&line.map_or(Value::Null, event_of), report))
    }

    /// [`Self::follow`] for a reader of the lines as they were printed. It gets `None` when only time has passed.
    pub fn follow_lines(
        &self,
        command: Command,
        input: Stdin,
        read: impl FnMut(Option<&str>, &mut TurnReport),
    ) -> (TurnReport, Result<Finished, Failure>) {
        let state = RefCell::new((read, Monitor::default(), TurnReport::default()));
        let take = |line: Option<&str>| {
            let (read, monitor, report) = &mut *state.borrow_mut();
            read(line, report);
            monitor.look(self, report)
        };
        let on_line = &mut |line: &str| take(Some(line));
        let finished = self.run(command, input, on_line, &mut || take(None));
        take(None);
        (state.into_inner().2, finished)
    }

    /// Saves the report's session, so that a launch that is cut off can continue it.
    pub fn save_session(&self, report: &mut TurnReport) {
        let Some(session) = &report.session else { return };
        let mut conversation = self.conversation.clone();
        conversation.session = Some(session.clone());
        if let Err(failure) = self.runner.save_conversation(&conversation) {
            report.abort(AgentError::Failed(failure));
        }
    }
}

/// The folder in which the crew's program keeps its sessions under `runner`.
pub(crate) fn state_folder(crew: &Crew, runner: &dyn Runner) -> Option<PathBuf> {
    let users = || Some(super::state::folders(crew).into_iter().next()?.path);
    runner.private_state_folder().map(Path::to_owned).or_else(users)
}

/// A line of a program's output as JSON, or as text if it is none.
pub(super) fn event_of(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|_| line.into())
}

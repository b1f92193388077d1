//! What an agent's program needs from whoever starts it.

use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_machine::{Failure, Mail, Share};
use rondo_sandbox::confine::Confinement;
use rondo_sandbox::process::{Finished, Options};

use crate::conversation::Conversation;
use crate::transcript::Event;

/// Runs an agent's program with its folders, tools and confinement, and records its progress.
pub trait Runner: Sync {
    /// The folder that the agent works in.
    fn folder(&self) -> &Path;
    /// A folder that the agent may always write, and that is removed afterwards.
    fn scratch(&self) -> &Path;
    /// What holds the program to its access.
    fn confinement(&self) -> Confinement;
    /// Whether that is a sandbox of Rondo's.
    fn is_confined(&self) -> bool {
        !matches!(self.confinement(), Confinement::Provider | Confinement::None)
    }
    /// The folder in which the program keeps its sessions, if the sandbox gives it one of its own.
    fn private_state_folder(&self) -> Option<&Path>;
    /// What the agent's commands may write besides its folder and the scratch folder. A program that has a sandbox of its
    /// own must be told.
    fn writable(&self) -> Vec<PathBuf>;
    /// The program and arguments of the MCP server to attach, if the agent may call any tool.
    fn mcp_server(&self) -> Option<&[String]>;
    /// Whether the agent has started that server.
    fn mcp_connected(&self) -> bool;
    /// How long a program may stay silent, in seconds, if the user has set a limit for all agents.
    fn idle_timeout_seconds(&self) -> Option<u64>;
    /// A command that starts `program` in the agent's folder and environment.
    fn command(&self, program: &Path) -> Command;
    /// Runs a command from [`Self::command`] and serves its tool calls. A denial that ends it is the error.
    fn run(&self, command: Command, options: Options) -> Result<Finished, Failure>;
    /// Adds an event to the launch's transcript.
    fn record(&self, event: Event);
    /// The part of the budget that the launch may use.
    fn share(&self) -> Share;
    /// What people want of the agent by now.
    fn mail(&self) -> Mail;
    /// Records that the message with this id is in the conversation.
    fn note_delivered(&self, id: &str);
    /// Records where the conversation stands, so that work that is cut off can go on from there.
    fn save_conversation(&self, conversation: &Conversation) -> Result<(), Failure>;
}

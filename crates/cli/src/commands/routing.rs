//! Where each command is carried out when `RONDO_SERVER` is set, and the role that it needs there.

use clap::ArgMatches;
use rondo_runtime::access::Role;
use rondo_runtime::{Error, Result};

use super::Command;
use crate::remote::client::Borrows;

/// Where a command goes when `RONDO_SERVER` is set.
#[derive(Debug, PartialEq, Eq)]
pub enum Routing {
    /// It concerns this machine, and ignores the variable.
    Local,
    Server(OnServer),
    /// It would work on the wrong store, and no server carries it out. Holds the command's name.
    Refused(String),
}

/// How a server carries out a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OnServer {
    /// The least role that may give it.
    pub role: Role,
    /// Whether Ctrl-C cancels a run.
    pub drives: bool,
    pub borrows: Borrows,
}

impl Routing {
    /// Routes a parsed command. One that is not named here is refused.
    pub fn of(matches: &ArgMatches) -> Self {
        let path = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        let words: Vec<_> = path.map(|(word, _)| word).collect();
        let records = matches.subcommand_matches("test").is_some_and(|test| test.contains_id("record"));
        let edits = matches.subcommand_matches("approve").is_some_and(|approve| approve.get_flag("edit"));
        let (role, drives) = match words[..] {
            // It would record a run of this machine's store.
            ["test"] if records => return Self::Refused("test --record".into()),
            ["demo" | "init" | "doctor" | "check" | "test" | "completions" | "man" | "schema" | "serve" | "worker"] => {
                return Self::Local;
            }
            [hidden] if hidden.starts_with("__") => return Self::Local,
            ["runs" | "show" | "logs" | "diff" | "receipt" | "compare" | "audit" | "usage"]
            | ["job" | "activity" | "persona", "list" | "show"]
            | ["task", "list" | "search" | "show"]
            | ["routine" | "tool", "list"] => (Role::Viewer, false),
            // To list them. Changing the list asks for more.
            ["allow"] => (Role::Viewer, false),
            ["approve"] if edits => (Role::Operator, true),
            ["approve" | "reject" | "answer"] => (Role::Approver, true),
            ["run" | "resume" | "fork" | "ship"] => (Role::Operator, true),
            ["cancel" | "signal" | "steer" | "attach"]
            | ["task", "add" | "update"]
            | ["routine", "enable" | "pause"] => (Role::Operator, false),
            _ => return Self::Refused(words.join(" ")),
        };
        let borrows = match words[..] {
            ["attach"] => Borrows::Terminal,
            ["approve"] if edits => Borrows::Editor,
            _ => Borrows::Nothing,
        };
        Self::Server(OnServer { role, drives, borrows })
    }

    /// How a server carries out the command, or why none does.
    pub fn on_server(&self) -> Result<OnServer> {
        match self {
            Self::Server(on_server) => Ok(*on_server),
            Self::Local => Err(Error::refused("a server does not carry out this command for others")),
            Self::Refused(name) => Err(Error::refused(format!("`rondo {name}` does not work through RONDO_SERVER"))
                .with_hint("run it on the server, or unset RONDO_SERVER to use this machine's own store")),
        }
    }
}

impl Command {
    /// The files that its arguments name, which a client sends along.
    pub fn files(&self) -> Vec<&str> {
        match self {
            Self::Run(run) => run.files(),
            Self::Answer(answer) => Vec::from_iter(answer.file()),
            Self::Signal(signal) => Vec::from_iter(signal.file()),
            _ => Vec::new(),
        }
    }
}

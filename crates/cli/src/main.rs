//! The `rondo` command: arguments and terminal output around the runtime's use cases.
//!
//! A module may use those that stand before it in this table:
//!
//! | Module | What lives there |
//! |---|---|
//! | [`terminal`], [`exit`], [`interrupt`] | Output and typed lines, exit codes, and Ctrl-C |
//! | [`arguments`], [`file_kind`], [`temporal`] | Values of arguments, and what only some builds have |
//! | [`editor`], [`edit_copy`] | The person's editor, on a run's files or on a copy of them |
//! | [`remote`] | Both sides of a command that goes through `RONDO_SERVER` |
//! | [`app`] | Who is calling, and in which workspace |
//! | [`progress`], [`standing`], [`ask`], [`drive`] | A run in the foreground: its steps, its end and its questions |
//! | [`commands`] | One file for each command |

mod app;
mod arguments;
mod ask;
mod commands;
mod drive;
mod edit_copy;
mod editor;
mod exit;
mod file_kind;
mod interrupt;
mod progress;
#[cfg(test)]
mod reference;
mod remote;
mod standing;
mod temporal;
mod terminal;
mod work;

use std::process::ExitCode;

use rondo_runtime::Result;

use crate::app::Global;
use crate::commands::{Cli, Command, Routing};
use crate::exit::Exit;

fn main() -> ExitCode {
    let (Cli { command, global }, routing) =
        Cli::read(std::env::args_os().skip(1)).unwrap_or_else(|error| error.exit());
    let json = global.json;
    rondo_git::confine_drivers(commands::driver::command_line);
    exit::conclude(run(command, global, &routing), json).into()
}

/// Carries out the command here, or has the server do so that `RONDO_SERVER` names.
fn run(command: Command, global: Global, routing: &Routing) -> Result<Exit> {
    if *routing != Routing::Local
        && let Some(server) = remote::client::server()
    {
        let on_server = routing.on_server()?;
        return remote::client::run(&server, &command.files(), on_server.drives, on_server.borrows);
    }
    command.run(global)
}

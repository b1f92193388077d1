//! The `rondo` command: arguments and terminal output around the runtime's use cases.

mod app;
mod ask;
mod commands;
mod drive;
mod exit;
mod progress;
#[cfg(test)]
mod reference;
mod remote;
mod standing;
mod temporal;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Reach;

/// Run coding agents as durable, inspectable workflows
#[derive(Parser)]
#[command(name = "rondo", bin_name = "rondo", version, max_term_width = 110, disable_help_subcommand = true)]
#[command(after_help = "Exit codes: 0 done, 1 failed or refused, 2 bad usage or definition, 3 waiting, 130 cancelled.
With RONDO_SERVER and RONDO_TOKEN set, commands work against that `rondo serve`.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    global: app::Global,
}

impl Cli {
    fn read(arguments: impl Iterator<Item = OsString>) -> Result<(Self, Reach), clap::Error> {
        let matches = Self::command().try_get_matches_from(std::iter::once("rondo".into()).chain(arguments))?;
        Ok((Self::from_arg_matches(&matches)?, Reach::of(&matches)))
    }
}

fn main() -> ExitCode {
    let (Cli { command, global }, reach) = Cli::read(std::env::args_os().skip(1)).unwrap_or_else(|error| error.exit());
    let result = match remote::client::server_for(&reach) {
        Some(server) => remote::client::run(&server, &command, &reach),
        None => command.run(global),
    };
    exit::conclude(result, global).into()
}

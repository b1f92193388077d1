//! The `rondo` command: arguments and terminal output around the runtime's use cases.

mod app;
mod ask;
mod commands;
mod drive;
mod exit;
mod progress;
#[cfg(test)]
mod reference;
mod standing;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Run coding agents as durable, inspectable workflows
#[derive(Parser)]
#[command(name = "rondo", bin_name = "rondo", version, max_term_width = 110, disable_help_subcommand = true)]
#[command(after_help = "Exit codes: 0 done, 1 failed or refused, 2 bad usage or definition, 3 waiting, 130 cancelled.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    global: app::Global,
}

fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let result = command.run(global).and_then(|exit| terminal::check_stdout().map(|()| exit));
    result.unwrap_or_else(|error| exit::explain(&error, global)).into()
}

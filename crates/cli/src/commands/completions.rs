//! `rondo completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use rondo_runtime::Result;

use crate::app::Global;
use crate::exit::Exit;

/// Print a completion script, as in `source <(rondo completions bash)`
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    // The generators would offer hidden commands too.
    let all = super::Cli::command();
    let mut shown = clap::Command::new("rondo")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(true)
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut shown, "rondo", &mut script);
    let script = String::from_utf8_lossy(&script);
    global.print(&script, || script.trim_end());
    Ok(Exit::Done)
}

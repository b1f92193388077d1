//! One file for each command, with its `Args` and its `run`. The comment on `Args` is its help.

mod allow;
mod attach;
mod audit;
mod cancel;
mod catalog;
mod check;
mod compare;
mod completions;
mod decide;
mod demo;
mod diff;
mod doctor;
mod fork;
mod gc;
mod groups;
mod guard;
mod hidden;
mod init;
mod logs;
mod man;
mod mcp;
mod options;
mod receipt;
mod remote;
mod resume;
mod routine;
mod routing;
mod run;
mod runs;
mod schema;
mod serve;
mod ship;
mod show;
mod signal;
mod steer;
mod task;
mod test;
mod tick;
mod token;
mod tool;
mod usage;
mod worker;

use std::ffi::OsString;

use catalog::{activity, job, persona};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};
use decide::{answer, approve, reject};
#[cfg(test)]
pub use groups::GROUPS;
pub use hidden::driver;
use hidden::{drive, enter, landlock, notify, relay, step};
use options::{BudgetOption, Limit, RunName};
use rondo_runtime::Result;
pub use routing::Routing;
use ship::background as drain;

use crate::app::Global;
use crate::exit::Exit;

const HELP_WIDTH: usize = 110;

/// Run coding agents as durable, inspectable workflows
#[derive(Parser)]
#[command(name = "rondo", bin_name = "rondo", version, max_term_width = HELP_WIDTH, disable_help_subcommand = true)]
#[command(after_help = "Exit codes: 0 done, 1 failed or refused, 2 bad usage or definition, 3 waiting, 130 cancelled.
With RONDO_SERVER and RONDO_TOKEN set, commands work against that `rondo serve`.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

impl Cli {
    /// Parses the arguments that follow the program's name.
    pub fn read(arguments: impl Iterator<Item = OsString>) -> Result<(Self, Routing), clap::Error> {
        let arguments: Vec<OsString> = std::iter::once("rondo".into()).chain(arguments).collect();
        let matches = Self::command().try_get_matches_from(&arguments).or_else(|error| match error.kind() {
            // The groups are rendered only now, so that no other command pays for them.
            ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                groups::with_grouped_help(Self::command()).try_get_matches_from(&arguments)
            }
            _ => Err(without_hidden_commands(error)),
        })?;
        Ok((Self::from_arg_matches(&matches)?, Routing::of(&matches)))
    }
}

/// `error`, with none of the commands that only Rondo itself calls among its suggestions.
fn without_hidden_commands(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::Strings(mut names)) = error.remove(ContextKind::SuggestedSubcommand) {
        names.retain(|name| !name.starts_with("__"));
        if !names.is_empty() {
            error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
        }
    }
    error
}

macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $name($module::Args),)*
        }

        impl Command {
            pub fn run(self, global: Global) -> Result<Exit> {
                self.check_step_may_use()?;
                match self {
                    $(Self::$name(args) => $module::run(args, global),)*
                }
            }

            fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($module),)*
                }
            }
        }
    };
}

// A command that is not hidden also needs a place in `groups`.
commands! {
    Demo => demo,
    Init => init,
    Doctor => doctor,
    Check => check,
    Test => test,
    Run => run,
    Ship => ship,
    Runs => runs,
    Show => show,
    Logs => logs,
    Diff => diff,
    Receipt => receipt,
    Resume => resume,
    Fork => fork,
    Compare => compare,
    Cancel => cancel,
    Approve => approve,
    Reject => reject,
    Answer => answer,
    Steer => steer,
    Attach => attach,
    Signal => signal,
    Allow => allow,
    Routine => routine,
    Tick => tick,
    Task => task,
    Tool => tool,
    Mcp => mcp,
    Activity => activity,
    Job => job,
    Persona => persona,
    Audit => audit,
    Usage => usage,
    Schema => schema,
    Completions => completions,
    Man => man,
    Serve => serve,
    Worker => worker,
    Token => token,
    Gc => gc,
    #[command(name = rondo_exec::step_process::COMMAND, hide = true)] Step => step,
    #[command(name = rondo_runtime::engine::embedded::DRIVE_COMMAND, hide = true)] Drive => drive,
    #[command(name = rondo_runtime::engine::notifier::NOTIFY_COMMAND, hide = true)] Notify => notify,
    #[command(name = drain::COMMAND, hide = true)] Drain => drain,
    #[command(name = rondo_exec::gate::RELAY_COMMAND, hide = true)] Relay => relay,
    #[command(name = rondo_sandbox::confine::LANDLOCK_COMMAND, hide = true)] Landlock => landlock,
    #[command(name = rondo_sandbox::network::ENTER_COMMAND, hide = true)] Enter => enter,
    #[command(name = rondo_exec::confine::DRIVER_COMMAND, hide = true)] Driver => driver,
    #[command(name = rondo_server::commands::COMMAND, hide = true)] Remote => remote,
}

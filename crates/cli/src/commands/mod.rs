//! One file for each command, with its `Args` and its `run`. The comment on `Args` is its help.

mod audit;
mod cancel;
mod catalog;
mod check;
mod completions;
mod decide;
mod demo;
mod diff;
mod doctor;
mod gc;
mod guard;
mod hidden;
mod init;
mod logs;
mod man;
mod mcp;
mod options;
mod reach;
mod resume;
mod routine;
mod run;
mod runs;
mod schema;
mod serve;
mod ship;
mod show;
mod task;
mod test;
mod tick;
mod token;
mod tool;
mod usage;
mod worker;

use catalog::{activity, job, persona};
use decide::{answer, approve, reject};
use hidden::{drive, relay, remote, step};
use options::{BudgetOption, Limit, RunName};
pub use reach::Reach;
use rondo_runtime::Result;

use crate::app::Global;
use crate::exit::Exit;

macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $name($module::Args),)*
        }

        impl Command {
            pub fn run(self, global: Global) -> Result<Exit> {
                self.admit_caller()?;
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

// In the order of `--help`.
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
    Resume => resume,
    Cancel => cancel,
    Approve => approve,
    Reject => reject,
    Answer => answer,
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
    #[command(name = rondo_runtime::DRIVE_COMMAND, hide = true)] Drive => drive,
    #[command(name = rondo_exec::gate::RELAY_COMMAND, hide = true)] Relay => relay,
    #[command(name = rondo_server::commands::COMMAND, hide = true)] Remote => remote,
}

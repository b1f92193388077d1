//! `rondo approve`, `rondo reject` and `rondo answer`.

use rondo_runtime::runs::{self, Decided, Decision, Verdict};
use rondo_runtime::{Error, Result};

use super::RunName;
use crate::app::Global;
use crate::ask::OUTDATED;
use crate::drive::{self, Detach};
use crate::exit::Exit;
use crate::standing;
use crate::terminal::note;

// What every decision takes.
#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    run: RunName,
    /// The path or id of the step, when several wait
    #[arg(long)]
    step: Option<String>,
    /// The question's number, as printed with it. The decision is refused if another is asked by now
    #[arg(long, value_name = "NUMBER")]
    question: Option<u64>,
    /// Kept in the step's output, where later steps can read it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    #[command(flatten)]
    detach: Detach,
}

fn decide(args: Common, verdict: Verdict, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let decision = Decision { step: args.step, question: args.question, verdict, comment: args.comment };
    match runs::decide(&app.caller, &app.find_run(&args.run.name)?, &decision)? {
        Decided::Accepted(handle) => args.detach.finish(&app, handle),
        Decided::Outdated(handle) => {
            let run = if args.detach.detach { handle.detach()? } else { drive::drive(&app, handle, None)? };
            note(standing::ending(&app.caller, &run)? + "\n");
            Err(Error::refused(OUTDATED).with_hint(format!("look at `rondo diff {}`, then decide again", run.id)))
        }
    }
}

pub mod approve {
    use super::*;

    /// Approve a waiting step, and continue the run
    #[derive(clap::Args)]
    pub struct Args {
        #[command(flatten)]
        common: Common,
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        decide(args.common, Verdict::Approve, global)
    }
}

pub mod reject {
    use super::*;

    /// Fail a waiting approval or quiz, and continue the run
    #[derive(clap::Args)]
    pub struct Args {
        #[command(flatten)]
        common: Common,
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        decide(args.common, Verdict::Reject, global)
    }
}

pub mod answer {
    use super::*;

    /// Answer a waiting quiz, and continue the run
    #[derive(clap::Args)]
    pub struct Args {
        /// An object with an answer for each question's id
        #[arg(long, value_name = "JSON|@FILE")]
        answers: String,
        #[command(flatten)]
        common: Common,
    }

    impl Args {
        pub fn file(&self) -> Option<&str> {
            self.answers.strip_prefix('@')
        }
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        decide(args.common, Verdict::Answer(global.json_argument("--answers", &args.answers)?), global)
    }
}

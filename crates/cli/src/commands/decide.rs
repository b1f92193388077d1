//! `rondo approve`, `rondo reject` and `rondo answer`.

use rondo_machine::{Edit, FileContent, LineComment, Side};
use rondo_runtime::runs::{self, Decided, Decision, FilesToEdit, Verdict};
use rondo_runtime::{Caller, Error, Result, Run};

use super::RunName;
use crate::app::Global;
use crate::ask::OUTDATED;
use crate::drive::{self, Detach};
use crate::edit_copy::Scratch;
use crate::exit::Exit;
use crate::terminal::note;
use crate::{editor, standing};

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
    /// A comment on one line of the change, such as `src/lib.rs:12: Name this`. May be repeated
    #[arg(long, value_name = "FILE:LINE: TEXT", value_parser = line_comment)]
    line: Vec<LineComment>,
    #[command(flatten)]
    detach: Detach,
}

/// Reads `FILE:LINE: TEXT`. The file's name may have colons of its own.
fn line_comment(given: &str) -> Result<LineComment, &'static str> {
    let read = |(at, _): (usize, &str)| {
        let (line, text) = given.get(at + 1..)?.split_once(':')?;
        let (path, text) = (given[..at].to_owned(), text.trim_start().to_owned());
        Some(LineComment { path, line: line.parse().ok()?, side: Side::New, text, quote: None })
    };
    given.match_indices(':').find_map(read).ok_or("write it as `FILE:LINE: TEXT`")
}

fn decide(args: Common, verdict: Verdict, global: Global) -> Result<Exit> {
    decide_with(args, verdict, global, runs::decide)
}

fn decide_with(
    args: Common,
    verdict: Verdict,
    global: Global,
    decide: impl FnOnce(&Caller, &Run, &Decision) -> Result<Decided>,
) -> Result<Exit> {
    let app = global.open()?;
    let decision =
        Decision { step: args.step, question: args.question, verdict, comment: args.comment, line_comments: args.line };
    match decide(&app.caller, &app.find_run(&args.run.name)?, &decision)? {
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
        /// First open the changed files in $VISUAL or $EDITOR, and approve them as you leave them
        #[arg(long)]
        edit: bool,
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        if !args.edit {
            return decide(args.common, Verdict::Approve, global);
        }
        if let Some(client) = global.remote.clone() {
            return decide_with(args.common, Verdict::Approve, global, |caller, run, decision| {
                let files = runs::files_to_edit(caller, run, decision, true)?;
                let decided = decide_on_copy(caller, run, decision, &files, client.edit(&files)?)?;
                if let Decided::Accepted(_) = decided {
                    client.discard_copy();
                }
                Ok(decided)
            });
        }
        let command = editor::configured()?;
        decide_with(args.common, Verdict::Approve, global, |caller, run, decision| {
            if runs::has_local_files(run) {
                return runs::decide_after_editing(caller, run, decision, &mut |folder, files| {
                    editor::edit(&command, folder, files)
                });
            }
            let files = runs::files_to_edit(caller, run, decision, true)?;
            let (scratch, edits) = Scratch::edit(&command, &files)?;
            let decided = decide_on_copy(caller, run, decision, &files, edits)?;
            if let Decided::Accepted(_) = decided {
                scratch.discard();
            }
            Ok(decided)
        })
    }

    /// Gives `decision` on the question that `copy` is of, with what the person has changed in that.
    fn decide_on_copy(
        caller: &Caller,
        run: &Run,
        decision: &Decision,
        copy: &FilesToEdit,
        files: Vec<FileContent>,
    ) -> Result<Decided> {
        let decision = Decision { question: Some(copy.question), ..decision.clone() };
        runs::decide_with_edit(caller, run, &decision, Edit { tree: copy.tree.clone(), files })
    }
}

pub mod reject {
    use super::*;

    /// Say no to a step that waits for a person. The run fails, unless its job handles that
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

    /// Answer a waiting quiz or an agent's question, and continue the run
    #[derive(clap::Args)]
    pub struct Args {
        /// For a quiz: an object with an answer for each question's id
        #[arg(long, value_name = "JSON|@FILE", required_unless_present = "text")]
        answers: Option<String>,
        /// For an agent's question: the answer
        #[arg(long, allow_hyphen_values = true, conflicts_with_all = ["answers", "comment"])]
        text: Option<String>,
        #[command(flatten)]
        common: Common,
    }

    impl Args {
        pub fn file(&self) -> Option<&str> {
            self.answers.as_ref()?.strip_prefix('@')
        }
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        let verdict = match args.answers {
            Some(answers) => Verdict::Answer(global.json_argument("--answers", &answers)?),
            None => Verdict::Text(args.text.unwrap_or_default()),
        };
        decide(args.common, verdict, global)
    }
}

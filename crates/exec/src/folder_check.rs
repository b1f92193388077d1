//! Runs a check in the step's folder, for the action `workflow_check` and for loop activities.

use std::time::Duration;

use rondo_git::Seen;
use rondo_machine::{CheckEvidence, CheckPlace, Code, Evidence, Failure};
use rondo_sandbox::process::{End, Finished, Options};

use crate::actions::local_shell::{InputFile, pass_input};
use crate::confine::{Confined, Origin, Purpose, Task};
use crate::{Context, check_script, hosts};

/// How much of the output goes into an agent's prompt. The logs have all of it.
const KEPT_BYTES: usize = 32 * 1024;
/// How a shell exits when it cannot find a program.
const NOT_FOUND: i32 = 127;

/// Who has written a check's command.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// It is `[workflow] check`, which is known to start, since it has run on the base.
    Workspace,
    /// It stands in the step, whose input it gets.
    Step,
}

/// Runs `command`, and records what came of it. Gives the report of a check that failed, for an agent to read.
pub(crate) fn run(
    context: &Context,
    command: &str,
    author: Author,
    timeout: Option<Duration>,
    seen: Option<&Seen>,
) -> Result<Option<String>, Failure> {
    let (evidence, report) = run_unrecorded(context, command, author, timeout, seen)?;
    context.record(Evidence::Check(evidence));
    Ok(report)
}

/// The same, but a check that fails is run once more.
pub(crate) fn run_twice(
    context: &Context,
    command: &str,
    author: Author,
    seen: Option<&Seen>,
) -> Result<Option<String>, Failure> {
    let (mut evidence, mut report) = run_unrecorded(context, command, author, None, seen)?;
    if report.is_some() {
        let failed_tree = evidence.tree;
        (evidence, report) = run_unrecorded(context, command, author, None, None)?;
        // One that has mended the files itself, as a formatter does, is not flaky.
        evidence.flaky = report.is_none() && evidence.tree == failed_tree;
    }
    if evidence.flaky {
        context.activity("the check is flaky: it failed, and then passed");
    }
    context.record(Evidence::Check(evidence));
    Ok(report)
}

fn run_unrecorded(
    context: &Context,
    command: &str,
    author: Author,
    timeout: Option<Duration>,
    seen: Option<&Seen>,
) -> Result<(CheckEvidence, Option<String>), Failure> {
    // The run may have been resumed from another shell than the one that set its worktree up.
    if let Some(root) = context.request.worktree_root() {
        context.toolchain_in(&root).refuse_leading_back()?;
    }
    // A check may edit files, and has then said nothing about the result of its edits.
    let tree = context.watched()?.map(|tracker| tracker.checkpoint_unless_seen(seen)).transpose()?.map(|at| at.tree);
    context.activity(command);
    let mut finished = run_once(context, command, author, timeout)?;
    let mut lacking = context.refusals.lacking();
    if hosts::is_worth_another_try(context, &lacking)? {
        context.activity("running the check again, with the hosts that are allowed now");
        finished = run_once(context, command, author, timeout)?;
        lacking = context.refusals.lacking();
    }
    hosts::ask_for(context, &lacking);
    let failure = finished.failure(command).map(|failure| failure.with_stderr(finished.stdout.tail()));
    let report = match (&failure, finished.end) {
        (None, _) => None,
        // That says nothing about the files, and so is no report for an agent.
        (Some(failure), _) if !lacking.is_empty() => return Err(failure.clone()),
        (Some(failure), _) if author == Author::Step && finished.exit_code() == Some(NOT_FOUND) => {
            let hint = "a program that it runs was not found; install it or mend the command, and resume the run";
            return Err(Failure { code: Code::Setup, ..failure.clone() }.with_hint(hint));
        }
        (Some(failure), End::Exited(_)) => {
            context.activity(&format!("failed: {failure}"));
            Some(format!("The check {failure}.\n\n{}", finished.stdout.text).trim_end().to_owned())
        }
        (Some(failure), _) => return Err(failure.clone()),
    };
    let place = CheckPlace::WorkingFolder;
    Ok((CheckEvidence { command: command.into(), tree, place, failure, flaky: false }, report))
}

fn run_once(context: &Context, command: &str, author: Author, timeout: Option<Duration>) -> Result<Finished, Failure> {
    // One stream keeps the order of what was printed, so that its end is the true one.
    let mut shell = context.command("sh");
    shell.args(["-c", r#"exec sh -c "$1" 2>&1"#, "sh", &check_script::of(command)?]);
    let input_file = match author {
        Author::Step => Some(pass_input(context, &mut shell, [command].into_iter(), &context.request.folder)?),
        Author::Workspace => None,
    };
    let folder = context.request.worktree_root().unwrap_or_else(|| context.request.folder.clone());
    let readable: Vec<_> = input_file.iter().map(InputFile::path).collect();
    let task = Task { readable: &readable, ..Task::new(Purpose::Check, Origin::Changed, &folder) };
    Confined::open(context, task)?.run(context, shell, Options { keep: KEPT_BYTES, timeout, ..Options::default() })
}

//! What a person or an agent is told about a change that did not land. The details are the failure's `stderr`.

use rondo_git::{Repo, some_of};
use rondo_machine::{Code, Failure, LeftOut};
use serde_json::json;

use super::clean::{Checked, Verdict};
use crate::Context;

/// How many of the base's new commits a report describes.
const MOST_OTHERS: usize = 30;
/// How many characters it gives to the intent of each.
const INTENT_LIMIT: usize = 1000;

pub(super) fn conflict(repo: &Repo, base: &str, files: &[String], others: &str) -> Failure {
    let message = format!("the change conflicts with `{base}` in {}; nothing was merged", some_of(files));
    let details = format!("{others}These files now have conflict markers:\n{}", files.join("\n"));
    let hint = format!("resolve the markers in {}, then resume the run", repo.root().display());
    Failure::new(Code::Conflict, message).with_stderr(details).with_hint(hint)
}

pub(crate) fn markers(repo: &Repo, files: &[String]) -> Failure {
    let hint = format!(
        "resolve them in {}, then resume the run. A file that is meant to hold some needs another `conflict-marker-size` in .gitattributes",
        repo.root().display()
    );
    Failure::new(Code::Conflict, format!("there are conflict markers in {}; nothing was delivered", some_of(files)))
        .with_stderr(format!("These files still have conflict markers:\n{}", files.join("\n")))
        .with_hint(hint)
}

pub(crate) fn failed_check(repo: &Repo, checked: &Checked, circumstances: &str) -> Failure {
    let (summary, output) = outcome(checked);
    let message = format!("the change failed the check twice in a clean folder, so nothing was delivered: {summary}");
    Failure::new(Code::Failed, message)
        .with_stderr(format!("{circumstances}{output}"))
        .with_hint(format!("mend it in {}, then resume the run", repo.root().display()))
}

/// `failure`, for a step that has no agent to send its change back to.
pub(crate) fn without_repair(failure: Failure) -> Failure {
    if failure.code == Code::SentBack { Failure { code: Code::Failed, ..failure } } else { failure }
}

pub(super) fn emptied() -> Failure {
    Failure::new(Code::InvalidInput, "the repair has left nothing of the change, so nothing was delivered").with_hint(
        "if the base has made it needless, tag the task `no-diff-expected` and resume the run; otherwise start it again",
    )
}

pub(crate) fn red_base(base: &str, checked: &Checked) -> Failure {
    let (summary, output) = outcome(checked);
    let message = format!(
        "{base} already fails the check at {:.10}, without this change, so nothing was delivered: {summary}",
        checked.commit
    );
    Failure::new(Code::RedBase, message).with_stderr(output).with_hint(format!(
        "mend {base} or what its check needs, then resume the run. If mending it is this change's task, tag the task `mends-base` first"
    ))
}

/// One line on how a check failed, and the end of its output.
fn outcome(checked: &Checked) -> (&str, &str) {
    match &checked.verdict {
        Verdict::Passed => ("it passed", ""),
        Verdict::Failed { summary, output } => (summary, output),
        Verdict::CouldNotStart(failure) => (&failure.message, failure.stderr.as_deref().unwrap_or_default()),
    }
}

/// The files that the worktree has and a clean folder lacks.
pub(crate) fn left_out(files: &[LeftOut]) -> String {
    if files.is_empty() {
        return String::new();
    }
    let lines: String = files.iter().map(|file| format!("- {} {}\n", file.path, file.why())).collect();
    format!("The worktree has files that are not delivered, so the clean folder lacks them:\n{lines}\n")
}

/// The intent of the commits from `from` to `to` that touch any of `files`: their messages, and the tasks that those name.
pub(super) fn other_changes(
    context: &Context,
    repo: &Repo,
    from: &str,
    to: &str,
    files: &[String],
) -> Result<String, Failure> {
    let commits = repo.messages(from, to, files)?;
    if commits.is_empty() {
        return Ok(String::new());
    }
    let skipped = commits.len().saturating_sub(MOST_OTHERS);
    let mut text = String::from("Since this change began, these have landed on its base:\n");
    if skipped > 0 {
        text += &format!("- {skipped} earlier ones, which `git log {from:.10}..` lists\n");
    }
    for (id, message) in &commits[skipped..] {
        let said = message.lines().filter(|line| !line.starts_with("Rondo-")).map(String::from);
        let lines = said.chain(task_ids(message).filter_map(|task| description(context, task)));
        let intent: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
        let intent: String = intent.join("\n").chars().take(INTENT_LIMIT).collect();
        text += &format!("- {id:.10} {}\n", intent.replace('\n', "\n  "));
    }
    Ok(text + "\n")
}

/// The words of `message` that have the form of a task's id.
fn task_ids(message: &str) -> impl Iterator<Item = &str> {
    let words = message.split(|character: char| !character.is_ascii_alphanumeric() && character != '-');
    words.filter(|word| word.strip_prefix("TASK-").is_some_and(|number| number.parse::<u64>().is_ok()))
}

/// What a task asks for, if the workspace has one with this id.
fn description(context: &Context, id: &str) -> Option<String> {
    let task = context.host.call_tool("orbit.task.show", json!({"id": id})).ok()?;
    task["description"].as_str().map(String::from)
}

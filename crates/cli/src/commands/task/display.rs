//! Tasks as a person reads them.

use rondo_runtime::pull_requests::PullRequestView;
use rondo_spec::task::{Change, Comment, Status, Task};

use crate::terminal::{self, Table, Text, Tone, format};

fn status(status: Status) -> Text {
    match status {
        Status::Backlog => status.name().into(),
        Status::Proposed | Status::Review => Tone::Caution.on(status),
        Status::InProgress => Tone::Active.on(status),
        Status::Blocked => Tone::Bad.on(status),
        Status::Done => Tone::Good.on(status),
        Status::Someday | Status::Rejected | Status::Archived => Tone::Faint.on(status),
    }
}

pub fn table(tasks: &[Task]) -> Text {
    let row =
        |task: &Task| [Text::from(&task.id), status(task.status), task.priority.name().into(), Text::from(&task.title)];
    Table::new(["TASK", "STATUS", "PRIORITY", "TITLE"], tasks.iter().map(row)).into()
}

pub fn heading(task: &Task) -> Text {
    Text::join([Tone::Strong.on(&task.id), status(task.status), Text::from(&task.title)], "  ")
}

pub fn whole(task: &Task, pull_request: Option<&PullRequestView>) -> Text {
    let facts = [
        ("priority", task.priority.name().into()),
        ("queued by", Text::join(task.approval().map(|change| change.by.to_string()), "")),
        ("crew", Text::join(&task.crew, "")),
        ("tags", Text::join(&task.tags, ", ")),
        ("depends on", Text::join(&task.dependencies, ", ")),
        ("context", Text::join(task.context_files.iter().map(ToString::to_string), ", ")),
        ("required tools", Text::join(task.required_tools(), ", ")),
        ("issue", Text::join(&task.issue, "")),
        ("run", Text::join(&task.job_run_id, "")),
        ("pull request", Text::join(pull_request.map(|it| format!("{} ({})", it.url, it.summary())), "")),
    ];

    let sections = [
        ("Description", Text::from(&task.description)),
        ("Acceptance criteria", Text::lines(task.acceptance_criteria.iter().map(|line| format!("- {line}")))),
        ("Plan", Text::from(&task.plan)),
        ("Execution summary", Text::from(&task.execution_summary)),
        ("Comments", Text::lines(task.comments.iter().map(comment))),
        ("History", Table::bare(task.history.iter().map(change)).into()),
    ];
    let sections = sections.into_iter().filter(|(_, body)| !body.is_empty());
    let sections = sections.map(|(name, body)| Text::lines([Tone::Strong.on(name), body.indented("  ")]));
    let mut parts = vec![Text::lines([heading(task), terminal::facts(facts)])];
    parts.extend(sections);
    if matches!(task.status, Status::Proposed | Status::Review) {
        parts.push(format!("To approve it: rondo task update {} --approve", task.id).into());
    }
    Text::join(parts, "\n\n")
}

fn comment(comment: &Comment) -> Text {
    let lead = Tone::Faint.on(format!("{}  {}", format::time(comment.at), comment.by));
    Text::lines([lead, Text::from(&comment.text).indented("  ")])
}

fn change(change: &Change) -> [Text; 3] {
    let mut parts = Vec::new();
    if let Some(to) = change.status {
        parts.push(status(to) + if change.forced { " (forced)" } else { "" });
    }
    if !change.fields.is_empty() {
        parts.push(format!("changed {}", change.fields.join(", ")).into());
    }
    [format::time(change.at).into(), change.by.to_string().into(), Text::join(parts, "; ")]
}

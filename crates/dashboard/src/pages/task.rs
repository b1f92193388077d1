//! One task: reading it, approving or rejecting it, shipping it, and reviewing what was delivered.

use maud::{Markup, html};
use rondo_machine::LineComment;
use rondo_runtime::access::Role;
use rondo_runtime::{Error, Result, Workspace, backlog, pull_requests, require_version, runs, tasks, version_of};
use rondo_spec::task::{Status, Task, TaskPatch};

use super::{landing, pull_request, reports, review, ship};
use crate::fields::with_field;
use crate::form::{Checked, Done, Form, Sent, text_area};
use crate::layout::Page;
use crate::live::{self, Item};
use crate::show::change::Change;
use crate::show::lines::Commenting;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, heading, within};

pub fn show(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let task = tasks::get(&visit.caller, &workspace, visit.segment("id"))?;
    // Whether it can be shipped follows from these too.
    let needed = Vec::from_iter(
        task.dependencies.iter().map(|id| tasks::get(&visit.caller, &workspace, id).ok().map(|it| it.status)),
    );
    let pull = pull_requests::of_task(&visit.caller, &workspace, &task.id)?;
    let is_followed = backlog::check_send_back(&visit.caller, &workspace, &task.id).is_err();
    let version = (&task, needed, is_followed, pull.as_ref().map(|pull| (pull.state, &pull.head_sha)));
    let item = Item::new(&(&workspace.id, &task.id), &version).when_gone("Deleted");
    let run = task.job_run_id.as_ref().map(|id| runs::get(&visit.caller, id));
    let delivery =
        run.map(|run| live::part(run.and_then(|run| landing::delivery(visit, &run)))).filter(|it| !it.0.is_empty());
    let approval = task.approval().map(|change| html! { (change.by) ", " (widgets::time(change.at)) });
    let body = html! {
        (widgets::facts([
            ("Priority", widgets::fact(task.priority.name())),
            ("Added by", Some(html! { (task.created_by) ", " (widgets::time(task.created_at)) })),
            ("Approved by", approval),
            ("Run", task.job_run_id.as_deref().map(widgets::run_link)),
            ("Delivery", delivery.filter(|_| pull.is_none())),
        ]))
        @if let Some(pull) = &pull { (pull_request::card(pull)) }
        (live::items("task", item.show(visit, "review", html! {}, || whole(visit, &workspace, &task))))
    };
    let beside = html! { (widgets::status(task.status.name())) span.id.quiet { (task.id) } };
    let page = Page::new(&task.title, body).beside(beside);
    let page = if task.status == Status::Review { page } else { page.narrow() };
    Ok(match visit.fields.back() {
        Some(back) => page.under(back, "Inbox"),
        None => page.under(within(&workspace, "/tasks"), "Tasks"),
    })
}

fn whole(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<Markup> {
    Ok(html! {
        div.card {
            (wording(workspace, task))
            @for (name, prose) in [("Plan", &task.plan), ("What was done", &task.execution_summary)] {
                @if !prose.is_empty() { h3 { (name) } (text::prose(prose)) }
            }
            @if !task.comments.is_empty() { div.reports { @for comment in &task.comments { section.report {
                p.by { strong { (comment.by) } " " span.quiet { (widgets::time(comment.at)) } }
                (text::prose(&comment.text))
            } } } }
            details { summary { "History" } ul { @for change in &task.history { li {
                (widgets::time(change.at)) " " strong { (change.by) } " "
                @if let Some(status) = change.status { (widgets::status(status.name())) " " }
                @if !change.fields.is_empty() { "changed " (change.fields.join(", ")) }
            } } } }
            @if task.status == Status::Proposed { (proposal_form(visit, workspace, task)?) }
            @if task.status == Status::Blocked { (archive_form(visit, workspace, task)?) }
        }
        @if task.status == Status::Review {
            @if visit.may(Role::Operator) && pull_request::open_one(visit, workspace, &task.id)?.is_some() {
                @if visit.fields.get("way").is_some() { (ship::card(visit, workspace, task)) } @else {
                    p { a href=(visit.here_with(&[("way", "green")])) { "Have agents see the pull request through" } }
                }
            }
            (in_review(visit, workspace, task)?)
        }
        @if matches!(task.status, Status::Backlog | Status::Blocked) && visit.may(Role::Operator) {
            (ship::card(visit, workspace, task))
        }
    })
}

/// A task as a card of the inbox.
pub fn card(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<Markup> {
    let url = with_field(&widgets::task_url(&workspace.id, &task.id), "back", &visit.here());
    Ok(html! { @match task.status {
        Status::Proposed => {
            (heading("proposed", "Proposed task", &task.title))
            (wording(workspace, task))
            @if !task.plan.is_empty() { h3 { "Plan" } (text::prose(&task.plan)) }
            (proposal_form(visit, workspace, task)?)
        },
        Status::Review => {
            (heading("review", "Task in review", &task.title))
            div.excerpt { (text::prose(&task.execution_summary)) }
            div.buttons {
                a.button.primary href=(url) { "Review the task" }
                @if let Some(pull) = pull_request::open_one(visit, workspace, &task.id)? { (pull_request::link(&pull)) }
            }
        },
        _ => {
            (heading("blocked", "Blocked task", &task.title))
            @if let Some(comment) = task.comments.last() { div.excerpt { (text::prose(&comment.text)) } }
            div.buttons {
                a.button.primary href=(url) { "Open the task" }
                @if let Some(id) = &task.job_run_id { a.button href={ "/runs/" (id) } { "Open its run" } }
                (archive_form(visit, workspace, task)?)
            }
        },
    } })
}

/// What a task asks for, and what it needs.
fn wording(workspace: &Workspace, task: &Task) -> Markup {
    let needed =
        html! { @for id in &task.dependencies { a.id href=(widgets::task_url(&workspace.id, id)) { (id) } " " } };
    html! {
        @if !task.description.is_empty() { (text::prose(&task.description)) }
        @if !task.acceptance_criteria.is_empty() { ul { @for criterion in &task.acceptance_criteria { li { (text::inline(criterion)) } } } }
        (widgets::facts([
            ("Required tools", widgets::fact(task.required_tools().join(", "))),
            ("Files", widgets::fact(Vec::from_iter(task.context_files.iter().map(ToString::to_string)).join(", "))),
            ("Depends on", (!task.dependencies.is_empty()).then_some(needed)),
            ("Tags", widgets::fact(task.tags.join(", "))),
            ("Crew", task.crew.as_ref().and_then(widgets::fact)),
        ]))
    }
}

/// The part of a decision's version that is about the task's pull request. Only one in review is shown with that.
fn pull_version(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<String> {
    let pull = pull_requests::of_task(&visit.caller, workspace, &task.id)?.filter(|_| task.status == Status::Review);
    Ok(version_of(&pull.map(|pull| (pull.state, pull.head_sha))))
}

fn decision_form(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<Form> {
    let seen = format!("{}-{}", version_of(task), pull_version(visit, workspace, task)?);
    Ok(Form::new(Role::Operator, within(workspace, &format!("/tasks/{}/decide", task.id)), seen))
}

fn archive_form(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<Markup> {
    let button = html! { button name="verdict" value="archive" { "Archive" } };
    Ok(decision_form(visit, workspace, task)?.about("archive").class("buttons").around(visit, button))
}

fn proposal_form(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<Markup> {
    let content = html! {
        (text_area("Comment", "comment", 1, ""))
        div.buttons {
            button.danger name="verdict" value="reject" { "Reject" }
            button.primary name="verdict" value="approve" { "Approve" }
        }
    };
    Ok(decision_form(visit, workspace, task)?.class("verdict").or_say_who_may(visit, content))
}

/// What the task's run delivered, with the form that closes the task or sends it back.
fn in_review(visit: &Visit, workspace: &Workspace, task: &Task) -> Result<Markup> {
    let work = |id: &str| {
        let run = runs::get(&visit.caller, id)?;
        let said = reports::all(&run, &runs::review(&visit.caller, &run, None)?);
        let diff =
            String::from_iter(runs::readable_changes(&visit.caller, &run)?.into_iter().map(|change| change.diff));
        let commenting = if visit.may(Role::Operator) { Commenting::All } else { Commenting::Off };
        let change = Change { diff: &diff, name: "task", commenting, ..Change::default() };
        Ok(html! { @if !said.0.is_empty() { div.card { (said) } } (change.with_list(visit, review::loose_comments())) })
    };
    let run = task.job_run_id.as_ref().and_then(|id| runs::get(&visit.caller, id).ok());
    let receipt = run.and_then(|run| runs::receipt(&visit.caller, &run).ok());
    let label = if receipt.is_some_and(|it| it.has_merged()) {
        "Comment. Sent back, it goes to the next agent. What was merged stays merged."
    } else {
        "Comment. Sent back, it goes to the next agent."
    };
    let content = html! {
        (review::line_comments_field())
        (text_area(label, "comment", 1, ""))
        div.buttons {
            button.danger name="verdict" value="send_back" { "Send back" }
            button.primary name="verdict" value="approve" { "Mark done" }
        }
    };
    Ok(html! {
        @if let Some(id) = &task.job_run_id { (live::part(work(id))) }
        @if let Err(why) = backlog::check_send_back(&visit.caller, workspace, &task.id) { p.notice {
            "It cannot be sent back now: " (text::inline(&why.message)) ". "
            @if let Some(hint) = &why.hint { (text::inline(&text::sentence(hint))) }
        } }
        (decision_form(visit, workspace, task)?.class("decision").or_say_who_may(visit, content))
    })
}

pub fn decide(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
        let (caller, workspace, id) = (&visit.caller, visit.workspace()?, visit.segment("id"));
        let (seen, seen_pull) = seen.split_once('-').unwrap_or((seen, ""));
        let pull = pull_version(visit, &workspace, &tasks::get(caller, &workspace, id)?)?;
        require_version(&format!("{id} or its pull request"), seen_pull, &pull)?;
        let (remark, lines) = (visit.fields.get("comment").unwrap_or_default(), visit.fields.line_comments()?);
        let comment = Some(LineComment::after(remark, &lines));
        let update = |patch| tasks::update_as_seen(caller, &workspace, id, seen, TaskPatch { comment, ..patch });
        let task = match visit.fields.get("verdict") {
            Some("approve") => update(TaskPatch { approve: true, ..TaskPatch::default() })?,
            Some("reject") => update(TaskPatch::status(Status::Rejected))?,
            Some("archive") => update(TaskPatch::status(Status::Archived))?,
            Some("send_back") => backlog::send_back(caller, &workspace, id, seen, remark, &lines)?,
            _ => return Err(Error::invalid("the form did not say what you decided")),
        };
        Ok(Done::new(match task.status {
            Status::Backlog if task.sent_back().is_some() => {
                format!("{} is in the backlog. Ship it, and its agent gets your comments.", task.id)
            }
            Status::Backlog => format!("{} is in the backlog.", task.id),
            status => format!("{} is {status}.", task.id),
        }))
    })
}

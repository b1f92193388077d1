//! Tasks by status, and one task.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::backlog::{ShipOptions, Shipper};
use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{Result, Workspace};
use rondo_spec::task::{NewTask, Priority, Status, Task, TaskPatch};

use crate::layout::Page;
use crate::visit::{Done, Visit};
use crate::widgets::within;
use crate::{text, widgets};

/// How many tasks of each status are shown; `rondo task list` has them all.
const SHOWN: usize = 100;

pub fn list(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let tasks = tasks::list(&visit.caller, &workspace, &TaskFilter::default())?;
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        @if visit.may(Role::Operator) {
            details.card open[tasks.is_empty()] { summary { "Add a task" } (add_form(visit, &workspace)) }
        }
        div #tasks data-live {
            @if tasks.is_empty() {
                (widgets::empty("This workspace has no tasks.", html! { "Add one here, or with " code { "rondo task add --title \"…\"" } "." }))
            }
            @for status in Status::ALL {
                @let tasks = Vec::from_iter(tasks.iter().filter(|task| task.status == status));
                @if !tasks.is_empty() { section {
                    h2 { (widgets::status(status.name())) " " span.quiet { (tasks.len()) } }
                    ul.rows { @for task in tasks.iter().take(SHOWN) { li {
                        span.id.quiet { (task.id) }
                        a.grow href=(url(&workspace, task, "")) { (task.title) }
                        span.quiet { (task.priority.name()) }
                        (buttons(visit, &workspace, task))
                    } } }
                    @if tasks.len() > SHOWN { p.quiet { code { "rondo task list" } " shows the rest." } }
                } }
            }
        }
    };
    Ok(Page::new("Tasks", body))
}

pub fn show(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let task = tasks::get(&visit.caller, &workspace, visit.segment("id"))?;
    let body = html! { div #task data-live {
        (widgets::facts([
            ("Status", Some(widgets::status(task.status.name()))),
            ("Task", Some(html! { span.id { (task.id) } })),
            ("Priority", Some(html! { (task.priority.name()) })),
            ("Added by", Some(html! { (task.created_by) ", " (widgets::time(task.created_at)) })),
            ("Run", task.job_run_id.as_ref().map(|id| html! { a.id href={ "/runs/" (id) } { (id) } })),
        ]))
        div.buttons { (buttons(visit, &workspace, &task)) }
        (wording(&task))
        @for (name, prose) in [("Plan", &task.plan), ("What was done", &task.execution_summary)] {
            @if !prose.is_empty() { h2 { (name) } (text::markdown(prose)) }
        }
        @if !task.comments.is_empty() { h2 { "Comments" } @for comment in &task.comments {
            div.review { p.quiet { (comment.by) ", " (widgets::time(comment.at)) } (text::markdown(&comment.text)) }
        } }
    } };
    Ok(Page::new(&task.title, body).under(within(&workspace, "/tasks"), "Tasks"))
}

/// A task that an agent proposed, as an item of the inbox.
pub fn proposal(visit: &Visit, workspace: &Workspace, task: &Task) -> Markup {
    html! {
        article.card id={ "task-" (workspace.id) "-" (task.id) "-" (task.updated_at.as_millisecond()) } {
            header {
                h2 { "Proposed task: " (task.title) }
                p.quiet { a.id href=(url(workspace, task, "")) { (task.id) } " · " (workspace.name()) " · by " (task.created_by) }
            }
            (wording(task))
            div.buttons { (buttons(visit, workspace, task)) }
        }
    }
}

/// What a task asks for, and what it needs.
fn wording(task: &Task) -> Markup {
    let names = |names: &[String]| if names.is_empty() { None } else { Some(html! { (names.join(", ")) }) };
    html! {
        (text::markdown(&task.description))
        @if !task.acceptance_criteria.is_empty() { ul { @for criterion in &task.acceptance_criteria { li { (criterion) } } } }
        (widgets::facts([
            ("Required tools", names(task.required_tools())),
            ("Files", names(&Vec::from_iter(task.context_files.iter().map(ToString::to_string)))),
            ("Depends on", names(&task.dependencies)),
            ("Crew", names(task.crew.as_slice())),
        ]))
    }
}

fn buttons(visit: &Visit, workspace: &Workspace, task: &Task) -> Markup {
    let button = |action, label| visit.button(Role::Operator, &url(workspace, task, action), label);
    match task.status {
        Status::Proposed => button("/approve", "Approve"),
        Status::Review => button("/approve", "Mark done"),
        Status::Backlog | Status::Blocked => button("/ship", "Ship"),
        _ => html! {},
    }
}

fn add_form(visit: &Visit, workspace: &Workspace) -> Markup {
    let priorities = Priority::ALL.map(|priority| (priority.name().to_owned(), priority.name().to_owned()));
    let content = html! {
        label { "Title" input name="title" required; }
        label { "Description" textarea name="description" rows="3" {} }
        label { "Acceptance criteria, one to a line" textarea name="criteria" rows="2" {} }
        div.filters { (widgets::select("Priority", "priority", Priority::default().name(), priorities)) button.primary { "Add task" } }
    };
    visit.form(&within(workspace, "/tasks"), "fields", content)
}

pub fn add(visit: &Visit) -> Result<Done> {
    let (workspace, text) = (visit.workspace()?, |key| visit.fields.get(key).unwrap_or_default());
    let new = NewTask {
        title: text("title").into(),
        description: text("description").into(),
        acceptance_criteria: text("criteria")
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(str::to_owned)
            .collect(),
        priority: visit.fields.parsed("priority")?.unwrap_or_default(),
        ..NewTask::default()
    };
    let task = tasks::add(&visit.caller, &workspace, new, None)?;
    Ok(Done::new(within(&workspace, "/tasks"), format!("Added {}.", task.id)))
}

pub fn approve(visit: &Visit) -> Result<Done> {
    let (workspace, patch) = (visit.workspace()?, TaskPatch { approve: true, ..TaskPatch::default() });
    let task = tasks::update(&visit.caller, &workspace, visit.segment("id"), patch)?;
    Ok(Done::new(within(&workspace, "/tasks"), format!("{} is now {}.", task.id, task.status)))
}

pub fn ship(visit: &Visit) -> Result<Done> {
    let shipper = Shipper::new(&visit.caller, &visit.workspace()?, ShipOptions::default())?;
    let shipped = shipper.detach(&[visit.segment("id").into()])?;
    let page = shipped.runs.first().map_or_else(|| "/runs".into(), |run| format!("/runs/{}", run.id));
    Ok(Done::new(page, format!("Shipping {}.", visit.segment("id"))))
}

fn url(workspace: &Workspace, task: &Task, action: &str) -> String {
    within(workspace, &format!("/tasks/{}{action}", task.id))
}

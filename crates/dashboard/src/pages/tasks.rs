//! The list of tasks, and adding one. Each is acted on where it can be read: on its own page, or in the inbox.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{Result, Workspace};
use rondo_spec::task::{NewTask, Priority, Status, Task};

use crate::form::{Checked, Done, Form, Sent, text_area};
use crate::layout::Page;
use crate::visit::Visit;
use crate::widgets::{self, Paging, within};

pub fn list(visit: &Visit) -> Result<Page> {
    let (workspace, paging) = (visit.workspace()?, Paging::of(visit, 100)?);
    let (all, chosen) =
        (tasks::list(&visit.caller, &workspace, &TaskFilter::default())?, visit.fields.parsed("status")?);
    let is_under = |tab: Option<Status>, task: &Task| match tab {
        Some(status) => task.status == status,
        None => !task.status.is_terminal() && task.status != Status::Rejected,
    };
    let tabs = [None].into_iter().chain(Status::ALL.map(Some)).filter_map(|tab| {
        let (count, name) = (all.iter().filter(|task| is_under(tab, task)).count(), tab.map_or("", Status::name));
        let label = format!("{} {count}", if tab.is_some() { name.replace('-', " ") } else { "open".into() });
        (count > 0 || tab.is_none() || tab == chosen)
            .then(|| (visit.here_with(&[("status", name), ("page", "")]), label, tab == chosen))
    });
    let shown = Vec::from_iter(all.iter().filter(|task| is_under(chosen, task)));
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        @if visit.may(Role::Operator) {
            details.card #add open[all.is_empty()] { summary { "Add a task" } (add_form(visit, &workspace)) }
        }
        @if all.is_empty() {
            (widgets::empty("This workspace has no tasks.", html! { "Add one here, or with " code { "rondo task add --title \"…\"" } "." }))
        } @else {
            div.statuses { (widgets::tabs("Statuses", tabs)) }
            (table(&workspace, paging.part_of(&shown)))
            (paging.links(visit, shown.len()))
        }
    };
    Ok(Page::new("Tasks", body))
}

pub fn table(workspace: &Workspace, tasks: &[&Task]) -> Markup {
    let rows = tasks.iter().map(|task| {
        let cells = [
            html! { a.name href=(widgets::task_url(&workspace.id, &task.id)) { (task.title) } " " span.id.quiet { (task.id) } },
            widgets::status(task.status.name()),
            html! { (task.priority.name()) },
            html! { (task.dependencies.join(", ")) },
            widgets::time(task.updated_at),
        ];
        (task.id.clone(), cells)
    });
    widgets::table("Tasks", ["Task", "Status", "Priority", "Depends on", "Updated"], rows)
}

fn add_form(visit: &Visit, workspace: &Workspace) -> Markup {
    let priorities = Priority::ALL.map(|priority| (priority.name().to_owned(), priority.name().to_owned()));
    let content = html! {
        label { "Title" input name="title" required; }
        (text_area("Description", "description", 3, ""))
        (text_area("Acceptance criteria, one to a line", "criteria", 2, ""))
        div.filters { (widgets::select("Priority", "priority", Priority::default().name(), priorities)) button.primary { "Add task" } }
    };
    Form::new(Role::Operator, within(workspace, "/tasks"), &workspace.id).around(visit, content)
}

pub fn add(visit: &Visit, sent: Sent) -> Result<Checked> {
    let (workspace, text) = (visit.workspace()?, |key| visit.fields.get(key).unwrap_or_default());
    sent.if_still("the workspace", &workspace.id, || {
        let new = NewTask {
            title: text("title").into(),
            description: text("description").into(),
            acceptance_criteria: text("criteria").lines().map(str::to_owned).collect(),
            priority: visit.fields.parsed("priority")?.unwrap_or_default(),
            ..NewTask::default()
        };
        let task = tasks::add(&visit.caller, &workspace, new, Some(sent.key))?;
        Ok(Done::new(format!("Added {}.", task.id)))
    })
}

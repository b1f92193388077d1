//! What is on its way to a base branch: the queue, and the tasks that have been delivered and are not yet done.

use maud::{Markup, html};
use rondo_runtime::runs::{self, Landing};
use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{Result, Run, Workspace, pull_requests};
use rondo_spec::task::{Status, Task};

use super::pull_request;
use crate::layout::Page;
use crate::live;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets;

pub fn show(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let landings = runs::landings(&visit.caller, &workspace.id)?;
    let filter = TaskFilter { status: vec![Status::Review], ..TaskFilter::default() };
    let delivered = tasks::list(&visit.caller, &workspace, &filter)?;
    let rows = delivered.iter().map(|task| {
        let outcome = task
            .job_run_id
            .as_ref()
            .map(|id| live::part(runs::get(&visit.caller, id).and_then(|run| delivery(visit, &run))));
        let run = task.job_run_id.as_deref().map(widgets::run_link);
        (task.id.clone(), [task_link(&workspace, task), outcome.unwrap_or_default(), run.unwrap_or_default()])
    });
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        section #queue {
            h2 { "The queue" }
            @if landings.is_empty() {
                (widgets::empty("Nothing is landing now.", html! { "A change waits here until it has passed the check on top of its base." }))
            } @else { (queue(visit, &workspace, &landings)) }
        }
        @if !delivered.is_empty() { section #delivered {
            h2 { "Delivered, and in review" }
            (widgets::table("Delivered", ["Task", "Where it is", "Run"], rows))
        } }
    };
    Ok(Page::new("Landing", body))
}

fn queue(visit: &Visit, workspace: &Workspace, landings: &[Landing]) -> Markup {
    let rows = landings.iter().map(|Landing { run, serial, step }| {
        let task = run.setup.tasks.first().and_then(|id| tasks::get(&visit.caller, workspace, id).ok());
        let cells = [
            task.map_or_else(|| html! { strong { (run.job) } }, |task| task_link(workspace, &task)),
            html! { a href=(widgets::step_url(&run.id, *serial)) { (text::inline(&doing(step))) } },
            widgets::run_link(&run.id),
            step.launches.last().map(|launch| widgets::time(launch.started_at)).unwrap_or_default(),
        ];
        (format!("{} {serial}", run.id), cells)
    });
    widgets::table("The queue", ["Change", "Now", "Run", "Since"], rows)
}

/// Where a landing step stands.
pub fn doing(step: &runs::StepView) -> String {
    step.doing.clone().unwrap_or_else(|| "getting ready".into())
}

fn task_link(workspace: &Workspace, task: &Task) -> Markup {
    html! { a.name href=(widgets::task_url(&workspace.id, &task.id)) { (task.title) } " " span.id.quiet { (task.id) } }
}

/// Where a run's change went. Empty if it has gone nowhere.
pub fn delivery(visit: &Visit, run: &Run) -> Result<Markup> {
    if let Some(pull) = pull_requests::of_run(&visit.caller, run)?.last() {
        return Ok(pull_request::line(pull));
    }
    let output: serde_json::Value =
        runs::load(&visit.caller, run, run.result.as_ref().and_then(|result| result.output()))?;
    // Any job can have such an output. Only the receipt knows, and it takes longer to read.
    let receipt = (output["merged"] == true).then(|| runs::receipt(&visit.caller, run)).transpose()?;
    Ok(html! { @if receipt.is_some_and(|it| !it.is_complete || it.has_merged()) {
        (widgets::status("merged")) " into " code { (output["base"].as_str().unwrap_or("its base")) }
    } })
}

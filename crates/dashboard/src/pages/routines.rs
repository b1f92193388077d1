//! Routines, with their next and last firing.

use maud::html;
use rondo_runtime::schedule::{self, RoutineStatus};
use rondo_runtime::{Result, runs};

use crate::layout::Page;
use crate::live;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets;

pub fn list(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let routines = schedule::routines(&visit.caller, &workspace)?;
    let views = schedule::routine_views(&visit.caller, &workspace, &routines)?;
    let rows = views.iter().map(|view| {
        let cells = [
            html! {
                strong { (view.name) }
                @if !view.description.is_empty() { p.quiet { (view.description) } }
                @if let Some(problem) = &view.problem { p.error { (text::inline(&text::sentence(problem))) } }
                @else if let Some(note) = &view.note { p.quiet { (text::sentence(note)) } }
            },
            widgets::status(if view.problem.is_some() { "failing" } else { view.status.name() }),
            html! { (view.job) },
            html! { code { (view.cron) } },
            view.next_firing.map(widgets::time).unwrap_or_default(),
            html! { @if let Some(run) = &view.last_run {
                (widgets::run_link(&run.id)) " " (live::part(runs::get(&visit.caller, &run.id).map(|run| widgets::run_badges(visit, &run)))) " " (widgets::time(run.created_at))
            } },
        ];
        (view.name.clone(), cells)
    });
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        @for mistake in &routines.diagnostics { div.notice.problem { (text::plain(&mistake.render(false))) } }
        @if views.is_empty() {
            (widgets::empty("This workspace has no routines.", html! {
                "Put one in " code { ".orbit/routines/" } ", then run " code { "rondo routine enable" } "."
            }))
        } @else {
            (widgets::table("Routines", ["Routine", "Status", "Job", "Schedule", "Next", "Last"], rows))
        }
        @if views.iter().any(|view| view.status == RoutineStatus::NotEnabled) {
            p.quiet { "Routines fire only where " code { "rondo routine enable" } " has been run." }
        }
    };
    Ok(Page::new("Routines", body))
}

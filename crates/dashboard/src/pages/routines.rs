//! Routines, with their next and last firing.

use maud::html;
use rondo_runtime::Result;
use rondo_runtime::schedule::{self, RoutineStatus};

use crate::layout::Page;
use crate::visit::Visit;
use crate::{text, widgets};

pub fn list(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let routines = schedule::routines(&visit.caller, &workspace)?;
    let views = schedule::routine_views(&visit.caller, &workspace, &routines)?;
    let rows = html! { @for view in &views { tr {
        td { strong { (view.name) } @if !view.description.is_empty() { br; span.quiet { (view.description) } } }
        td { (view.job) }
        td { code { (view.cron) } }
        td { (widgets::status(view.status.name())) }
        td { @if let Some(next) = view.next_firing { (widgets::time(next)) } }
        td.wrap {
            @if let Some(last) = view.last_firing { (widgets::time(last)) " " }
            @if let Some(run) = &view.last_run { (widgets::run_link(run)) " " (widgets::status(run.status.name())) }
            @if let Some(note) = &view.note { " " span.quiet { (note) } }
        }
    } } };
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        div #routines data-live {
            @for mistake in &routines.diagnostics { div.notice.problem { (text::plain(&mistake.render(false))) } }
            @if views.is_empty() {
                (widgets::empty("This workspace has no routines.", html! {
                    "Put one in " code { ".orbit/routines/" } ", then run " code { "rondo routine enable" } "."
                }))
            } @else {
                (widgets::table("Routines", &["Routine", "Job", "Schedule", "Status", "Next", "Last"], rows))
            }
            @if views.iter().any(|view| view.status == RoutineStatus::NotEnabled) {
                p.quiet { "Routines fire only where " code { "rondo routine enable" } " has been run." }
            }
        }
    };
    Ok(Page::new("Routines", body))
}

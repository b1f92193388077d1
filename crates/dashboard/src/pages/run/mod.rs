//! One run: its graph, its timeline, and what can be done with it.

mod graph;
mod rounds;
mod step;
mod timeline;

use maud::html;
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, Resume, StepFilter};
use rondo_runtime::{Result, Run, RunStatus, words};
use rondo_spec::job::Budget;

pub use self::graph::Graph;
pub use self::step::step;
use super::inbox;
use crate::layout::Page;
use crate::visit::{Done, Visit};
use crate::{text, widgets};

pub fn show(visit: &Visit) -> Result<Page> {
    let (caller, run) = (&visit.caller, visit.run()?);
    let view = runs::view_without_steps(caller, &run)?;
    let (job, records) = (runs::frozen_job(caller, &run)?, runs::steps(caller, &run, &StepFilter::default())?);
    let summary = &view.summary;
    let time = words::run_time(summary);
    let facts = widgets::facts([
        ("Status", Some(widgets::status(run.status.name()))),
        ("Run", Some(html! { span.id { (run.id) } })),
        ("Workspace", Some(html! { (runs::workspace_of(caller, &run)?.name()) })),
        ("Started by", Some(html! { (summary.created_by) ", " (widgets::time(summary.created_at)) })),
        ("Time", (!time.is_empty()).then(|| html! { (time) })),
        ("Usage", (!run.usage.is_zero()).then(|| html! { (words::usage(summary.usage)) })),
        (
            "Branch",
            (!view.worktrees.is_empty()).then(|| html! { @for it in &view.worktrees { code { (it.branch) } " " } }),
        ),
        ("Parent", run.parent.as_ref().map(|id| html! { a.id href={ "/runs/" (id) } { (id) } })),
    ]);
    let left_out = view.left_out.iter().chain(view.worktrees.iter().flat_map(|worktree| &worktree.left_out));
    // Until then, an approval names them.
    let left_out = widgets::left_out(left_out.filter(|_| run.status.has_ended()));
    let can_resume =
        matches!(run.status, RunStatus::Prepared | RunStatus::Interrupted | RunStatus::Failed | RunStatus::Cancelled);
    let body = html! {
        div #facts data-live {
            (facts)
            @if let Some(error) = &summary.error { (widgets::failure(error)) }
            (left_out)
            @for refusal in &view.refused_hosts { p { strong { "Network: " } (refusal.message) } }
        }
        div #controls .buttons data-live {
            @if can_resume { (visit.button(Role::Operator, &format!("/runs/{}/resume", run.id), "Resume")) }
            @if !run.status.has_ended() { (visit.button(Role::Operator, &format!("/runs/{}/cancel", run.id), "Cancel run")) }
        }
        div #items .items data-live="items" { @for item in inbox::asked_by(visit, &run)? { (item) } }
        div.columns {
            section { h2 { "Steps" } div #graph data-live { (Graph::of_run(&job, &run, &records).job()) } }
            div {
                section #timeline data-live { (timeline::draw(&run, &records, caller.runtime().now())) }
                section #input { h2 { "Input" } (text::value(&view.input)) }
                section #output data-live { @if !view.output.is_null() { h2 { "Output" } (text::value(&view.output)) } }
            }
        }
        section #children data-live {
            @if !view.children.is_empty() { h2 { "Child runs" } (super::runs::table(visit, "Child runs", &view.children)?) }
        }
    };
    Ok(Page::new(&run.job, body).under("/runs", "Runs"))
}

pub fn cancel(visit: &Visit) -> Result<Done> {
    let run = runs::cancel(&visit.caller, &visit.run()?)?.detach()?;
    Ok(Done::new(format!("/runs/{}", run.id), "The run is cancelled once its processes have ended."))
}

pub fn resume(visit: &Visit) -> Result<Done> {
    let budget = Budget {
        max_cost_usd: visit.fields.parsed("max_cost_usd")?,
        max_tokens: visit.fields.parsed("max_tokens")?,
        max_duration_seconds: visit.fields.parsed("max_duration_seconds")?,
    };
    let run =
        runs::resume(&visit.caller, &visit.run()?, Resume { budget, reload: false, lifts_pauses: true })?.detach()?;
    Ok(Done::new(format!("/runs/{}", run.id), "Resumed. Finished steps are kept."))
}

fn step_url(run: &Run, serial: u64) -> String {
    format!("/runs/{}/steps/{serial}", run.id)
}

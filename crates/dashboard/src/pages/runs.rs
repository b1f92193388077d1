//! The list of runs.

use std::collections::HashMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use rondo_runtime::runs::{self, RunSummary};
use rondo_runtime::{Error, Result, Run, RunFilter, RunStatus, words};

use crate::layout::Page;
use crate::visit::Visit;
use crate::widgets::{self, Paging};

pub fn list(visit: &Visit) -> Result<Page> {
    let (fields, paging) = (&visit.fields, Paging::of(visit, 50)?);
    let since = fields.parsed::<Date>("since")?.map(|day| TimeZone::system().to_timestamp(day.into()));
    let filter = RunFilter {
        job: fields.get("job").map(|job| job.trim().to_owned()),
        parent: fields.get("parent").map(String::from),
        statuses: Vec::from_iter(fields.parsed("status")?),
        created_from: since.transpose().map_err(Error::invalid)?.map(|since| since.as_millisecond()),
        workspace: visit.chosen_workspace()?,
        offset: paging.offset() as u32,
        limit: Some(paging.size as u32),
        ..RunFilter::default()
    };
    let (shown, total) = (runs::list(&visit.caller, &filter)?, runs::count(&visit.caller, &filter)?);
    let statuses = RunStatus::ALL.map(|status| (status.name().to_owned(), status.name().replace('_', " ")));
    let body = html! {
        (widgets::filters(html! {
            (widgets::workspace_select(visit, None)?)
            label { "Job" input name="job" value=[fields.get("job")] size="12"; }
            (widgets::select("Status", "status", fields.get("status").unwrap_or_default(), [(String::new(), "Any".into())].into_iter().chain(statuses)))
            label { "Since" input type="date" name="since" value=[fields.get("since")]; }
        }))
        @if let Some(parent) = &filter.parent { p { "The children of " (widgets::run_link(parent)) } }
        @if shown.is_empty() {
            (widgets::empty("No runs to show.", html! {
                "Start a job from the " a href="/catalog" { "catalog" } " or with " code { "rondo run JOB" } ", or widen the filters."
            }))
        } @else { (table(visit, "Runs", &shown)?) }
        (paging.links(visit, total as usize))
    };
    Ok(Page::new("Runs", body))
}

pub fn table(visit: &Visit, label: &str, runs: &[Run]) -> Result<Markup> {
    let names: HashMap<_, _> = visit.workspaces()?.into_iter().map(|it| (it.id.clone(), it.name())).collect();
    let mut rows = Vec::new();
    for (run, own) in runs.iter().zip(runs::own_usages(&visit.caller, runs)?) {
        let summary = RunSummary::from(run);
        // What is under way is in no sum yet.
        let cost = if run.status == RunStatus::InProgress && own == Some(run.usage) {
            words::cost(runs::live_steps(&visit.caller, run)?.1.into())
        } else {
            words::own_cost(own.map(Into::into), summary.usage)
        };
        let cells = [
            html! {
                a.name href={ "/runs/" (run.id) } { (run.job) } " " span.id.quiet { (run.id) }
                @if run.parent.is_some() { " " span.tag { "child" } }
                @if run.setup.fork.is_some() { " " span.tag { "fork" } }
                @if let Some(name) = names.get(&run.workspace).filter(|_| names.len() > 1) { " " span.tag { (name) } }
            },
            widgets::run_status(visit, run),
            widgets::time(summary.created_at),
            html! { (summary.created_by) },
            html! { (words::run_time(&summary)) },
            html! { (cost) },
        ];
        rows.push((run.id.clone(), cells));
    }
    Ok(widgets::table(label, ["Run", "Status", "Created", "By", "Time", "Cost"], rows))
}

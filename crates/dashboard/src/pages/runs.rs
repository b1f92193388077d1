//! The list of runs.

use std::collections::HashMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use rondo_runtime::runs::{self, RunSummary};
use rondo_runtime::{Error, Result, RunFilter, RunStatus, words};

use crate::layout::Page;
use crate::visit::Visit;
use crate::widgets;

const PAGE: u32 = 50;

pub fn list(visit: &Visit) -> Result<Page> {
    let fields = &visit.fields;
    let since = fields.parsed::<Date>("since")?.map(|day| TimeZone::system().to_timestamp(day.into()));
    let page: u32 = fields.parsed::<u16>("page")?.unwrap_or(0).into();
    let filter = RunFilter {
        job: fields.get("job").map(|job| job.trim().to_owned()),
        statuses: Vec::from_iter(fields.parsed("status")?),
        created_from: since.transpose().map_err(Error::invalid)?.map(|since| since.as_millisecond()),
        workspace: visit.chosen_workspace()?,
        offset: page * PAGE,
        // One more tells whether there is an older page.
        limit: Some(PAGE + 1),
        ..RunFilter::default()
    };
    let runs = runs::list(&visit.caller, &filter)?;
    let shown: Vec<_> = runs.iter().take(PAGE as usize).map(RunSummary::from).collect();

    let statuses = RunStatus::ALL.map(|status| (status.name().to_owned(), status.name().replace('_', " ")));
    let link = |page: u32| {
        let kept = ["workspace", "job", "status", "since"].into_iter().filter_map(|key| Some((key, fields.get(key)?)));
        format!("/runs?{}&page={page}", form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish())
    };
    let body = html! {
        (widgets::filters(html! {
            (widgets::workspace_select(visit, None)?)
            label { "Job" input name="job" value=[fields.get("job")] size="14"; }
            (widgets::select("Status", "status", fields.get("status").unwrap_or_default(), [(String::new(), "Any".into())].into_iter().chain(statuses)))
            label { "Since" input type="date" name="since" value=[fields.get("since")]; }
        }))
        div #runs data-live {
            @if shown.is_empty() {
                (widgets::empty("No runs to show.", html! {
                    "Start a job from the " a href="/catalog" { "catalog" } " or with " code { "rondo run JOB" } ", or widen the filters."
                }))
            } @else { (table(visit, "Runs", &shown)?) }
            p.buttons {
                @if page > 0 { a href=(link(page - 1)) { "← Newer" } }
                @if runs.len() as u32 > PAGE { a href=(link(page + 1)) { "Older →" } }
            }
        }
    };
    Ok(Page::new("Runs", body))
}

pub fn table(visit: &Visit, label: &str, runs: &[RunSummary]) -> Result<Markup> {
    let names: HashMap<_, _> =
        visit.workspaces()?.into_iter().map(|workspace| (workspace.id.clone(), workspace.name())).collect();
    let rows = html! { @for run in runs { tr {
        td { (widgets::run_link(run)) }
        td { (run.job) }
        td { (widgets::status(run.status.name())) }
        td { @if let Some(name) = names.get(&run.workspace_id) { (name) } }
        td { (widgets::time(run.created_at)) }
        td { (words::run_time(run)) }
        td { (widgets::cost(run.usage)) }
    } } };
    Ok(widgets::table(label, &["Run", "Job", "Status", "Workspace", "Created", "Time", "Cost"], rows))
}

//! One run: how it stands, and a tab each for its steps, its change, its forks, its candidates and its receipt.

mod controls;
mod graph;
mod receipt;
mod side_by_side;
mod timeline;

use maud::{Markup, html};
use rondo_machine::{StepKind, StepRecord, StepStatus, Wait};
use rondo_runtime::runs::{self, RunSummary, StepFilter};
use rondo_runtime::{Result, Run, RunFilter, pull_requests, timestamp, words};

pub use self::controls::{budget_card, cancel, cancel_button, fork, fork_form, raise_budget, resume};
pub use self::graph::{Graph, has_known_time, waiting};
pub use self::receipt::receipt;
pub use self::side_by_side::{candidates, forks};
use super::{hosts, inbox, landing, pull_request, reports};
use crate::layout::Page;
use crate::live::{self, Item};
use crate::show::change::Change;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, Paging};

/// How many child runs, and how many decisions, the overview lists. They are the latest.
const LISTED: usize = 20;

/// A page about `run`, under its tabs.
fn tab(visit: &Visit, run: &Run, body: Markup) -> Page {
    let forks = runs::family(&visit.caller, run).map_or(0, |family| family.len().saturating_sub(1));
    let has_candidates = runs::has_candidates(&visit.caller, run).unwrap_or(false);
    let tabs = [
        Some(("", "Overview".to_owned())),
        Some(("/steps", "Steps".into())),
        Some(("/change", "Change".into())),
        has_candidates.then(|| ("/candidates", "Candidates".into())),
        run.parent.is_none().then(|| ("/forks", if forks > 0 { format!("Forks {forks}") } else { "Forks".into() })),
        Some(("/receipt", "Receipt".into())),
    ];
    let tabs = tabs.into_iter().flatten().map(|(path, name)| {
        let url = format!("/runs/{}{path}", run.id);
        (url.clone(), name, url == visit.uri.path())
    });
    let beside = html! {
        span #status { (widgets::run_status(visit, run)) }
        span.id.quiet { (run.id) }
        (cancel_button(visit, run))
    };
    Page::new(&run.job, html! { (widgets::tabs("This run", tabs)) (body) }).under("/runs", "Runs").beside(beside)
}

pub fn show(visit: &Visit) -> Result<Page> {
    let (caller, run) = (&visit.caller, visit.run()?);
    let ((records, usage), summary) = (runs::live_steps(caller, &run)?, RunSummary::from(&run));
    let workspace = runs::workspace_of(caller, &run)?;
    let tasks = html! { @for id in &run.setup.tasks { a.id href=(widgets::task_url(&workspace.id, id)) { (id) } " " } };
    let branches = Vec::from_iter(run.setup.worktrees().take(LISTED).map(|worktree| &worktree.branch));
    let landings = runs::landings_of(caller, &run).unwrap_or_default();
    let pulls = pull_requests::of_run(caller, &run)?;
    let facts = widgets::facts([
        ("Workspace", widgets::fact(workspace.name())),
        ("Started by", Some(html! { (summary.created_by) ", " (widgets::time(summary.created_at)) })),
        ("Time", widgets::fact(words::run_time(&summary))),
        ("Usage", widgets::fact(words::usage(usage.into()))),
        ("Task", (!run.setup.tasks.is_empty()).then_some(tasks)),
        ("Branch", (!branches.is_empty()).then(|| html! { @for branch in branches { code { (branch) } " " } })),
        ("Parent", run.parent.as_deref().map(widgets::run_link)),
        ("Forked from", run.setup.fork.as_ref().map(|fork| widgets::run_link(&fork.origin))),
        ("Landing", landings.first().map(|it| html! { a href=(widgets::within(&workspace, "/landing")) { (text::inline(&landing::doing(&it.step))) } })),
        ("Delivery", Some(live::part(landing::delivery(visit, &run))).filter(|it| pulls.is_empty() && !it.0.is_empty())),
    ]);
    let graph = runs::frozen_job(caller, &run).map(|job| Graph::of_run(&job, &run, &records).job());
    let details = runs::view_without_steps(caller, &run).map(|view| {
        let left_out = view.left_out.iter().chain(view.worktrees.iter().flat_map(|worktree| &worktree.left_out));
        html! {
            @if let Some(limit) = &view.over_budget { p.notice.caution { "It went over its budget: " (limit) "." } }
            @if !view.queued_behind.is_empty() { p.notice { "It is queued behind " @for id in &view.queued_behind { (widgets::run_link(id)) " " } } }
            // Until then, an approval names them.
            (widgets::left_out(left_out.filter(|_| run.status.has_ended())))
            (live::part(hosts::refused(visit, &workspace, &view.refused_hosts)))
            @if view.input.as_object().is_none_or(|input| !input.is_empty()) { section #input { h2 { "Input" } (text::value(&view.input)) } }
            @if !view.output.is_null() { section #output { h2 { "Output" } (text::value(&view.output)) } }
        }
    });
    let body = html! {
        (facts)
        @if let Some(error) = &summary.error { (widgets::failure(error)) }
        (live::part(controls::resume_card(visit, &run)))
        (inbox::list(visit, &inbox::cards_of(visit, &with_awaited_children(visit, &run)), inbox::SHOWN_IN_A_RUN)?)
        @for pull in &pulls { (pull_request::card(pull)) }
        div.columns #overview {
            section #graph { h2 { "Steps" } (live::part(graph)) }
            div #details {
                (live::part(decisions(visit, &run)))
                section #timeline { (timeline::draw(&run, &records, caller.runtime().now())) }
                (live::part(details))
            }
        }
        (live::part(children(visit, &run)))
    };
    Ok(tab(visit, &run, body))
}

/// The run, and each below it that it waits for while that waits for a person.
fn with_awaited_children(visit: &Visit, run: &Run) -> Vec<Run> {
    let mut all = vec![run.clone()];
    for step in runs::steps(&visit.caller, run, &StepFilter::with_status(StepStatus::Waiting)).unwrap_or_default() {
        if let Some(Wait::Child { run: id, needs_person: true, .. }) = step.wait
            && let Ok(child) = runs::get(&visit.caller, &id)
        {
            all.extend(with_awaited_children(visit, &child));
        }
    }
    all
}

fn decisions(visit: &Visit, run: &Run) -> Result<Markup> {
    let all = runs::decisions(&visit.caller, run)?;
    Ok(html! { @if !all.is_empty() { section #decisions {
        h2 { "Decisions" }
        @if all.len() > LISTED { p.quiet { "The latest " (LISTED) " of " (all.len()) ". Each step's page has its own." } }
        div.card.stacked { @for past in &all[all.len().saturating_sub(LISTED)..] {
            (reports::decision(&past.decision, &format!("{}, {}", past.step, words::time(past.at))))
        } }
    } } })
}

fn children(visit: &Visit, run: &Run) -> Result<Markup> {
    let filter = RunFilter { parent: Some(run.id.clone()), limit: Some(LISTED as u32), ..RunFilter::default() };
    let children = runs::list(&visit.caller, &filter)?;
    Ok(html! { @if !children.is_empty() { section #children {
        h2 { "Child runs" }
        (super::runs::table(visit, "Child runs", &children)?)
        @if children.len() == LISTED { p.paging { a href={ "/runs?parent=" (run.id) } { "All of its children" } } }
    } } })
}

/// Every step that has begun, however many passes and items there are.
pub fn steps(visit: &Visit) -> Result<Page> {
    let (run, paging) = (visit.run()?, Paging::of(visit, 100)?);
    let (within, status) = (visit.fields.get("within").unwrap_or_default().trim(), visit.fields.get("status"));
    let (mut records, _) = runs::live_steps(&visit.caller, &run)?;
    let status_of = |record: &StepRecord| run.status.of_step(record.status).name();
    records.retain(|record| {
        let is_chore = record.kind == StepKind::Worktree && record.status == StepStatus::Completed;
        !is_chore && record.path.is_within(&within.into()) && status.is_none_or(|status| status == status_of(record))
    });
    let rows = paging.part_of(&records).iter().map(|record| {
        let (began, ended) = (timestamp(record.started_at), record.finished_at.map(timestamp));
        let cells = [
            html! { a.name href=(widgets::step_url(&run.id, record.serial)) { (record.path) } },
            widgets::status(widgets::step_status(Some(record), run.status.of_step(record.status))),
            widgets::time(began),
            html! { @if has_known_time(&run, record) { (words::worked(Some(began), ended, Some(record.idle_ms))) } },
            html! { (words::cost(record.usage.into())) },
        ];
        (record.serial.to_string(), cells)
    });
    let statuses = ["", "in_progress", "waiting", "failed", "completed", "skipped", "cancelled"];
    let statuses =
        statuses.map(|name| (name.to_owned(), if name.is_empty() { "Any".into() } else { name.replace('_', " ") }));
    let body = html! {
        (widgets::filters(html! {
            label { "Within" input name="within" value=(within) size="16"; }
            (widgets::select("Status", "status", status.unwrap_or_default(), statuses))
        }))
        (widgets::table("Steps", ["Step", "Status", "Began", "Time", "Cost"], rows))
        (paging.links(visit, records.len()))
    };
    Ok(tab(visit, &run, body))
}

/// What the run has changed so far.
pub fn change(visit: &Visit) -> Result<Page> {
    let run = visit.run()?;
    let item = Item::new(&("change", &run.id), &runs::feed::updated_at(&visit.caller, &run)?);
    let content = item.show(visit, "review", html! {}, || {
        let changes = runs::readable_changes(&visit.caller, &run)?;
        Ok(html! {
            @if changes.is_empty() { p.empty.quiet { "This run is not in a git repository, so it has no diff." } }
            @for change in &changes {
                @let name = change.branch.as_deref().unwrap_or_default();
                @if changes.len() > 1 { h2 { code { (name) } } }
                (Change { diff: &change.diff, name, ..Change::default() }.with_list(visit, html! {}))
            }
        })
    });
    Ok(tab(visit, &run, live::items("change", content)))
}

//! Small pieces that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};
use rondo_machine::{Code, LeftOut, StepKind, StepRecord, StepStatus};
use rondo_runtime::runs::{self, ErrorView, UsageView};
use rondo_runtime::{Result, Run, RunStatus, Workspace, words};

use crate::live;
use crate::show::text;
use crate::visit::Visit;

/// A badge for the status of a run, step, task or definition. The stylesheet colours it.
pub fn status(name: &str) -> Markup {
    html! { span.status data-status=(name) { (name.replace(['_', '-'], " ")) } }
}

/// A run's status, and beside it whether it completed over a failed check.
pub fn run_status(visit: &Visit, run: &Run) -> Markup {
    if run.status != RunStatus::Completed {
        return status(run.status.name());
    }
    // Finding that out can take a look at its files, so it is not done at each refresh.
    live::frozen(visit, &("status", &run.id, run.finished_at), || Ok(run_badges(visit, run)))
}

/// [`run_status`], for a part that is frozen itself.
pub fn run_badges(visit: &Visit, run: &Run) -> Markup {
    html! { (status(run.status.name())) @match runs::last_check_failed(&visit.caller, run) {
        Ok(false) => {},
        Ok(true) => { " " span.status data-status="failing" { "last check failed" } },
        Err(_) => { " " span.status { "checks unknown" } },
    } }
}

/// The word for a step that reads as `status`. An approval that a person turned down is rejected.
pub fn step_status(record: Option<&StepRecord>, status: StepStatus) -> &'static str {
    let fault = record.filter(|record| record.kind == StepKind::Approval).and_then(|record| record.error.as_ref());
    let is_rejected = status == StepStatus::Failed && fault.is_some_and(|fault| fault.failure.code == Code::Rejected);
    if is_rejected { "rejected" } else { status.name() }
}

pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (words::time(at)) } }
}

pub fn cost(usage: UsageView) -> String {
    let cost = words::cost(usage);
    if cost.is_empty() { "–".into() } else { cost }
}

pub fn run_link(id: &str) -> Markup {
    html! { a.id href={ "/runs/" (id) } { (id) } }
}

pub fn step_url(run_id: &str, serial: u64) -> String {
    format!("/runs/{run_id}/steps/{serial}")
}

pub fn task_url(workspace_id: &str, task_id: &str) -> String {
    format!("/tasks/{task_id}?workspace={workspace_id}")
}

/// The files that are no part of a change, each with why.
pub fn left_out<'a>(files: impl IntoIterator<Item = &'a LeftOut>) -> Markup {
    let files: Vec<_> = files.into_iter().collect();
    html! { @if !files.is_empty() { div.notice.caution {
        p { strong { "Left out of the change" } }
        ul { @for file in files { li { code { (file.path) } " " (file.why()) } } }
    } } }
}

/// A page that has nothing to show says how to fill it.
pub fn empty(what: &str, how: Markup) -> Markup {
    html! { div.empty { p { strong { (what) } } p.quiet { (how) } } }
}

/// A table whose rows each have a key, so that a refresh knows them. On a phone a row becomes a block of its cells.
pub fn table<const N: usize>(
    label: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = (String, [Markup; N])>,
) -> Markup {
    html! {
        div.table id=(live::id(&label)) {
            table aria-label=(label) {
                thead { tr { @for name in header { th scope="col" { (name) } } } }
                tbody data-rows { @for (key, cells) in rows {
                    tr id=(live::id(&(label, key))) { @for (name, cell) in header.iter().zip(cells) { td data-label=(name) { (cell) } } }
                } }
            }
        }
    }
}

/// One page of a long list. No list is cut without a way to the rest.
pub struct Paging {
    pub number: usize,
    pub size: usize,
}

impl Paging {
    pub fn of(visit: &Visit, size: usize) -> Result<Self> {
        Ok(Self { number: visit.fields.parsed::<u16>("page")?.unwrap_or(1).saturating_sub(1).into(), size })
    }

    pub fn offset(&self) -> usize {
        self.number * self.size
    }

    pub fn part_of<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        all.chunks(self.size).nth(self.number).unwrap_or_default()
    }

    /// The links to the pages beside this one, in a list of `total` entries.
    pub fn links(&self, visit: &Visit, total: usize) -> Markup {
        let link = |number: usize| visit.here_with(&[("page", &(number + 1).to_string())]);
        let (end, last) = (total.min(self.offset() + self.size), total.saturating_sub(1) / self.size);
        html! { @if self.number > 0 || end < total { nav.paging aria-label="Pages" {
            @if self.number > 0 { a href=(link(last.min(self.number - 1))) { "← Previous" } }
            span.quiet {
                @if self.number > last { "The list ends on page " (last + 1) "." }
                @else { (self.offset() + 1) "–" (end) " of " (words::number(total as u64)) }
            }
            @if end < total { a href=(link(self.number + 1)) { "Next →" } }
        } } }
    }
}

/// Links to the views of one thing: each with its address, its name, and whether it is the one shown.
pub fn tabs(label: &str, tabs: impl IntoIterator<Item = (String, String, bool)>) -> Markup {
    html! { nav.tabs aria-label=(label) {
        @for (url, name, is_shown) in tabs { a href=(url) aria-current=[is_shown.then_some("page")] { (name) } }
    } }
}

/// Named facts in a row, without those that are unset.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, fact) in facts { @if let Some(fact) = fact { div { dt { (name) } dd { (fact) } } } } } }
}

/// Text as a fact, unless it is empty.
pub fn fact(text: impl AsRef<str>) -> Option<Markup> {
    Some(text.as_ref()).filter(|text| !text.is_empty()).map(|text| html! { (text) })
}

pub fn failure(error: &ErrorView) -> Markup {
    html! {
        div.notice.problem {
            p { @if !error.step.is_root() { code { (error.step) } ": " } (text::inline(&error.message)) }
            @if let Some(hint) = &error.hint { p.quiet { (text::inline(&text::sentence(hint))) } }
            @if let Some(stderr) = &error.stderr { (text::output(stderr)) }
        }
    }
}

/// A drop-down list. `options` are values with their labels.
pub fn select(label: &str, name: &str, chosen: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! {
        label { (label) select name=(name) {
            @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } }
        } }
    }
}

/// A drop-down list of workspaces, if there are several. With no `chosen`, the page covers them all.
pub fn workspace_select(visit: &Visit, chosen: Option<&Workspace>) -> Result<Markup> {
    let workspaces = visit.workspaces()?;
    if workspaces.len() < 2 {
        return Ok(Markup::default());
    }
    let all = if chosen.is_none() { Some((String::new(), "All".to_owned())) } else { None };
    let each = workspaces.into_iter().map(|workspace| (workspace.id.clone(), workspace.name()));
    let chosen = chosen.map(|workspace| workspace.id.as_str()).or(visit.fields.get("workspace"));
    Ok(select("Workspace", "workspace", chosen.unwrap_or_default(), all.into_iter().chain(each)))
}

/// A form that narrows the page, unless there is nothing to choose.
pub fn filters(content: Markup) -> Markup {
    html! { @if !content.0.is_empty() { form.filters #filters method="get" { (content) button { "Show" } } } }
}

/// The way to another workspace, where there is one.
pub fn workspace_switch(visit: &Visit, current: &Workspace) -> Result<Markup> {
    Ok(filters(workspace_select(visit, Some(current))?))
}

/// `path` in `workspace`.
pub fn within(workspace: &Workspace, path: &str) -> String {
    format!("{path}?workspace={}", workspace.id)
}

/// What kind of thing a card is, in the colour of `status`, and its title.
pub fn heading(status: &str, kind: &str, title: &str) -> Markup {
    html! { h2.kind { span.status data-status=(status) { (kind) } " " span { (text::inline(title)) } } }
}

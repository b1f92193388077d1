//! Small pieces that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};
use rondo_machine::LeftOut;
use rondo_runtime::runs::{ErrorView, RunSummary, UsageView};
use rondo_runtime::{Result, Workspace, words};
use serde_json::Value;

use crate::text;
use crate::visit::Visit;

/// A badge for the status of a run, step, task or definition. The stylesheet colours it.
pub fn status(name: &str) -> Markup {
    html! { span.status data-status=(name) { (name.replace(['_', '-'], " ")) } }
}

pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (words::time(at)) } }
}

pub fn cost(usage: UsageView) -> String {
    let cost = words::cost(usage);
    if cost.is_empty() { "–".into() } else { cost }
}

pub fn run_link(run: &RunSummary) -> Markup {
    html! { a.id href={ "/runs/" (run.id) } { (run.id) } }
}

/// The files that are no part of a change, each with why.
pub fn left_out<'a>(files: impl IntoIterator<Item = &'a LeftOut>) -> Markup {
    let files: Vec<_> = files.into_iter().collect();
    html! {
        @if !files.is_empty() {
            p.notice.problem { "Left out of the change:" }
            ul { @for file in files { li { code { (file.path) } " " (file.why()) } } }
        }
    }
}

/// A page that has nothing to show says how to fill it.
pub fn empty(what: &str, how: Markup) -> Markup {
    html! { div.empty { p { strong { (what) } } p.quiet { (how) } } }
}

pub fn table(label: &str, header: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(label) tabindex="0" {
            table { thead { tr { @for name in header { th scope="col" { (name) } } } } tbody { (rows) } }
        }
    }
}

/// Named facts in a row, without those that are unset.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, fact) in facts { @if let Some(fact) = fact { div { dt { (name) } dd { (fact) } } } } } }
}

pub fn failure(error: &ErrorView) -> Markup {
    html! {
        div.notice.problem {
            p { @if !error.step.is_root() { code { (error.step) } ": " } (error.message) }
            @if let Some(hint) = &error.hint { p { (hint) } }
            @if let Some(stderr) = &error.stderr { (text::plain(stderr)) }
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

/// A drop-down list of workspaces. With no `chosen`, the page covers them all.
pub fn workspace_select(visit: &Visit, chosen: Option<&Workspace>) -> Result<Markup> {
    let all = if chosen.is_none() { Some((String::new(), "All".to_owned())) } else { None };
    let each = visit.workspaces()?.into_iter().map(|workspace| (workspace.id.clone(), workspace.name()));
    let chosen = chosen.map(|workspace| workspace.id.as_str()).or(visit.fields.get("workspace"));
    Ok(select("Workspace", "workspace", chosen.unwrap_or_default(), all.into_iter().chain(each)))
}

pub fn filters(content: Markup) -> Markup {
    html! { form.filters method="get" { (content) button { "Show" } } }
}

/// The way to another workspace, where there is one.
pub fn workspace_switch(visit: &Visit, current: &Workspace) -> Result<Markup> {
    Ok(html! { @if visit.workspaces()?.len() > 1 { (filters(workspace_select(visit, Some(current))?)) } })
}

/// `path` in `workspace`.
pub fn within(workspace: &Workspace, path: &str) -> String {
    format!("{path}?workspace={}", workspace.id)
}

/// A reviewer's verdict: that of a loop's turn, or of an agent that reports `findings`.
pub fn review(review: &Value) -> Markup {
    html! {
        div.review {
            p {
                (status(if review["approved"] == true { "approved" } else { "rejected" })) " "
                strong { (review["agent"].as_str().unwrap_or_default()) }
                @if let Some(round) = review["iteration"].as_u64() { span.quiet { " · round " (round) } }
            }
            @let findings = review["findings"].as_array().into_iter().flatten();
            @for said in [&review["feedback"], &review["summary"]].into_iter().chain(findings).filter_map(Value::as_str) {
                (text::markdown(said))
            }
        }
    }
}

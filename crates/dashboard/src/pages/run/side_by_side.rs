//! A run beside its forks, and a run's candidates beside each other.

use jiff::SignedDuration;
use maud::{Markup, html};
use rondo_runtime::runs::{self, Candidate, Compared, Verdicts};
use rondo_runtime::{Result, Run, timestamp, words};

use super::{fork_form, tab};
use crate::layout::Page;
use crate::live;
use crate::pages::reports;
use crate::show::change::Change;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, Paging};

/// How many stand side by side on one page.
const COLUMNS: usize = 8;

fn columns(visit: &Visit, paging: &Paging, total: usize, columns: Markup) -> Markup {
    html! { div.side-by-side #columns role="region" aria-label="Side by side" tabindex="0" { (columns) } (paging.links(visit, total)) }
}

pub fn forks(visit: &Visit) -> Result<Page> {
    let (run, paging) = (visit.run()?, Paging::of(visit, COLUMNS)?);
    let family = runs::family(&visit.caller, &run)?;
    let mut shown = Vec::new();
    for member in paging.part_of(&family).iter().filter(|_| family.len() > 1) {
        let version = (&member.id, member.status, runs::feed::updated_at(&visit.caller, member)?);
        shown.push(live::frozen(visit, &version, || member_column(visit, member)));
    }
    let body = html! {
        (live::part(fork_form(visit, &run, None)))
        @if family.len() > 1 { (columns(visit, &paging, family.len(), html! { @for column in shown { (column) } })) } @else {
            (widgets::empty("This run has no forks.", html! { "A fork tries again with another crew, model or note. They appear here side by side." }))
        }
    };
    Ok(tab(visit, &run, body))
}

fn member_column(visit: &Visit, run: &Run) -> Result<Markup> {
    let compared = runs::compare(&visit.caller, std::slice::from_ref(run))?;
    let Some(Compared { summary, forked_from, agents, checks, reviews, findings, worked_ms, .. }) = compared.first()
    else {
        return Ok(html! {});
    };
    let agents = agents.iter().map(|agent| Vec::from_iter(agent.crew.iter().chain(&agent.model).cloned()).join(" "));
    let verdict = |verdicts: &Verdicts, [good, bad]: [&str; 2]| match verdicts.last_passed {
        Some(passed) => html! {
            (widgets::status(if passed { good } else { bad }))
            @if verdicts.failed > u32::from(!passed) { span.quiet { " " (verdicts.failed) " against" } }
        },
        None => html! { "–" },
    };
    let changes = runs::readable_changes(&visit.caller, run).map(|changes| html! { @for change in &changes {
        (Change { diff: &change.diff, name: &format!("{} {:?}", run.id, change.branch), ..Change::default() }.compact(visit))
    } });
    Ok(html! {
        div.card {
            h2.kind {
                a href={ "/runs/" (run.id) } { @if forked_from.is_some() { "Fork " } @else { "First run " } span.id { (run.id) } }
                (widgets::run_badges(visit, run))
            }
            (widgets::facts([
                ("Agents", widgets::fact(Vec::from_iter(agents).join(", ")).or(Some(html! { "–" }))),
                ("From", Some(html! { (forked_from.as_ref().and_then(|fork| fork.step.as_ref()).map_or("the start", |step| step.as_str())) })),
                ("Check", Some(verdict(checks, ["passed", "failed"]))),
                ("Review", Some(verdict(reviews, ["approved", "rejected"]))),
                ("Cost", widgets::fact(widgets::cost(summary.usage))),
                ("Time", widgets::fact(words::duration(SignedDuration::from_millis(*worked_ms as i64)))),
            ]))
            @if let Some(note) = forked_from.as_ref().and_then(|fork| fork.note.as_ref()) { h3 { "Note" } (text::prose(note)) }
            @if !findings.is_empty() { h3 { "Findings" } @for finding in findings { (reports::finding(finding)) } }
            @if let Some(error) = &summary.error { p.error { (text::inline(&error.message)) } }
        }
        div { (live::part(changes)) }
    })
}

pub fn candidates(visit: &Visit) -> Result<Page> {
    let (run, paging) = (visit.run()?, Paging::of(visit, COLUMNS)?);
    let all = runs::candidates(&visit.caller, &run)?;
    let output: serde_json::Value = runs::load(&visit.caller, &run, run.result.as_ref().and_then(|it| it.output()))?;
    let shown = html! { @for candidate in paging.part_of(&all) {
        @let Candidate { record, branch, is_adopted, check, .. } = candidate;
        @let version = (record.serial, record.status, record.finished_at, record.usage, branch, is_adopted, check);
        (live::frozen(visit, &version, || Ok(candidate_column(visit, &run, candidate))))
    } };
    let body = html! {
        @if let Some(reason) = output["reason"].as_str().filter(|_| output.get("winner").is_some()) {
            div.notice { p { strong { "Why the judge chose it" } } (text::prose(reason)) }
        }
        @if all.is_empty() { p.empty.quiet { "No candidate has begun." } } @else { (columns(visit, &paging, all.len(), shown)) }
    };
    Ok(tab(visit, &run, body))
}

fn candidate_column(visit: &Visit, run: &Run, candidate: &Candidate) -> Markup {
    let Candidate { record, crews, check, summary, branch, is_adopted } = candidate;
    let took = record
        .finished_at
        .map(|end| words::worked(Some(timestamp(record.started_at)), Some(timestamp(end)), Some(record.idle_ms)));
    let change = |_| {
        let diff = runs::readable_change_of_step(&visit.caller, run, &record.path)?;
        Ok(Change { diff: &diff, name: record.path.as_str(), ..Change::default() }.compact(visit))
    };
    html! {
        div.card.adopted[*is_adopted] {
            h2.kind {
                a href=(widgets::step_url(&run.id, record.serial)) { @if crews.is_empty() { (record.path) } @else { (crews.join(", ")) } }
                (widgets::status(if *is_adopted { "adopted" } else { record.status.name() }))
            }
            (widgets::facts([
                ("Check", check.as_ref().map(|check| widgets::status(if check.passed { "passed" } else { "failed" }))),
                ("Cost", widgets::fact(widgets::cost(record.usage.into()))),
                ("Time", took.and_then(widgets::fact)),
            ]))
            @if let Some(branch) = branch { p { code.quiet { (branch) } } }
            @if let Some(summary) = summary { (text::prose(summary)) }
            @if let Some(fault) = &record.error { div.error.excerpt { (text::prose(&fault.failure.message)) } }
        }
        div { @if let Some(change) = branch.as_ref().map(change) { (live::part(change)) } }
    }
}

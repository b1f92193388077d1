//! What agents, checks, reviewers and people have said about a change.

use maud::{Markup, html};
use rondo_machine::{DecisionKind, HumanDecision, LineComment, Side};
use rondo_runtime::Run;
use rondo_runtime::runs::{EarlierDecision, Report, Review, Said};
use serde_json::Value;

use crate::show::{lines, text};
use crate::widgets;

/// Of more reports than this, the earlier ones are folded.
const OPEN_REPORTS: usize = 6;
/// More findings than this are shown as one value.
const LISTED_FINDINGS: usize = 200;

/// The round, and each verdict as a badge.
pub fn at_a_glance(review: &Review) -> Markup {
    let summary = review.reports.iter().rev().find_map(|report| match &report.said {
        Said::Summary(summary) => Some(summary),
        _ => None,
    });
    let verdicts = Vec::from_iter(review.reports.iter().filter_map(|report| Some((report, verdict_of(&report.said)?))));
    let is_bad = |status: &str| matches!(status, "failed" | "rejected");
    // Of many, those that are against matter.
    let shown = verdicts.iter().filter(|(_, status)| verdicts.len() <= OPEN_REPORTS || is_bad(status));
    html! {
        @if let Some(summary) = summary { div.excerpt { (text::prose(summary)) } }
        p.badges {
            (round(review))
            @for (report, status) in shown {
                span { (report.step.name()) " " (widgets::status(status)) (outdated(report)) }
            }
        }
    }
}

pub fn round(review: &Review) -> Markup {
    html! { @if let Some(round) = review.round {
        span.status data-status=(if round.number < round.most { "review" } else { "waiting" }) {
            "Round " (round.number) " of " (round.most) @if round.number >= round.most { ", the last" }
        }
    } }
}

/// All of it in full: people's earlier decisions, and then what each step said last.
pub fn all(run: &Run, review: &Review) -> Markup {
    let (older, latest) = review.earlier.split_at(review.earlier.len().saturating_sub(1));
    let (folded, open) = review.reports.split_at(review.reports.len().saturating_sub(OPEN_REPORTS));
    html! { @if !review.earlier.is_empty() || !review.reports.is_empty() { div.reports {
        @if !older.is_empty() {
            details { summary { "Earlier decisions (" (older.len()) ")" } @for it in older { (earlier(it)) } }
        }
        @for it in latest { (earlier(it)) }
        @if !folded.is_empty() {
            details { summary { "Earlier steps (" (folded.len()) ")" } @for it in folded { (report(run, it)) } }
        }
        @for it in open { (report(run, it)) }
    } } }
}

/// A person's decision, with who made it and all that they wrote.
pub fn decision(decided: &HumanDecision, place: &str) -> Markup {
    let (yes, no) = if decided.hosts.is_empty() { ("approved", "rejected") } else { ("allowed", "refused") };
    let status = if decided.decision == DecisionKind::Approved { yes } else { no };
    html! { section.report {
        p.by { (widgets::status(status)) " " @for host in &decided.hosts { code { (host) } " " } span { "by " strong { (decided.decided_by) } } " " span.quiet { (place) } }
        div {
            @if !decided.remark().is_empty() { (text::prose(decided.remark())) }
            @if let Some(answers) = &decided.answers { (text::value(&answers.clone().into())) }
            (line_comments(&decided.line_comments))
        }
    } }
}

pub fn line_comments(comments: &[LineComment]) -> Markup {
    html! { @for comment in comments { div.quoted {
        p { code.place { (comment.path) ":" (comment.line) } @if comment.side == Side::Old { span.quiet { " (removed)" } }
            @if let Some(quote) = &comment.quote { " " code.quiet { (lines::visible(quote.trim())) } } }
        (text::prose(&comment.text))
    } } }
}

/// A decision on an earlier question, which must not read as one on the question beside it.
fn earlier(it: &EarlierDecision) -> Markup {
    html! { div.past { h3 { "Earlier, at the step " code { (it.step) } } (decision(&it.decision, "")) } }
}

fn report(run: &Run, report: &Report) -> Markup {
    html! { section.report {
        p.by {
            @match verdict_of(&report.said) { Some(status) => (widgets::status(status)), None => span.status { "summary" } }
            " " a href=(widgets::step_url(&run.id, report.serial)) title=(report.step) { (report.step.name()) } (outdated(report))
        }
        div { @match &report.said {
            Said::Summary(summary) => (text::prose(summary)),
            Said::Check { command, output, .. } => {
                @if let Some(command) = command { p { code { (command) } } }
                @if let Some(output) = output { (text::output(output)) }
            },
            Said::Verdict { answer, .. } => (verdict(answer)),
        } }
    } }
}

/// All that a reviewer answered, whatever its shape.
pub fn verdict(answer: &Value) -> Markup {
    let mut rest = answer.as_object().cloned().unwrap_or_default();
    let is_empty = |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    rest.retain(|key, value| !["approved", "agent", "iteration"].contains(&key.as_str()) && !is_empty(value));
    let said = ["summary", "feedback"].map(|key| rest.shift_remove(key));
    let findings = rest.shift_remove("findings");
    html! {
        @for value in said.iter().flatten() { (text::value(value)) }
        @match &findings {
            Some(Value::Array(all)) if all.len() <= LISTED_FINDINGS => { @for it in all { (one_finding(it)) } },
            Some(other) => (text::value(other)),
            None => {},
        }
        @if !rest.is_empty() { (text::value(&rest.into())) }
    }
}

/// A finding as a receipt keeps it: as text, which is JSON if the reviewer gave an object.
pub fn finding(kept: &str) -> Markup {
    one_finding(&serde_json::from_str(kept).ok().filter(Value::is_object).unwrap_or(kept.into()))
}

/// A finding of any shape: the place that it names, its words, and whatever else it has.
fn one_finding(finding: &Value) -> Markup {
    let Some(mut rest) = finding.as_object().cloned() else { return html! { div.quoted { (text::value(finding)) } } };
    let mut take = |keys: &[&str]| {
        let key = keys.iter().find(|key| rest.get(**key).is_some_and(Value::is_string))?;
        rest.shift_remove(*key)?.as_str().map(String::from)
    };
    let (path, words) = (take(&["file", "path"]), take(&["note", "message", "text", "comment", "description"]));
    let line = rest.get("line").and_then(Value::as_u64).filter(|_| path.is_some());
    if line.is_some() {
        rest.shift_remove("line");
    }
    html! { div.quoted {
        @if let Some(path) = &path {
            p { code.place data-path=(path) data-line=[line] { (lines::visible(path)) @if let Some(line) = line { ":" (line) } } }
        }
        @if let Some(words) = &words { (text::prose(words)) }
        @if !rest.is_empty() { (text::value(&rest.into())) }
    } }
}

fn verdict_of(said: &Said) -> Option<&'static str> {
    match said {
        Said::Summary(_) => None,
        Said::Check { passed: false, .. } => Some("failed"),
        Said::Check { command, .. } => Some(if command.is_some() { "passed" } else { "completed" }),
        Said::Verdict { approved, .. } => Some(if *approved { "approved" } else { "rejected" }),
    }
}

fn outdated(report: &Report) -> Markup {
    html! { @if report.is_outdated { " " span.tag { "on earlier files" } } }
}

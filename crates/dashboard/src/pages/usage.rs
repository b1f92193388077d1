//! Cost, tokens, duration and success, by day, job and crew.

use jiff::SignedDuration;
use maud::{Markup, html};
use rondo_runtime::runs::{self, SpendGroup};
use rondo_runtime::{Result, words};

use crate::layout::Page;
use crate::visit::Visit;
use crate::widgets;

const BARS: usize = 14;

/// Its label, its length, and its value in words.
type Bar = (String, f64, String);

pub fn show(visit: &Visit) -> Result<Page> {
    let days = visit.fields.parsed::<u16>("days")?.unwrap_or(14);
    let since = visit.caller.runtime().now() - i64::from(days) * 86_400_000;
    // A person who sees only some workspaces gets one at a time.
    let workspace = if visit.caller.is_limited() { Some(visit.workspace()?.id) } else { visit.chosen_workspace()? };
    let (caller, workspace) = (&visit.caller, workspace.as_deref());
    let mut sections = Vec::new();
    for (title, group) in [("By day", SpendGroup::Day), ("By job", SpendGroup::Job), ("By crew", SpendGroup::Crew)] {
        let (spend, ends) =
            (runs::spend(caller, workspace, since, group)?, runs::endings(caller, workspace, since, group)?);
        if spend.is_empty() && ends.is_empty() {
            continue;
        }
        let cost =
            spend.iter().map(|row| (row.name.clone(), row.usage.known_cost_usd, widgets::cost(row.usage.into())));
        let tokens = spend.iter().map(|row| {
            let tokens = row.usage.input_tokens.saturating_add(row.usage.output_tokens);
            (row.name.clone(), tokens as f64, words::number(tokens))
        });
        let time = ends.iter().map(|row| {
            (row.name.clone(), row.mean_ms, words::duration(SignedDuration::from_millis(row.mean_ms as i64)))
        });
        let success = ends.iter().map(|row| {
            (
                row.name.clone(),
                f64::from(row.completed) / f64::from(row.ended),
                format!("{} of {}", row.completed, row.ended),
            )
        });
        sections.push(html! { section {
            h2 { (title) }
            div.charts {
                (chart("Cost", cost.collect(), 0.0))
                (chart("Tokens", tokens.collect(), 0.0))
                (chart("Mean duration of a run", time.collect(), 0.0))
                (chart("Runs that completed", success.collect(), 1.0))
            }
        } });
    }
    let periods = [7, 14, 30, 365].map(|days| (days.to_string(), format!("Last {days} days")));
    let body = html! {
        (widgets::filters(html! { (widgets::workspace_select(visit, None)?) (widgets::select("Period", "days", &days.to_string(), periods)) }))
        @if sections.is_empty() {
            (widgets::empty("No run has ended in this period.", html! { "Start a job from the " a href="/catalog" { "catalog" } "." }))
        }
        @for section in sections { (section) }
    };
    Ok(Page::new("Usage", body))
}

/// A bar chart. A full bar stands for the largest value, or for `least_scale` if that is larger.
fn chart(title: &str, bars: Vec<Bar>, least_scale: f64) -> Markup {
    let scale = bars.iter().map(|(_, length, _)| *length).fold(least_scale, f64::max).max(f64::MIN_POSITIVE);
    html! {
        div.card {
            h3 { (title) }
            @if bars.is_empty() { p.quiet { "Nothing yet." } }
            ul.bars { @for (label, length, value) in bars.iter().take(BARS) { li {
                span title=(label) { (label) }
                svg aria-hidden="true" { rect width=(format!("{:.1}%", length / scale * 100.0)) height="100%" rx="2" {} }
                span { (value) }
            } } }
            @if bars.len() > BARS { p.quiet { "And " (bars.len() - BARS) " more." } }
        }
    }
}

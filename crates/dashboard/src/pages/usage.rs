//! Cost, tokens, duration and success: in all, and by day, job and crew.

use jiff::SignedDuration;
use maud::{Markup, html};
use rondo_runtime::runs::{self, UsageGroup};
use rondo_runtime::{Result, words};

use crate::layout::Page;
use crate::visit::Visit;
use crate::widgets;

pub fn show(visit: &Visit) -> Result<Page> {
    let days = visit.fields.parsed::<u16>("days")?.unwrap_or(30).max(1);
    let report = runs::usage_report(&visit.caller, visit.chosen_workspace()?.as_deref(), days.into())?;
    let periods =
        [1, 7, 30, 365].map(|days| (days.to_string(), if days == 1 { "Today".into() } else { format!("{days} days") }));
    let (usage, ends) = (report.total.usage, &report.by_job.endings);
    let (completed, ended) = ends.iter().fold((0, 0), |all, row| (all.0 + row.completed, all.1 + row.ended));
    let totals = [
        ("Cost", if usage.is_zero() { "$0.00".into() } else { widgets::cost(usage.into()) }),
        ("Tokens", words::number(usage.input_tokens.saturating_add(usage.output_tokens))),
        ("Calls", words::number(report.total.calls.into())),
        ("Runs that completed", format!("{completed} of {ended}")),
    ];
    let mut latest_first = names(&report.by_day);
    latest_first.sort_by(|one, other| other.cmp(one));
    let body = html! {
        (widgets::filters(html! { (widgets::workspace_select(visit, None)?) (widgets::select("Period", "days", &days.to_string(), periods)) }))
        dl.totals { @for (name, total) in totals { div.card { dt { (name) } dd { (total) } } } }
        @if usage.is_zero() && ended == 0 {
            (widgets::empty("Nothing has run in this period.", html! { "Start a job from the " a href="/catalog" { "catalog" } "." }))
        }
        (group("Job", &report.by_job, names(&report.by_job)))
        (group("Crew", &report.by_crew, names(&report.by_crew)))
        (group("Day", &report.by_day, latest_first))
    };
    let period = html! { span.quiet { "From " (report.first_day) " until now, " (report.zone) } };
    Ok(Page::new("Usage", body).beside(period).still())
}

fn names(UsageGroup { spend, endings }: &UsageGroup) -> Vec<&String> {
    let only_ended = endings.iter().map(|row| &row.name).filter(|name| spend.iter().all(|row| row.name != **name));
    spend.iter().map(|row| &row.name).chain(only_ended).collect()
}

/// A row for each name, with a bar for its cost.
fn group(kind: &str, UsageGroup { spend, endings }: &UsageGroup, names: Vec<&String>) -> Markup {
    let most = spend.iter().map(|row| row.usage.known_cost_usd).fold(f64::MIN_POSITIVE, f64::max);
    let rows = names.iter().map(|name| {
        let (spent, ends) = (spend.iter().find(|row| row.name == **name), endings.iter().find(|row| row.name == **name));
        let usage = spent.map(|row| row.usage).unwrap_or_default();
        let cells = [
            html! { strong { (name) } },
            html! { span.measure {
                span { (widgets::cost(usage.into())) }
                svg aria-hidden="true" { rect width=(format!("{:.1}%", usage.known_cost_usd / most * 100.0)) height="100%" rx="2" {} }
            } },
            html! { (words::number(usage.input_tokens.saturating_add(usage.output_tokens))) },
            html! { @if let Some(ends) = ends { (ends.completed) " of " (ends.ended) } },
            html! { @if let Some(ends) = ends { (words::duration(SignedDuration::from_millis(ends.mean_ms as i64))) } },
        ];
        (name.to_string(), cells)
    });
    let title = format!("By {}", kind.to_lowercase());
    html! { @if !names.is_empty() { section.even {
        h2 { (title) }
        (widgets::table(&title, [kind, "Cost", "Tokens", "Completed", "Mean time at work"], rows))
    } } }
}

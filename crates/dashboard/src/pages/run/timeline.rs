//! What ran when, and so what overlapped.

use jiff::SignedDuration;
use maud::{Markup, html};
use rondo_machine::{Millis, StepKind, StepRecord};
use rondo_runtime::{Run, timestamp, words};

use super::has_known_time;
use crate::widgets::step_url;

const ROWS: usize = 40;

/// A bar for each of the latest steps. Those that have not finished reach to `now`.
pub fn draw(run: &Run, records: &[StepRecord], now: Millis) -> Markup {
    let is_work = |record: &&StepRecord| {
        record.attempts > 0
            && !matches!(
                record.kind,
                StepKind::Parallel | StepKind::FanOut | StepKind::Loop | StepKind::Sequence | StepKind::LoopActivity
            )
    };
    let work: Vec<_> = records.iter().filter(is_work).collect();
    let shown = &work[work.len().saturating_sub(ROWS)..];
    let end_of = |record: &StepRecord| record.finished_at.unwrap_or(now);
    let Some(start) = shown.iter().map(|record| record.started_at).min() else { return html! {} };
    let end = shown.iter().map(|record| end_of(record)).max().unwrap_or(start).max(start + 1);
    let percent = |ms: i64| ms as f64 * 99.0 / (end - start) as f64;
    html! {
        h2 { "Timeline" }
        ul.bars { @for record in shown { li data-status=(record.status.name()) {
            a href=(step_url(&run.id, record.serial)) title=(record.path) { (record.path) }
            svg aria-hidden="true" {
                rect x=(format!("{:.2}%", percent(record.started_at - start))) height="100%" rx="2"
                    width=(format!("{:.2}%", percent(end_of(record) - record.started_at).max(1.0))) {}
            }
            span.quiet { (time(run, record)) }
        } } }
        @if work.len() > ROWS { p.quiet { "The latest " (ROWS) " of " (words::number(work.len() as u64)) ". " a href={ "/runs/" (run.id) "/steps" } { "All steps" } } }
    }
}

/// The time that the step worked, as everywhere else, and the waiting that makes its bar longer.
fn time(run: &Run, record: &StepRecord) -> String {
    let (began, ended) = (Some(timestamp(record.started_at)), record.finished_at.map(timestamp));
    if !has_known_time(run, record) {
        return format!("began {} ago", words::elapsed(began, None));
    }
    let worked = words::worked(began, ended, Some(record.idle_ms));
    match record.idle_ms {
        ..1000 => worked,
        idle => format!("{worked} + {} waiting", words::duration(SignedDuration::from_millis(idle as i64))),
    }
}

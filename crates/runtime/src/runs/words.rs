//! Times and amounts in words, the same on every surface.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{RunSummary, UsageView};
use crate::RunStatus;

/// `1 step`, `2 steps`.
pub fn count(n: usize, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{} {noun}{}", number(n as u64), if n == 1 { "" } else { plural })
}

/// `12,345`.
pub fn number(n: u64) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", number(n / 1000), n % 1000) }
}

pub fn duration(time: SignedDuration) -> String {
    match time.as_secs().max(0) {
        ..10 => format!("{:.1}s", time.as_secs_f64().max(0.0)),
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d{:02}h", s / 86_400, s / 3600 % 24),
    }
}

/// Until now, if it has not finished; empty if it has not started.
pub fn elapsed(started: Option<Timestamp>, finished: Option<Timestamp>) -> String {
    started.map(|at| duration(finished.unwrap_or_else(Timestamp::now).duration_since(at))).unwrap_or_default()
}

/// [`elapsed`], without the time for which nothing was at work.
pub fn worked(started: Option<Timestamp>, finished: Option<Timestamp>, idle_ms: Option<u64>) -> String {
    let idle = std::time::Duration::from_millis(idle_ms.unwrap_or(0));
    elapsed(started.and_then(|at| at.checked_add(idle).ok()), finished)
}

/// How long a run has worked. Empty for one that is interrupted or waiting, whose row does not tell when it stopped.
pub fn run_time(run: &RunSummary) -> String {
    let is_idle = matches!(run.status, RunStatus::Interrupted | RunStatus::Waiting);
    worked(run.started_at.filter(|_| !is_idle), run.finished_at, run.idle_ms)
}

/// In the machine's time zone, which it names.
pub fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// Empty when no model was called. An unknown cost never reads as zero.
pub fn cost(usage: UsageView) -> String {
    let dollars = |usd: f64| if usd > 0.0 && usd < 0.005 { format!("${usd:.4}") } else { format!("${usd:.2}") };
    match (usage.cost_usd, usage.known_cost_usd) {
        (Some(0.0), _) if tokens(usage) == 0 => String::new(),
        (Some(usd), _) if usage.cost_is_upper_bound == Some(true) => format!("at most {}", dollars(usd)),
        (Some(usd), _) => dollars(usd),
        (None, Some(known)) => format!("{} + unknown", dollars(known)),
        (None, None) => "unknown".into(),
    }
}

/// A run's `own` cost, so that a list with its children adds up, and then its cost in `all` if that is more.
pub fn own_cost(own: Option<UsageView>, all: UsageView) -> String {
    match (own.map_or_else(|| "unknown".into(), cost), cost(all)) {
        (own, all) if own == all || all.is_empty() => all,
        (own, all) => format!("{} ({all} with children)", if own.is_empty() { "$0.00" } else { &own }),
    }
}

/// Tokens and cost.
pub fn usage(usage: UsageView) -> String {
    let cost = if usage.cost_usd.is_none() { format!("cost {}", cost(usage)) } else { cost(usage) };
    match tokens(usage) {
        0 => cost,
        tokens => {
            let cached =
                usage.cached_input_tokens.map(|cached| format!(" ({} cached)", number(cached))).unwrap_or_default();
            let bound = if usage.uncounted_calls.is_some() { "at least " } else { "" };
            format!("{bound}{} tokens{cached}, {cost}", number(tokens))
        }
    }
}

fn tokens(usage: UsageView) -> u64 {
    usage.input_tokens.saturating_add(usage.output_tokens)
}

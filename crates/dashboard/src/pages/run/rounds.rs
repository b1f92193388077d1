//! A loop activity, round by round: each diff beside its feedback, and the proposals beside the plan.

use maud::{Markup, html};
use rondo_machine::{StepKind, StepPath, StepRecord};
use rondo_runtime::{Result, Run, Runtime};
use serde_json::Value;

use super::step_url;
use crate::{text, widgets};

pub fn draw(runtime: &Runtime, run: &Run, step: &StepPath, records: &[StepRecord]) -> Result<Markup> {
    let mut rounds = Vec::new();
    loop {
        let prefix = step.child(Some(rounds.len() as u32), "");
        let turns = records
            .iter()
            .filter(|turn| turn.kind == StepKind::Turn && turn.path.as_str().starts_with(prefix.as_str()));
        let turns =
            turns.map(|turn| Ok((turn, runtime.step_view(run, turn.clone())?.output))).collect::<Result<Vec<_>>>()?;
        if turns.is_empty() {
            return Ok(html! { @for round in rounds { (round) } });
        }
        rounds.push(round(run, rounds.len() + 1, &turns));
    }
}

fn round(run: &Run, number: usize, turns: &[(&StepRecord, Value)]) -> Markup {
    let named = |name: &'static str| {
        turns.iter().filter(move |(turn, output)| turn.path.name().starts_with(name) && !output.is_null())
    };
    let (proposals, reviews): (Vec<_>, Vec<_>) = (named("propose-").collect(), named("review-").collect());
    html! {
        section.card {
            h2 { "Round " (number) }
            p.turns { @for (turn, _) in turns {
                span { a href=(step_url(run, turn.serial)) { (turn.path.name()) } " " (widgets::status(turn.status.name())) }
            } }
            div.columns {
                @if !proposals.is_empty() { div { h3 { "Proposals" } @for (_, output) in &proposals {
                    div.review { p { strong { (output["agent"].as_str().unwrap_or_default()) } } (text::value(&output["proposal"])) }
                } } }
                div {
                    h3 { @if proposals.is_empty() { "Change" } @else { "Final plan" } }
                    @for (_, output) in named("plan") {
                        @if let Some(message) = output["plan"]["commit_message"].as_str() { p { (message) } }
                        @if !output["plan"]["result"].is_null() { (text::value(&output["plan"]["result"])) }
                    }
                    @for (_, output) in named("apply") { (text::diff(output["diff"].as_str().unwrap_or_default())) }
                }
                @if !reviews.is_empty() { div { h3 { "Feedback" } @for (_, output) in &reviews { (review(output)) } } }
            }
        }
    }
}

/// A reviewer's verdict: that of a loop's turn, or of an agent that reports `findings`.
pub fn review(review: &Value) -> Markup {
    html! {
        div.review {
            p {
                (widgets::status(if review["approved"] == true { "approved" } else { "rejected" })) " "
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

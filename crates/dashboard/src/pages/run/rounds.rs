//! A loop activity, round by round: each diff beside its feedback, and the proposals beside the plan.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rondo_machine::{PartKind, StepPath, StepRecord};
use rondo_runtime::{Caller, Result, Run, runs};
use serde_json::Value;

use super::step_url;
use crate::{text, widgets};

/// The rounds of the loop activity at `step`.
pub fn draw(caller: &Caller, run: &Run, step: &StepPath, records: &[StepRecord]) -> Result<Markup> {
    let mut rounds = BTreeMap::<u32, Vec<_>>::new();
    for record in records {
        if record.part.is_some()
            && record.path.parent().as_ref() == Some(step)
            && let Some(index) = record.path.index()
        {
            let output: Value = runs::load(caller, run, record.output.as_ref())?;
            rounds.entry(index).or_default().push((record, output));
        }
    }
    Ok(html! { @for (index, parts) in &rounds { (round(run, index + 1, parts)) } })
}

/// One round, from its parts and their outputs.
fn round(run: &Run, number: u32, parts: &[(&StepRecord, Value)]) -> Markup {
    let of_kind = |kind| parts.iter().filter(move |(record, output)| record.part == Some(kind) && !output.is_null());
    let proposals: Vec<_> = of_kind(PartKind::Propose).collect();
    let reviews: Vec<_> = of_kind(PartKind::Review).collect();
    html! {
        section.card {
            h2 { "Round " (number) }
            p.turns { @for (part, _) in parts {
                span { a href=(step_url(run, part.serial)) { (part.path.name()) } " " (widgets::status(part.status.name())) }
            } }
            div.columns {
                @if !proposals.is_empty() { div { h3 { "Proposals" } @for (_, output) in &proposals {
                    div.review { p { strong { (output["agent"].as_str().unwrap_or_default()) } } (text::value(&output["proposal"])) }
                } } }
                div {
                    h3 { @if proposals.is_empty() { "Change" } @else { "Final plan" } }
                    @for (_, output) in of_kind(PartKind::Plan) {
                        @if let Some(message) = output["plan"]["commit_message"].as_str() { p { (message) } }
                        @if !output["plan"]["result"].is_null() { (text::value(&output["plan"]["result"])) }
                    }
                    @for (_, output) in of_kind(PartKind::Apply) { (text::diff(output["diff"].as_str().unwrap_or_default())) }
                }
                @if !reviews.is_empty() { div { h3 { "Feedback" } @for (_, output) in &reviews { (widgets::review(output)) } } }
            }
        }
    }
}

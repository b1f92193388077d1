//! A loop activity, round by round: each diff beside its feedback, and the proposals beside the plan.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rondo_machine::{PartKind, StepPath, StepRecord};
use rondo_runtime::{Result, Run, runs};
use serde_json::Value;

use crate::live;
use crate::pages::reports;
use crate::show::change::Change;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, step_url};

/// The rounds of the loop activity at `step`.
pub fn draw(visit: &Visit, run: &Run, step: &StepPath, records: &[StepRecord]) -> Markup {
    let mut rounds = BTreeMap::<u32, Vec<_>>::new();
    for record in records.iter().filter(|record| record.part.is_some() && record.path.parent().as_ref() == Some(step)) {
        if let Some(index) = record.path.index() {
            rounds.entry(index).or_default().push(record);
        }
    }
    html! { @for (index, records) in rounds {
        @let version = Vec::from_iter(records.iter().map(|record| (record.serial, record.status, record.finished_at)));
        (live::frozen(visit, &version, || {
            let with_output = |record: &'_ &StepRecord| runs::load(&visit.caller, run, record.output.as_ref());
            let outputs = records.iter().map(with_output).collect::<Result<Vec<Value>>>()?;
            Ok(round(visit, run, index + 1, &Vec::from_iter(records.iter().copied().zip(outputs))))
        }))
    } }
}

/// One round, from its parts and their outputs.
fn round(visit: &Visit, run: &Run, number: u32, parts: &[(&StepRecord, Value)]) -> Markup {
    let of_kind = |kind| parts.iter().filter(move |(record, output)| record.part == Some(kind) && !output.is_null());
    let proposals: Vec<_> = of_kind(PartKind::Propose).collect();
    let reviews: Vec<_> = of_kind(PartKind::Review).collect();
    html! {
        section.card {
            h2 { "Round " (number) }
            p.badges { @for (part, _) in parts {
                span { a href=(step_url(&run.id, part.serial)) { (part.path.name()) } " " (widgets::status(part.status.name())) }
            } }
            div.columns {
                @if !proposals.is_empty() { div { h3 { "Proposals" } @for (_, output) in &proposals {
                    div.quoted { p { strong { (output["agent"].as_str().unwrap_or_default()) } } (text::value(&output["proposal"])) }
                } } }
                div {
                    h3 { @if proposals.is_empty() { "Change" } @else { "Final plan" } }
                    @for (_, output) in of_kind(PartKind::Plan) {
                        @if let Some(message) = output["plan"]["commit_message"].as_str() { p { (message) } }
                        @if !output["plan"]["result"].is_null() { (text::value(&output["plan"]["result"])) }
                    }
                    @for (_, output) in of_kind(PartKind::Apply) { (Change { diff: output["diff"].as_str().unwrap_or_default(), name: &number.to_string(), ..Change::default() }.compact(visit)) }
                }
                @if !reviews.is_empty() { div { h3 { "Feedback" } @for (_, output) in &reviews { div.quoted {
                    p { (widgets::status(if output["approved"] == true { "approved" } else { "rejected" })) " " strong { (output["agent"].as_str().unwrap_or_default()) } }
                    (reports::verdict(output))
                } } } }
            }
        }
    }
}

//! One step of a run: its conversation or its logs, what went in and came out, and the ways to direct it.

mod conversation;
mod rounds;

use maud::{Markup, html};
use rondo_machine::{AuditEvent, PartKind, StepKind, StepRecord};
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, AuditView, Awaited, ErrorView, MessageStatus, NewMessage};
use rondo_runtime::{Result, Run, timestamp, words};
use serde_json::{Value, json};

use super::inbox::{self, Card};
use super::reports;
use super::run::{Graph, cancel_button, fork_form, has_known_time, waiting};
use crate::form::{Checked, Done, Form, Sent, text_area};
use crate::layout::Page;
use crate::live::{self, Item};
use crate::show::change::Change;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, Paging};

pub fn show(visit: &Visit) -> Result<Page> {
    let (caller, run) = (&visit.caller, visit.run()?);
    let stored = visit.step(&run)?;
    let (records, _) = runs::live_steps(caller, &run)?;
    let step = records.iter().find(|record| record.serial == stored.serial).unwrap_or(&stored);
    let latest = step.launches.last().and_then(|launch| launch.facts.as_ref());
    let facts = widgets::facts([
        (
            "Time",
            widgets::fact(words::worked(
                Some(timestamp(step.started_at)),
                step.finished_at.map(timestamp),
                Some(step.idle_ms),
            ))
            .filter(|_| has_known_time(&run, step)),
        ),
        ("Usage", widgets::fact(words::usage(step.usage.into()))),
        ("Attempts", (step.attempts > 1).then(|| html! { (step.attempts) })),
        ("Confinement", latest.and_then(|facts| facts.confinement.as_ref()).and_then(widgets::fact)),
        ("Now", step.wait.as_ref().map(waiting).and_then(widgets::fact)),
    ]);
    let mut cards = inbox::cards_of(visit, std::slice::from_ref(&run));
    cards.retain(|card| match card {
        Card::Run(_, Awaited::Question { serial, .. }) => *serial == step.serial,
        _ => step.wait.is_some(),
    });
    let value = |name: &str, payload| {
        let version = (name, step.attempts, step.finished_at, step.status);
        let render = || Ok(text::value(&runs::load::<Value>(caller, &run, payload)?));
        html! { @if payload.is_some() { section id=(name.to_lowercase()) { h2 { (name) } (live::frozen(visit, &version, render)) } } }
    };
    let body = html! {
        (facts)
        @if runs::has_agent(step) && !step.status.has_ended() && step.usage.cost_usd().is_none() {
            p.quiet { "Its provider has reported no cost yet. With a " code { "price" } " on its crew, the cost is counted as it works." }
        }
        @if let Some(fault) = &step.error { (widgets::failure(&ErrorView::from(&**fault))) }
        div.main-and-side #step {
            div #work {
                (live::part(inside(visit, &run, step, &records)))
                (live::part(decisions(visit, &run, step)))
                (conversation::attempts(visit, &run, step))
                (inbox::list(visit, &cards, inbox::SHOWN_IN_A_RUN)?)
                (live::items("steering", steering(visit, &run, step)?))
            }
            div #about {
                @if can_begin_fork(step) { (live::part(fork_form(visit, &run, Some(&step.path)))) }
                (value("Output", step.output.as_ref()))
                (value("Input", step.input.as_ref()))
                @if let Some(facts) = latest.filter(|_| step.kind == StepKind::Agent) { section #tools {
                    h2 { "Rondo's tools" }
                    p.badges { @for tool in &facts.tools { code { (tool) } } @if facts.tools.is_empty() { span.quiet { "It has none." } } }
                    @for note in &facts.notes { p.quiet { (text::inline(note)) } }
                    (live::part(tool_calls(visit, &run, step)))
                } }
            }
        }
    };
    let beside = html! { span #status { (widgets::status(widgets::step_status(Some(step), run.status.of_step(step.status)))) } (cancel_button(visit, &run)) };
    Ok(Page::new(step.path.as_str(), body)
        .beside(beside)
        .under(format!("/runs/{}", run.id), format!("{} {}", run.job, run.id)))
}

/// Whether it is a step of the job, or a turn of a loop activity, and none that Rondo has added.
fn can_begin_fork(step: &StepRecord) -> bool {
    !step.path.as_str().contains('@') && step.part.is_none_or(PartKind::is_turn)
}

/// The rounds of a loop activity, the steps of a block, or the change that an isolated step left.
fn inside(visit: &Visit, run: &Run, step: &StepRecord, records: &[StepRecord]) -> Result<Markup> {
    Ok(match step.kind {
        StepKind::LoopActivity => rounds::draw(visit, run, &step.path, records),
        StepKind::Parallel | StepKind::FanOut | StepKind::Loop | StepKind::Sequence => {
            let job = runs::frozen_job(&visit.caller, run)?;
            let graph = Graph::of_run(&job, run, records).showing(&step.path, visit.fields.parsed("at")?);
            let defined = job.job.all_steps().find(|defined| defined.id == step.path.name());
            defined.map(|defined| graph.part(defined, &step.path)).unwrap_or_default()
        }
        StepKind::Change if step.output.is_some() => live::frozen(visit, &("change", step.finished_at), || {
            let diff = runs::readable_change_of_step(&visit.caller, run, &step.path.parent().unwrap_or_default())?;
            Ok(Change { diff: &diff, ..Change::default() }.compact(visit))
        }),
        _ => html! {},
    })
}

/// What people have decided on the step. Their answers to its agent are in the conversation.
fn decisions(visit: &Visit, run: &Run, step: &StepRecord) -> Result<Markup> {
    let mut all = runs::decisions(&visit.caller, run)?;
    all.retain(|past| past.step == step.path && step.kind != StepKind::Agent);
    Ok(html! { @if !all.is_empty() {
        div.card.stacked { @for past in &all { (reports::decision(&past.decision, &words::time(past.at))) } }
    } })
}

/// The form for a message to the step's agent, while that is under way.
fn steering(visit: &Visit, run: &Run, step: &StepRecord) -> Result<Markup> {
    if !runs::has_agent(step) || step.status.has_ended() || !visit.may(Role::Operator) {
        return Ok(html! {});
    }
    let version = runs::steering_version(&visit.caller, run, &step.path, step.attempts)?;
    let content = html! {
        input type="hidden" name="step" value=(step.path);
        (text_area("Tell the agent something", "text", 1, ""))
        div.buttons { button.primary { "Send" } }
    };
    let form = Form::new(Role::Operator, format!("/runs/{}/steer", run.id), &version).about(step.path.as_str());
    let item = Item::new(&("steering", &step.path), &version).when_gone("The step has ended");
    Ok(item.show(visit, "card", html! {}, || Ok(form.class("verdict").around(visit, content))))
}

pub fn steer(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
        let given = |key| visit.fields.get(key).unwrap_or_default().to_owned();
        let message = NewMessage { text: given("text"), step: Some(given("step")), id: Some(sent.key[..12].into()) };
        Ok(match runs::steer_as_seen(&visit.caller, &visit.run()?, seen, message)?.status {
            MessageStatus::Queued => Done::new("Your message is queued for the agent."),
            MessageStatus::Delivered => Done::new("The agent has your message."),
            MessageStatus::TooLate => Done::problem("The step ended without your message."),
        })
    })
}

/// The step's calls of Rondo's tools, newest first.
fn tool_calls(visit: &Visit, run: &Run, step: &StepRecord) -> Result<Markup> {
    let (caller, paging) = (&visit.caller, Paging::of(visit, 50)?);
    let trail = runs::audit_trail(caller, &runs::workspace_of(caller, run)?, Some(run), None)?;
    let own = trail.iter().filter(|entry| entry.step.as_deref() == Some(step.path.as_str()));
    let calls = Vec::from_iter(own.filter_map(tool_call));
    Ok(html! { @if !calls.is_empty() {
        div.card.stacked { @for call in paging.part_of(&calls) { (call) } }
        (paging.links(visit, calls.len()))
    } })
}

/// An entry of the audit trail, if it is about a call of a tool.
fn tool_call(entry: &AuditView) -> Option<Markup> {
    let event = serde_json::from_value(json!({ "event": entry.event, "detail": entry.detail })).ok()?;
    let (outcome, tool, why, arguments) = match event {
        AuditEvent::ToolCalled { tool, arguments, .. } => ("called", tool, None, Some(arguments)),
        AuditEvent::ToolDenied { tool, arguments, reason, .. } => ("denied", tool, Some(reason), Some(arguments)),
        AuditEvent::ToolFailed { tool, error } => ("failed", tool, Some(error), None),
        _ => return None,
    };
    Some(html! { section.report {
        p.by { (widgets::status(outcome)) " " code { (tool) } " " span.quiet { (widgets::time(entry.at)) } }
        p { @if let Some(why) = why { (text::inline(&why)) " " } @if let Some(arguments) = arguments { code.quiet { (arguments) } } }
    } })
}

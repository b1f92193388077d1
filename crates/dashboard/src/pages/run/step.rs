//! One step of a run: what went in and came out, each launch, its tool calls and its transcript.

use maud::{Markup, html};
use rondo_machine::{AuditEvent, StepKind};
use rondo_runtime::runs::{self, AuditView, LaunchView, StepFilter, StepView, transcript};
use rondo_runtime::{Caller, Error, Result, Run, Subject, words};
use rondo_sandbox::logs;
use serde_json::json;

use super::{Graph, rounds};
use crate::layout::Page;
use crate::visit::Visit;
use crate::{text, widgets};

const LOG_BYTES: u64 = 64 * 1024;
const TOOL_CALLS: usize = 200;

pub fn step(visit: &Visit) -> Result<Page> {
    let (caller, run, serial) = (&visit.caller, visit.run()?, visit.segment("serial"));
    let missing = || Error::not_found(Subject::Step, serial);
    let record = runs::step(caller, &run, serial.parse().map_err(|_| missing())?)?;
    let step = runs::step_view(caller, &run, record.ok_or_else(missing)?)?;
    let latest = step.launches.last().and_then(|launch| launch.facts.as_ref());
    let facts = widgets::facts([
        ("Status", Some(widgets::status(step.status.name()))),
        ("Attempts", Some(html! { (step.attempts) })),
        ("Time", Some(html! { (words::worked(step.started_at, step.finished_at, step.idle_ms)) })),
        ("Usage", Some(words::usage(step.usage)).filter(|usage| !usage.is_empty()).map(|usage| html! { (usage) })),
        ("Confinement", latest.and_then(|facts| facts.confinement.as_ref()).map(|name| html! { (name) })),
    ]);
    let body = html! {
        div #facts data-live { (facts) @if let Some(error) = &step.error { (widgets::failure(error)) } }
        div #inside data-live { (inside(caller, &run, &step)?) }
        div.columns {
            section #input data-live { h2 { "Input" } (text::value(&step.input)) }
            section #output data-live { h2 { "Output" } (text::value(&step.output)) }
        }
        section #tools data-live { @if let Some(facts) = latest.filter(|_| step.kind == StepKind::Agent) {
            h2 { "Tools" }
            p.turns {
                @for tool in &facts.tools { code { (tool) } }
                @if facts.tools.is_empty() { span.quiet { "It has none of Rondo's tools." } }
            }
            @for note in &facts.notes { p.quiet { (note) } }
            (tool_calls(caller, &run, &step)?)
        } }
        section #launches data-live { @if !step.launches.is_empty() { h2 { "Attempts" } (launches(&step.launches)) } }
        @for (name, file) in [("Transcript", logs::TRANSCRIPT), ("Standard output", logs::STDOUT), ("Standard error", logs::STDERR)] {
            section.log id=(file) data-live {
                @let log = log_of(caller, &run, &step, file)?;
                // An agent's stdout is its CLI's event stream, which the transcript tells better.
                @if !(log.is_empty() || (file == logs::STDOUT && step.kind == StepKind::Agent)) { h2 { (name) } (text::plain(&log)) }
            }
        }
    };
    Ok(Page::new(step.path.as_str(), body).under(format!("/runs/{}", run.id), format!("{} {}", run.job, run.id)))
}

/// The rounds of a loop activity, or the steps of a block.
fn inside(caller: &Caller, run: &Run, step: &StepView) -> Result<Markup> {
    let records = || runs::steps(caller, run, &StepFilter::default());
    Ok(match step.kind {
        StepKind::LoopActivity => rounds::draw(caller, run, &step.path, &records()?)?,
        StepKind::Parallel | StepKind::FanOut | StepKind::Loop | StepKind::Sequence => {
            let (job, records) = (runs::frozen_job(caller, run)?, records()?);
            let defined = job.job.all_steps().find(|defined| defined.id == step.id);
            defined.map(|defined| Graph::of_run(&job, run, &records).part(defined, &step.path)).unwrap_or_default()
        }
        _ => html! {},
    })
}

fn launches(launches: &[LaunchView]) -> Markup {
    let rows = html! { @for launch in launches { tr {
        td { (launch.attempt) @if let Some(why) = launch.continued { span.quiet { " · " (why.replace('_', " ")) } }
            @if let Some(host) = &launch.host { span.quiet { " · on " (host) } } }
        td { @if let Some(facts) = &launch.facts {
            (Vec::from_iter([&facts.crew, &facts.model, &facts.effort].into_iter().flatten().map(String::as_str)).join(" · "))
        } }
        td { (words::elapsed(Some(launch.started_at), launch.finished_at)) }
        td { (words::number(launch.usage.input_tokens)) " / " (words::number(launch.usage.output_tokens)) }
        td { (widgets::cost(launch.usage)) }
        td.wrap { @if let Some(note) = launch.error.as_ref().or(launch.repair.as_ref()) { (note) } }
    } } };
    widgets::table("Attempts", &["Attempt", "Crew", "Time", "Tokens in / out", "Cost", "Note"], rows)
}

/// The step's latest calls of Rondo's tools, oldest first.
fn tool_calls(caller: &Caller, run: &Run, step: &StepView) -> Result<Markup> {
    let trail = runs::audit_trail(caller, &runs::workspace_of(caller, run)?, Some(run), None)?;
    let own = trail.iter().filter(|entry| entry.step.as_deref() == Some(step.path.as_str()));
    let rows: Vec<_> = own.filter_map(tool_row).take(TOOL_CALLS).collect();
    if rows.is_empty() {
        return Ok(html! {});
    }
    let rows = html! { @for row in rows.iter().rev() { (row) } };
    Ok(widgets::table("Tool calls", &["Time", "Outcome", "Tool", "Detail"], rows))
}

/// The row for an entry of the audit trail, if it is about a call of a tool.
fn tool_row(entry: &AuditView) -> Option<Markup> {
    let event = serde_json::from_value(json!({ "event": entry.event, "detail": entry.detail })).ok()?;
    let (outcome, tool, why, arguments) = match event {
        AuditEvent::ToolCalled { tool, arguments, .. } => ("called", tool, None, Some(arguments)),
        AuditEvent::ToolDenied { tool, arguments, reason, .. } => ("denied", tool, Some(reason), Some(arguments)),
        AuditEvent::ToolFailed { tool, error } => ("failed", tool, Some(error), None),
        _ => return None,
    };
    Some(html! { tr {
        td { (widgets::time(entry.at)) }
        td { (widgets::status(outcome)) }
        td { code { (tool) } }
        td.wrap {
            @if let Some(why) = why { (why) " " }
            @if let Some(arguments) = arguments { code { (arguments) } }
        }
    } })
}

/// The end of the latest launches' logs.
fn log_of(caller: &Caller, run: &Run, step: &StepView, file: &str) -> Result<String> {
    let mut text = String::new();
    for launch in step.launches.iter().rev().take(3).rev() {
        let dir = caller.runtime().home().launch_dir(&run.id, launch.id);
        let has_events = file == logs::TRANSCRIPT && dir.join(logs::EVENTS).exists();
        let end = if has_events {
            transcript::brief_tail(&dir, LOG_BYTES as usize)?
        } else {
            logs::tail(&dir.join(file), LOG_BYTES)?
        };
        if end.cut {
            text += "[`rondo logs` has the earlier part]\n";
        }
        text += &end.text;
    }
    Ok(text)
}

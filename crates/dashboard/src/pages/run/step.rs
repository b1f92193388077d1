//! One step of a run: what went in and came out, each launch, its tool calls and its transcript.

use maud::{Markup, html};
use rondo_exec::logs;
use rondo_machine::StepKind;
use rondo_runtime::{Error, LaunchView, Result, Run, Runtime, StepView, words};
use rondo_store::StepFilter;

use super::{Graph, rounds};
use crate::layout::Page;
use crate::visit::Visit;
use crate::{text, widgets};

const LOG_BYTES: u64 = 64 * 1024;
const TOOL_CALLS: usize = 200;

pub fn step(visit: &Visit) -> Result<Page> {
    let (runtime, run, serial) = (visit.runtime(), visit.run()?, visit.segment("serial"));
    let missing = || Error::not_found("step", serial);
    let record = runtime.store.step(run.key, serial.parse().map_err(|_| missing())?)?;
    let step = runtime.step_view(&run, record.ok_or_else(missing)?)?;
    let latest = step.launches.last().and_then(|launch| launch.facts.as_ref());
    let facts = widgets::facts([
        ("Status", Some(widgets::status(step.status.name()))),
        ("Attempts", Some(html! { (step.attempts) })),
        ("Time", Some(html! { (words::elapsed(step.started_at, step.finished_at)) })),
        ("Usage", Some(words::usage(step.usage)).filter(|usage| !usage.is_empty()).map(|usage| html! { (usage) })),
        ("Confinement", latest.and_then(|facts| facts.confinement.as_ref()).map(|name| html! { (name) })),
    ]);
    let body = html! {
        div #facts data-live { (facts) @if let Some(error) = &step.error { (widgets::failure(error)) } }
        div #inside data-live { (inside(runtime, &run, &step)?) }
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
            (tool_calls(runtime, &run, &step)?)
        } }
        section #launches data-live { @if !step.launches.is_empty() { h2 { "Attempts" } (launches(&step.launches)) } }
        @for (name, file) in [("Transcript", logs::TRANSCRIPT), ("Standard output", logs::STDOUT), ("Standard error", logs::STDERR)] {
            section.log id=(file) data-live {
                @let log = log_of(runtime, &run, &step, file)?;
                // An agent's stdout is its CLI's event stream, which the transcript tells better.
                @if !(log.is_empty() || (file == logs::STDOUT && step.kind == StepKind::Agent)) { h2 { (name) } (text::plain(&log)) }
            }
        }
    };
    Ok(Page::new(step.path.as_str(), body).under(format!("/runs/{}", run.id), format!("{} {}", run.job, run.id)))
}

fn inside(runtime: &Runtime, run: &Run, step: &StepView) -> Result<Markup> {
    let records = || runtime.store.steps(run.key, &StepFilter::default());
    Ok(match step.kind {
        StepKind::LoopActivity => rounds::draw(runtime, run, &step.path, &records()?)?,
        StepKind::Parallel | StepKind::FanOut | StepKind::Loop => {
            let (job, records) = (runtime.store.frozen_job(run.key)?, records()?);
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

fn tool_calls(runtime: &Runtime, run: &Run, step: &StepView) -> Result<Markup> {
    let mut calls = runtime.audit_trail(&runtime.workspace_of(run)?, Some(run), None)?;
    calls.retain(|entry| entry.event.starts_with("tool.") && entry.step.as_deref() == Some(step.path.as_str()));
    let rows = html! { @for call in calls.iter().take(TOOL_CALLS).rev() { tr {
        td { (widgets::time(call.at)) }
        td { (widgets::status(call.event.trim_start_matches("tool."))) }
        td { code { (call.detail["tool"].as_str().unwrap_or_default()) } }
        td.wrap {
            @if let Some(why) = call.detail["reason"].as_str().or(call.detail["error"].as_str()) { (why) " " }
            @if let Some(arguments) = call.detail.get("arguments") { code { (arguments) } }
        }
    } } };
    Ok(html! { @if !calls.is_empty() { (widgets::table("Tool calls", &["Time", "Outcome", "Tool", "Detail"], rows)) } })
}

/// The end of the latest launches' logs.
fn log_of(runtime: &Runtime, run: &Run, step: &StepView, file: &str) -> Result<String> {
    let mut text = String::new();
    for launch in step.launches.iter().rev().take(3).rev() {
        let end = logs::tail(&runtime.home.launch_dir(&run.id, launch.id).join(file), LOG_BYTES)?;
        if end.cut {
            text += "[`rondo logs` has the earlier part]\n";
        }
        text += &end.text;
    }
    Ok(text)
}

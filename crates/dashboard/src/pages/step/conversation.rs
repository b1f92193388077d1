//! A step's launches, attempt by attempt: an agent's as a conversation, and any other's as its logs.

use std::collections::HashMap;

use maud::{Markup, html};
use rondo_machine::{LaunchRecord, MessageRecord, Millis, StepRecord};
use rondo_runtime::runs::transcript::{self, Entry, Event};
use rondo_runtime::runs::{self, LaunchView};
use rondo_runtime::{Result, Run, timestamp, words};
use rondo_sandbox::logs;
use serde_json::Value;

use crate::live;
use crate::show::{lines, text};
use crate::visit::Visit;
use crate::widgets;

const LOG_BYTES: u64 = 64 * 1024;
/// A conversation is shown in parts of this many entries: at first the last part, and the one before it.
const PART: usize = 100;
/// How much of a tool's output is shown until all of it is asked for.
const OUTPUT_BYTES: usize = 8000;
/// A longer output of a call that went well is folded.
const OPEN_LINES: usize = 20;

/// One launch, as it is being shown.
struct Launch<'a> {
    visit: &'a Visit,
    run: &'a Run,
    record: &'a LaunchRecord,
    /// What people told its agent.
    messages: Vec<&'a MessageRecord>,
}

pub fn attempts(visit: &Visit, run: &Run, step: &StepRecord) -> Markup {
    let receiver = |at: Millis| step.launches.iter().rfind(|launch| launch.started_at <= at).map(|launch| launch.id);
    let mut shown = Vec::new();
    for record in step.launches.iter().filter(|_| !step.kind.is_human()) {
        let is_own = |message: &&MessageRecord| message.delivered_at.and_then(receiver) == Some(record.id);
        let launch = Launch { visit, run, record, messages: step.messages.iter().filter(is_own).collect() };
        let body = match record.finished_at {
            Some(_) => live::frozen(visit, &("launch", record.id, launch.messages.len()), || launch.body()),
            None => live::part(launch.body()),
        };
        shown.push(html! { section.launch id={ "launch-" (record.id) } { (head(record.clone().into())) (body) } });
    }
    let standing = if step.status.has_ended() { "too_late" } else { "queued" };
    let undelivered = step.messages.iter().filter(|message| message.delivered_at.is_none());
    html! {
        @for launch in shown { (launch) }
        div.conversation #queued { @for message in undelivered { (from_person(message, standing)) } }
    }
}

fn head(launch: LaunchView) -> Markup {
    let crew = launch.facts.iter().flat_map(|facts| [&facts.crew, &facts.model, &facts.effort]).flatten().cloned();
    let host = launch.host.iter().map(|host| format!("on {host}"));
    let took = [words::elapsed(Some(launch.started_at), launch.finished_at), words::usage(launch.usage)];
    let facts = Vec::from_iter(crew.chain(host).chain(took).filter(|fact| !fact.is_empty()));
    html! {
        header {
            h2 { "Attempt " (launch.attempt) @if let Some(why) = launch.continued { span.quiet { " goes on: " (why.replace('_', " ")) } } }
            span.quiet { (facts.join(" · ")) }
        }
        @if let Some(repair) = &launch.repair { div.notice.caution { (text::prose(repair)) } }
        @if let Some(error) = &launch.error { div.error { (text::prose(error)) } }
    }
}

impl Launch<'_> {
    fn body(&self) -> Result<Markup> {
        let entries = runs::transcript_of(&self.visit.caller, self.run, self.record.id)?;
        let is_agent = self.record.facts.is_some() || !entries.is_empty();
        Ok(html! {
            @if is_agent { div.conversation { (self.conversation(&entries)) } }
            @if entries.is_empty() { (self.log("Progress", logs::TRANSCRIPT, true)?) }
            // An agent's stdout is its CLI's event stream, which the conversation tells better.
            @if !is_agent { (self.log("Standard output", logs::STDOUT, true)?) }
            (self.log("Standard error", logs::STDERR, !is_agent || self.record.error.is_some())?)
        })
    }

    fn log(&self, name: &str, file: &'static str, is_open: bool) -> Result<Markup> {
        let end = runs::log_tail(&self.visit.caller, self.run, self.record.id, file, LOG_BYTES)?;
        Ok(html! { @if !end.text.trim().is_empty() {
            details.log id=(live::id(&(self.record.id, file))) open[is_open] {
                summary { (name) }
                @if end.cut { p.quiet { "This is its end. " code { "rondo logs " (self.run.id) } " has it all." } }
                (text::output(&end.text))
            }
        } })
    }

    /// The number in the query's `key`, if that is about this launch.
    fn asked_for(&self, key: &str) -> Option<usize> {
        let (launch, number) = self.visit.fields.get(key)?.split_once('.')?;
        number.parse().ok().filter(|_| launch.parse() == Ok(self.record.id))
    }

    fn link(&self, key: &str, number: usize, anchor: &str) -> String {
        format!("{}#{anchor}", self.visit.here_with(&[(key, &format!("{}.{number}", self.record.id))]))
    }

    fn conversation(&self, entries: &[Entry]) -> Markup {
        let mut results = HashMap::new();
        let mut told = Vec::new();
        for entry in entries {
            match &entry.event {
                Event::ToolResult { id, .. } => _ = results.insert(id, &entry.event),
                // The person's own words are shown in its place.
                event if self.messages.iter().any(|it| event.is_note_of(&it.message)) => {}
                Event::Usage { .. } | Event::Progress { .. } => {}
                _ => told.push(entry),
            }
        }
        let start = self.asked_for("from").unwrap_or(told.len().saturating_sub(PART + 1) / PART * PART).min(told.len());
        let end = told.len().min(start + 2 * PART);
        // A message stands before the first entry that came after it, so on that entry's page.
        let page_began = start.checked_sub(1).map(|before| told[before].at);
        let mut messages = self.messages.iter().filter(|it| it.delivered_at.map(timestamp) > page_began).peekable();
        let (anchor, mut shown) = (format!("launch-{}", self.record.id), Vec::new());
        for (at, entry) in told.iter().enumerate().take(end).skip(start) {
            while let Some(message) = messages.next_if(|it| it.delivered_at.is_some_and(|at| timestamp(at) <= entry.at))
            {
                shown.push(from_person(message, "delivered"));
            }
            let previous = at.checked_sub(1).map(|before| &told[before].event);
            shown.push(match &entry.event {
                Event::ToolCall { id, name, subject, input } => self.call(at, name, subject, input, results.get(id).copied()),
                // Its call has shown it.
                Event::FileEdit { path } if matches!(previous, Some(Event::ToolCall { subject, .. }) if subject == path) => continue,
                event => html! { div id=(self.id(at)) { (said(event)) } },
            });
        }
        html! {
            @if start > 0 { p.paging { a href=(self.link("from", start.saturating_sub(2 * PART), &anchor)) { "Earlier entries (" (start) ")" } } }
            @for entry in shown { (entry) }
            @if end == told.len() { @for message in messages { (from_person(message, "delivered")) } }
            @if end < told.len() { p.paging { a href=(self.link("from", end, &anchor)) { "Later entries (" (told.len() - end) ")" } } }
        }
    }

    fn id(&self, at: usize) -> String {
        format!("entry-{}-{at}", self.record.id)
    }

    /// A call of a tool, with its result once there is one.
    fn call(&self, at: usize, name: &str, subject: &str, input: &Value, result: Option<&Event>) -> Markup {
        let (status, output) = match result {
            Some(Event::ToolResult { failed: false, output, .. }) => ("ok".to_owned(), output.as_str()),
            Some(Event::ToolResult { exit_code: Some(code), output, .. }) => (format!("exit {code}"), output.as_str()),
            Some(Event::ToolResult { output, .. }) => ("failed".into(), output.as_str()),
            _ => (if self.record.finished_at.is_some() { "cut off" } else { "running" }.into(), ""),
        };
        let has_failed = result.is_some_and(Event::is_failure);
        let tone = if has_failed {
            "failed"
        } else if result.is_some() {
            "completed"
        } else {
            "in_progress"
        };
        let edit = transcript::replacement_in(input).filter(|(_, new)| new.len() < 10 * OUTPUT_BYTES);
        let is_whole = self.asked_for("whole") == Some(at);
        let skipped = if is_whole { 0 } else { output.len().saturating_sub(OUTPUT_BYTES) };
        let (first_line, more) = subject.split_once('\n').unwrap_or((subject, ""));
        let is_command = transcript::is_command(input);
        let is_open =
            has_failed || edit.is_some() || is_whole || (is_command && output.lines().nth(OPEN_LINES).is_none());
        html! { details.call id=(self.id(at)) open[is_open] {
            summary {
                strong { (name.strip_prefix("mcp__rondo__").unwrap_or(name)) }
                code { (lines::visible(first_line)) @if !more.is_empty() { " …" } }
                span.status data-status=(tone) { (status) }
            }
            @if !more.is_empty() { (text::plain(subject)) }
            @if let Some((old, new)) = edit { (lines::replacement(old, new)) }
            @else if !is_command && !input.is_null() { div.given { (text::value(input)) } }
            @if skipped > 0 { p.given { a href=(self.link("whole", at, &self.id(at))) { "Show the output from its beginning" } } }
            @if !output.trim().is_empty() && (edit.is_none() || has_failed) { (text::output(&output[output.ceil_char_boundary(skipped)..])) }
        } }
    }
}

fn said(event: &Event) -> Markup {
    html! { @match event {
        Event::Prompt { text } => details.aside { summary { "What Rondo sent" } (text::plain(text)) },
        Event::Reasoning { text } => details.aside { summary { "Reasoning" } (text::prose(text)) },
        Event::Message { text } => div.message { @match serde_json::from_str::<Value>(text) {
            Ok(answer @ Value::Object(_)) => (text::value(&answer)),
            _ => (text::prose(text)),
        } },
        Event::FileEdit { path } => p.aside { "Edited " code { (lines::visible(path)) } },
        Event::Note { text } => div.aside { (text::prose(text)) },
        Event::Retry { reason } => p.aside { "Trying again: " (reason) },
        Event::Denial { reason } => p.error { "Denied: " (reason) },
        Event::Error { message } => div.notice.problem { (text::prose(message)) },
        Event::ToolCall { .. } | Event::ToolResult { .. } | Event::Usage { .. } | Event::Progress { .. } => {},
    } }
}

fn from_person(record: &MessageRecord, status: &str) -> Markup {
    let message = &record.message;
    html! { div.message.person id=(live::id(&("message", &message.id))) {
        p { strong { (message.by) } " " span.quiet { (widgets::time(timestamp(record.queued_at))) } " " (widgets::status(status)) }
        @if let Some(question) = &message.answers { div.quoted.quiet { (text::prose(question)) } }
        (text::prose(&message.text))
    } }
}

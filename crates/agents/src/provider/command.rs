//! Any program that reads the envelope on stdin and prints a response envelope.

use std::time::Duration;

use rondo_machine::{Code, Failure, PauseScope};
use rondo_sandbox::process::Stdin;
use rondo_spec::json;
use serde_json::Value;

use super::invocation::{Invocation, event_of};
use super::{Driver, Listens, dollars, text, tokens};
use crate::answer::FinalMessage;
use crate::refusal::{Refusal, Reset};
use crate::report::{AgentError, Tally, TurnReport};
use crate::response::Response;
use crate::transcript::Event;

/// The driver for a crew's own program.
pub const DRIVER: Driver = Driver {
    run,
    interface: None,
    session_files: None,
    listens: Listens::AfterRestart,
    package: None,
    login: "log the crew's program in, or list its key under `[execution] env.pass`",
    reports_cost: true,
    counts_live: false,
    reports_when_interrupted: false,
    keys: &[],
    routes: &[],
};

/// How much of the output is kept for a response that has several lines.
const SPREAD_LIMIT: usize = 1 << 20;

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let messages = invocation.mailbox.for_prompt(None);
    let envelope = format!("{}\n", invocation.envelope.to_json(&invocation.conversation, &messages));
    invocation.runner.record(Event::Prompt { text: envelope.trim_end().into() });
    let mut printed = String::new();
    let (mut report, finished) =
        invocation.follow_lines(invocation.command(), Stdin::Bytes(envelope.into()), |line, report| {
            invocation.mailbox.note_prompt_taken();
            let Some(line) = line else { return };
            if printed.len() < SPREAD_LIMIT {
                printed.extend([line, "\n"]);
            }
            read_exactly(invocation.name(), line, &event_of(line), report);
        });
    if let (None, Ok(finished)) = (&report.end, &finished) {
        // A response may also be spread over several lines, if nothing else is printed.
        read_exactly(invocation.name(), &printed, &serde_json::from_str(&printed).unwrap_or_default(), &mut report);
        if report.end.is_none() && finished.failure(invocation.name()).is_none() {
            report.fail(AgentError::Failed(no_response(invocation.name(), &printed)));
        }
    }
    if let Some(Ok(message)) = &report.end {
        invocation.runner.record(Event::Message { text: message.text().into_owned() });
    }
    report.settle(invocation.name(), &finished);
    Ok(report)
}

/// Reads `event`, which was parsed from `text`. A response that parsing has changed fails the turn.
fn read_exactly(program: &str, text: &str, event: &Value, report: &mut TurnReport) {
    read(event, report);
    if Response::read(event).is_some()
        && !report.is_hopeless
        && let Err(fault) = json::check_text(text)
    {
        let failure = Failure::new(Code::InvalidOutput, format!("what `{program}` printed {fault}"));
        report.end = Some(Err(AgentError::Failed(failure)));
    }
}

/// The failure for a program that exited cleanly without a usable response.
fn no_response(program: &str, stdout: &str) -> Failure {
    let mut faults = stdout.lines().chain([stdout]).filter_map(|text| json::parse_text(text).err());
    let (message, hint) = match faults.find(|fault| matches!(fault, json::JsonError::TooDeep { .. })) {
        Some(fault) => (format!("what `{program}` printed {fault}"), "print a flatter result, or write it to a file"),
        None => (
            format!("`{program}` printed no response envelope"),
            r#"print a line such as {"schemaVersion":1,"status":"success","result":{}}"#,
        ),
    };
    Failure::new(Code::InvalidOutput, message).with_hint(hint)
}

/// Ends the turn with `event`, if it is a response envelope. A line of text is one of the program's logs.
pub(super) fn read(event: &Value, report: &mut TurnReport) {
    if let Value::String(line) = event {
        return report.add(Event::Note { text: line.clone() });
    }
    let Some(response) = Response::read(event) else { return };
    let (usage, error) = (&event["usage"], &event["error"]);
    report.spent = Tally {
        tokens: tokens(usage, &["input_tokens"], "cached_input_tokens", "output_tokens"),
        cost_usd: dollars(&usage["cost_usd"]),
    };
    // What it says as it is being ended is no answer: a command that it waited for may have been cut off.
    if report.is_hopeless {
        return;
    }
    let said = text(&error["message"]);
    report.end = Some(response.into_result().map(FinalMessage::Result).map_err(|failure| {
        let wait = error["retry_after_seconds"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let reset = wait.map(Reset::In);
        AgentError::Refused(match text(&error["code"]) {
            "authentication" => Refusal::Authentication(said.into()),
            "billing" => Refusal::unpaid(said),
            "overloaded" => Refusal::pause(said, reset, PauseScope::Launch),
            "quota" => match Refusal::read(Some(429), said, reset) {
                Some(refusal @ Refusal::Final(_)) => refusal,
                Some(Refusal::Pause { reset, .. }) => Refusal::pause(said, reset, PauseScope::Account),
                _ => Refusal::pause(said, reset, PauseScope::Account),
            },
            _ => return AgentError::Failed(failure),
        })
    }));
}

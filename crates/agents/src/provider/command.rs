//! Any program that reads the envelope on stdin and prints a response envelope.

use rondo_machine::{Code, Failure};
use rondo_spec::json;
use serde_json::Value;

use super::invocation::Invocation;
use super::{Driver, dollars, text, tokens};
use crate::answer::FinalMessage;
use crate::report::{AgentError, Tally, TurnReport};
use crate::response::Response;

/// The driver for a crew's own program.
pub const DRIVER: Driver = Driver {
    run,
    package: None,
    login: "log the crew's program in, or list its key under `[execution] env.pass`",
    state: &[],
    has_permission_modes: false,
    reports_cost: true,
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let envelope = format!("{}\n", invocation.envelope.to_json(&invocation.conversation));
    let (mut report, finished) = invocation.follow(invocation.command(), envelope, read);
    if let (None, Ok(finished)) = (&report.end, &finished) {
        // A response may also be spread over several lines, if nothing else is printed.
        read(&serde_json::from_str(&finished.stdout.text).unwrap_or_default(), &mut report);
        if report.end.is_none() && finished.failure(invocation.name()).is_none() {
            report.fail(AgentError::Failed(no_response(invocation.name(), &finished.stdout.text)));
        }
    }
    report.settle(invocation.name(), &finished);
    Ok(report)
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

/// Ends the turn with `event`, if it is a response envelope.
pub(super) fn read(event: &Value, report: &mut TurnReport) {
    let Some(response) = Response::read(event) else { return };
    let (usage, error) = (&event["usage"], &event["error"]);
    report.spent =
        Tally { tokens: tokens(usage, &["input_tokens"], "output_tokens"), cost_usd: dollars(&usage["cost_usd"]) };
    report.end = Some(response.into_result().map(FinalMessage::Result).map_err(|failure| match text(&error["code"]) {
        "authentication" => AgentError::Authentication(text(&error["message"]).into()),
        "quota" => {
            let wait_ms = error["retry_after_seconds"].as_f64().map(|seconds| (seconds * 1000.0) as i64);
            AgentError::Quota { until: wait_ms.map(|ms| jiff::Timestamp::now().as_millisecond().saturating_add(ms)) }
        }
        _ => AgentError::Failed(failure),
    }));
}

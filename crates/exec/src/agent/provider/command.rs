//! Any program that reads the envelope on stdin and prints a response envelope.

use rondo_machine::{Code, Failure};
use rondo_spec::json;
use serde_json::Value;

use super::{Driver, dollars, text, tokens};
use crate::agent::answer::Reply;
use crate::agent::call::Call;
use crate::agent::envelope::Response;
use crate::agent::report::{Fault, Report, Tally};

pub const DRIVER: Driver = Driver {
    run,
    package: None,
    login: "log the crew's program in, or list its key under `[execution] env.pass`",
    state: &[],
    has_permission_modes: false,
    reports_cost: true,
};

fn run(call: &Call) -> Result<Report, Failure> {
    let envelope = format!("{}\n", call.envelope.to_json(&call.conversation));
    let (mut report, finished) = call.follow(call.command(), envelope, read);
    if let (None, Ok(finished)) = (&report.end, &finished) {
        // A response may also be spread over several lines, if nothing else is printed.
        read(&serde_json::from_str(&finished.stdout.text).unwrap_or_default(), &mut report);
        if report.end.is_none() && finished.failure(call.name()).is_none() {
            report.fail(Fault::Failed(no_response(call.name(), &finished.stdout.text)));
        }
    }
    report.settle(call.name(), &finished);
    Ok(report)
}

fn no_response(program: &str, stdout: &str) -> Failure {
    let mut faults = stdout.lines().chain([stdout]).filter_map(|text| json::parse_text(text).err());
    let (message, hint) = match faults.find(|fault| matches!(fault, json::Fault::TooDeep { .. })) {
        Some(fault) => (format!("what `{program}` printed {fault}"), "print a flatter result, or write it to a file"),
        None => (
            format!("`{program}` printed no response envelope"),
            r#"print a line such as {"schemaVersion":1,"status":"success","result":{}}"#,
        ),
    };
    Failure::new(Code::InvalidOutput, message).with_hint(hint)
}

pub(super) fn read(event: &Value, report: &mut Report) {
    let Some(response) = Response::read(event) else { return };
    let (usage, error) = (&event["usage"], &event["error"]);
    report.spent =
        Tally { tokens: tokens(usage, &["input_tokens"], "output_tokens"), cost_usd: dollars(&usage["cost_usd"]) };
    report.end = Some(response.into_result().map(Reply::Result).map_err(|failure| match text(&error["code"]) {
        "authentication" => Fault::Authentication(text(&error["message"]).into()),
        "quota" => {
            let wait_ms = error["retry_after_seconds"].as_f64().map(|seconds| (seconds * 1000.0) as i64);
            Fault::Quota { until: wait_ms.map(|ms| jiff::Timestamp::now().as_millisecond().saturating_add(ms)) }
        }
        _ => Fault::Failed(failure),
    }));
}

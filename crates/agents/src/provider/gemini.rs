//! Gemini CLI, through the Agent Client Protocol.

use std::process::Command;

use rondo_machine::Failure;

use super::gemini_records::Records;
use super::interface::{Interface, Meter};
use super::invocation::Invocation;
use super::{Driver, Listens, Route, acp};
use crate::report::TurnReport;

/// The driver for Gemini CLI.
pub const DRIVER: Driver = Driver {
    run,
    interface: Some(interface),
    session_files: None,
    listens: Listens::AfterToolCall,
    package: Some("@google/gemini-cli"),
    login: "run `gemini` and sign in, or list GEMINI_API_KEY under `[execution] env.pass`",
    reports_cost: false,
    counts_live: true,
    reports_when_interrupted: false,
    keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    routes: &[
        Route {
            switches: &["GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_VERTEX_BASE_URL"],
            companions: &["GOOGLE_CLOUD_", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"],
        },
        Route { switches: &["GOOGLE_GEMINI_BASE_URL"], companions: &["GEMINI_API_KEY"] },
    ],
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let mut command = invocation.command();
    // In the default mode it asks before each change, whatever the user's settings say, and Rondo answers.
    command.args(["--acp", "--skip-trust", "--approval-mode", "default", "--include-directories"]);
    command.arg(invocation.runner.scratch());
    // It offers no session option for the model.
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    let records = add_telemetry(&mut command, invocation);
    acp::converse(invocation, command, None, Some(records))
}

/// Opens `session` for a person.
fn interface(invocation: &Invocation, session: &str) -> Interface {
    let mut command = invocation.command();
    command.args(["--skip-trust", "--resume", session]);
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    let meter = Box::new(add_telemetry(&mut command, invocation));
    Interface { command, meter }
}

/// Has it write its telemetry to a file, and nowhere else. Only that tells of each call, and of a reply that was cut short.
fn add_telemetry(command: &mut Command, invocation: &Invocation) -> Records {
    let telemetry = invocation.runner.scratch().join(".gemini-telemetry");
    for (name, value) in
        [("ENABLED", "true"), ("TARGET", "local"), ("LOG_PROMPTS", "false"), ("TRACES_ENABLED", "false")]
    {
        command.env(format!("GEMINI_TELEMETRY_{name}"), value);
    }
    command.env("GEMINI_TELEMETRY_OUTFILE", &telemetry);
    Records::new(telemetry, invocation.state_folder().map(|home| home.join("tmp")))
}

impl Meter for Records {
    fn read(&mut self, _: &Invocation, report: &mut TurnReport) {
        report.spent.tokens.get_or_insert_default();
        self.catch_up(report);
    }
}

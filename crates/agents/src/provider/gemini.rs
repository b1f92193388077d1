//! Gemini CLI, through the Agent Client Protocol.

use rondo_machine::Failure;

use super::invocation::Invocation;
use super::{Driver, State, acp};
use crate::report::TurnReport;

/// The driver for Gemini CLI.
pub const DRIVER: Driver = Driver {
    run,
    package: Some("@google/gemini-cli"),
    login: "run `gemini` and sign in, or list GEMINI_API_KEY under `[execution] env.pass`",
    state: &[State { variable: "GEMINI_CLI_HOME", default: "", path: ".gemini" }],
    has_permission_modes: true,
    reports_cost: false,
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let mut command = invocation.command();
    // In the default mode it asks before each change, whatever the user's settings say, and Rondo answers.
    command.args(["--acp", "--skip-trust", "--approval-mode", "default", "--include-directories"]);
    command.arg(invocation.runner.scratch());
    // It offers no session option for the model.
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    acp::converse(invocation, command, None)
}

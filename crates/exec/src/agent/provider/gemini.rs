//! Gemini CLI, through the Agent Client Protocol.

use rondo_machine::Failure;

use super::{Driver, State, acp};
use crate::agent::call::Call;
use crate::agent::report::Report;

pub const DRIVER: Driver = Driver {
    run,
    package: Some("@google/gemini-cli"),
    login: "run `gemini` and sign in, or list GEMINI_API_KEY under `[execution] env.pass`",
    state: &[State { variable: "GEMINI_CLI_HOME", default: "", path: ".gemini" }],
    has_permission_modes: true,
    reports_cost: false,
};

fn run(call: &Call) -> Result<Report, Failure> {
    let mut command = call.command();
    // In the default mode it asks before each change, whatever the user's settings say, and Rondo answers.
    command.args(["--acp", "--skip-trust", "--approval-mode", "default", "--include-directories"]);
    command.arg(call.room.scratch());
    // It offers no session option for the model.
    command.args(call.crew().model.iter().map(|model| format!("--model={model}")));
    acp::converse(call, command, None)
}

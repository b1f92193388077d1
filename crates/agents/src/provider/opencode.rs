//! OpenCode, through the Agent Client Protocol.

use rondo_machine::Failure;
use rondo_spec::activity::Access;

use super::invocation::Invocation;
use super::{Driver, State, acp};
use crate::report::TurnReport;

/// The driver for OpenCode.
pub const DRIVER: Driver = Driver {
    run,
    package: Some("opencode-ai"),
    login: "run `opencode auth login`, or list the provider's key under `[execution] env.pass`",
    state: &[
        State { variable: "XDG_DATA_HOME", default: ".local/share", path: "opencode" },
        State { variable: "XDG_STATE_HOME", default: ".local/state", path: "opencode" },
        State { variable: "XDG_CONFIG_HOME", default: ".config", path: "opencode" },
        State { variable: "XDG_CACHE_HOME", default: ".cache", path: "opencode" },
    ],
    has_permission_modes: true,
    reports_cost: true,
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let mut command = invocation.command();
    command.arg("acp");
    if invocation.restraint() == Some(Access::ReadOnly) {
        command.env("OPENCODE_PERMISSION", r#"{"edit":"deny","bash":"deny"}"#);
    }
    let mut report = acp::converse(invocation, command, invocation.crew().model.as_deref())?;
    // It prices a model that it does not know at nothing.
    report.session_total.cost_usd.take_if(|cost| *cost == 0.0);
    report.notes.push("opencode reports the tokens of its last request only".into());
    Ok(report)
}

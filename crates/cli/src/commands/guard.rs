//! Which commands the processes of a step may use.

use rondo_runtime::{Error, Result};
use rondo_sandbox::process::inside_step;

use super::Command;

impl Command {
    /// Refuses a command that this process may not use, if it runs in a step. One that is not named here is open to
    /// shell steps and closed to agents.
    pub(super) fn check_step_may_use(&self) -> Result<()> {
        // Rondo starts these around confined programs, in any step.
        if matches!(self, Self::Landlock(_) | Self::Enter(_) | Self::Driver(_)) {
            return Ok(());
        }
        let needs_no_store = matches!(self, Self::Tool(_) | Self::Check(_) | Self::Step(_) | Self::Relay(_));
        if !needs_no_store && std::env::var_os(rondo_exec::LAUNCH_VARIABLE).is_some() {
            return Err(Error::refused(format!("a step on a worker has no store for `rondo {}`", self.name()))
                .with_hint("`rondo tool list` shows the server's tools, and `rondo tool call NAME JSON` calls one"));
        }
        match self {
            Self::Approve(_) | Self::Reject(_) | Self::Answer(_) => refuse_in_step("decide in a person's place"),
            Self::Steer(_) | Self::Attach(_) => refuse_in_step("speak in a person's place"),
            // Whoever holds a token can decide.
            Self::Token(_) => refuse_in_step("manage tokens"),
            Self::Serve(_) => refuse_in_step("start the server"),
            Self::Remote(_) => refuse_in_step("act for the holder of a token"),
            Self::Worker(_) => refuse_in_step("start a worker"),
            Self::Demo(demo) if demo.web => refuse_in_step("start the server"),
            Self::Mcp(_) => refuse_in_step("use the tools of a person's own agent"),
            // The gate, and what helps to write definitions.
            Self::Tool(_) | Self::Check(_) | Self::Activity(_) | Self::Job(_) | Self::Persona(_) => Ok(()),
            Self::Schema(_) => Ok(()),
            Self::Test(test) if test.record.is_none() => Ok(()),
            // Rondo starts these for every launch, which should not pay for a look at its ancestors.
            Self::Step(_) | Self::Relay(_) => Ok(()),
            _ => refuse_in_agent(self.name()),
        }
    }
}

/// Refuses what only a person may do.
pub(super) fn refuse_in_step(what: &str) -> Result<()> {
    if inside_step() {
        let hint = "run this command yourself, outside any run";
        return Err(Error::refused(format!("a step cannot {what}")).with_hint(hint));
    }
    Ok(())
}

/// Refuses what would take an agent past its tool policy.
fn refuse_in_agent(command: &str) -> Result<()> {
    if rondo_exec::gate::Client::from_env().is_some() {
        let hint = "`rondo tool list` shows its tools, and `rondo tool call NAME JSON` calls one";
        return Err(Error::refused(format!("an agent in a step cannot use `rondo {command}`")).with_hint(hint));
    }
    Ok(())
}

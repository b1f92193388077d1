//! Finds out whether a crew's program has a login, without calling a model.

use std::time::Duration;

use rondo_machine::{Code, Failure};
use rondo_sandbox::process::{Finished, Options};
use rondo_spec::config::Provider;
use serde_json::Value;

use super::invocation::Invocation;
use super::{codex_sandbox, text};
use crate::report::AgentError;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Fails unless the program has a login. Only its provider can tell whether that is still good.
pub(crate) fn check(invocation: &Invocation) -> Result<(), AgentError> {
    match invocation.crew().provider {
        Provider::Claude => claude(invocation),
        Provider::Codex => codex(invocation),
        // Without a login, the protocol opens no session.
        provider @ (Provider::Gemini | Provider::Opencode | Provider::Acp) => {
            let report = (super::driver(provider).run)(invocation).map_err(AgentError::Failed)?;
            report.end.unwrap_or_else(|| Err(AgentError::failed("it opened no session"))).map(drop)
        }
        Provider::Command => Ok(()),
    }
}

fn claude(invocation: &Invocation) -> Result<(), AgentError> {
    let (finished, status) = ask(invocation, &["auth", "status"])?;
    match status["loggedIn"].as_bool() {
        Some(true) => Ok(()),
        Some(false) => Err(AgentError::unauthenticated("`claude auth status` finds no login")),
        None => Err(unreadable(&finished, "claude auth status")),
    }
}

fn codex(invocation: &Invocation) -> Result<(), AgentError> {
    if invocation.restraint().is_some() {
        codex_sandbox::require_working(invocation).map_err(AgentError::Failed)?;
    }
    if ask(invocation, &["login", "status"])?.0.exit_code() == Some(0) {
        return Ok(());
    }
    // That knows only of a stored login, and not of a key in a variable or of another provider's. This is slower.
    let (finished, report) = ask(invocation, &["doctor", "--json"])?;
    let credentials = &report["checks"]["auth.credentials"];
    // It counts a key that `codex exec` does not read.
    let has_only_unread_key = credentials["summary"] == "auth is provided by environment"
        && credentials["details"]["auth env vars present"] == "OPENAI_API_KEY";
    match text(&credentials["status"]) {
        "" => Err(unreadable(&finished, "codex doctor")),
        "fail" => Err(AgentError::unauthenticated(text(&credentials["summary"]))),
        _ if has_only_unread_key => Err(AgentError::unauthenticated("Codex does not read OPENAI_API_KEY")),
        _ => Ok(()),
    }
}

/// Runs the program with `arguments`. Gives how it ended, and the JSON that it printed or else null.
fn ask(invocation: &Invocation, arguments: &[&str]) -> Result<(Finished, Value), AgentError> {
    let mut command = invocation.command();
    command.args(arguments);
    let options = Options { timeout: Some(TIMEOUT), ..Options::default() };
    let finished = invocation.runner.run(command, options).map_err(AgentError::Failed)?;
    let printed = serde_json::from_str(&finished.stdout.text).unwrap_or_default();
    Ok((finished, printed))
}

/// The error for the command `name`, which has said nothing of a login.
fn unreadable(finished: &Finished, name: &str) -> AgentError {
    let silent = || Failure::new(Code::Setup, format!("`{name}` did not say whether it is logged in"));
    AgentError::Failed(finished.failure(name).unwrap_or_else(silent).with_hint("run it yourself, or update the CLI"))
}

//! The providers, and what Rondo knows about each before it launches one.

mod account;
mod acp;
mod acp_progress;
mod claude;
mod claude_dialogue;
mod claude_interface;
mod claude_meter;
mod claude_stream;
mod codex;
mod codex_records;
mod codex_sandbox;
mod codex_servers;
mod command;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod gemini;
mod gemini_records;
pub mod hosts;
mod interface;
mod invocation;
mod login;
mod mailbox;
mod monitor;
mod opencode;
pub(crate) mod state;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure};
use rondo_spec::config::{Crew, Provider};
use serde_json::Value;

use self::account::Route;
pub(crate) use self::account::login_hint;
pub use self::account::{check_route, setting_variables};
use self::interface::Interface;
pub use self::interface::{ClosedInterface, PersonsTerminal};
pub(crate) use self::invocation::{Invocation, state_folder};
pub(crate) use self::login::check as check_login;
pub(crate) use self::mailbox::Mailbox;
use crate::report::{Tokens, TurnReport};

/// The driver for `provider`.
pub(crate) fn driver(provider: Provider) -> &'static Driver {
    match provider {
        Provider::Claude => &claude::DRIVER,
        Provider::Codex => &codex::DRIVER,
        Provider::Gemini => &gemini::DRIVER,
        Provider::Opencode => &opencode::DRIVER,
        Provider::Acp => &acp::DRIVER,
        Provider::Command => &command::DRIVER,
    }
}

/// How to run one provider's program, and what to expect of it.
pub(crate) struct Driver {
    /// Runs one turn, and gives its settled report.
    pub run: fn(&Invocation) -> Result<TurnReport, Failure>,
    /// Says how to open the session in the program's own terminal interface, if it has one.
    pub interface: Option<fn(&Invocation, &str) -> Interface>,
    /// Where in its state folder it keeps a file of JSON lines for each session, if it does.
    pub session_files: Option<&'static str>,
    /// When it can take a person's message.
    listens: Listens,
    /// The npm package. Without one, the crew names the program.
    package: Option<&'static str>,
    /// What to do about a failed login.
    pub login: &'static str,
    /// Whether the program says what its work cost.
    reports_cost: bool,
    /// Whether the tokens of each model call are known as soon as it ends.
    counts_live: bool,
    /// Whether the program, when it is interrupted, says what it has spent before it exits.
    reports_when_interrupted: bool,
    /// The variables in which it looks for a key.
    keys: &'static [&'static str],
    /// The ways in which variables send its calls somewhere else.
    routes: &'static [Route],
}

/// When a person's message can reach a program's agent.
#[derive(Clone, Copy, PartialEq)]
enum Listens {
    WhileRunning,
    /// In the next prompt. It is interrupted when it waits for a tool, so that no call to the model is lost.
    AfterToolCall,
    /// In the next prompt. It tells nothing of its work, so it is interrupted at once.
    AfterRestart,
}

/// Whether a person can open this provider's conversations in its own terminal interface.
pub fn has_interface(provider: Provider) -> bool {
    driver(provider).interface.is_some()
}

/// The value that the crew's program would see for `name`, unless it is empty.
fn variable(crew: &Crew, name: &str) -> Option<OsString> {
    crew.env.get(name).map(OsString::from).or_else(|| std::env::var_os(name)).filter(|value| !value.is_empty())
}

/// Refuses a crew that asks for something its provider cannot honour.
pub(crate) fn check(crew: &Crew) -> Result<(), Failure> {
    if let Some(effort) = crew.effort {
        crew.provider.check_effort(effort).map_err(|why| {
            Failure::new(Code::Setup, why).with_hint("change or remove `effort`, or choose another crew")
        })?;
    }
    Ok(())
}

/// The crew's program, or a failure that says how to get it.
pub fn locate(crew: &Crew) -> Result<PathBuf, Failure> {
    locate_from(crew, &std::env::current_dir()?)
}

/// As [`locate`], with relative paths taken from `folder`.
pub fn locate_from(crew: &Crew, folder: &Path) -> Result<PathBuf, Failure> {
    let provider = crew.provider.name();
    let (program, hint) = match (crew.command.first(), driver(crew.provider).package) {
        (Some(program), _) => (program.as_str(), "correct the crew's `command`, or make the file executable".into()),
        (None, Some(package)) => (provider, format!("install it with `npm install -g {package}`")),
        (None, None) => {
            return Err(Failure::new(Code::Setup, format!("a crew with the provider `{provider}` needs a `command`"))
                .with_hint("add `command = [\"/path/to/agent\"]` to the crew"));
        }
    };
    which::which_in(program, variable(crew, "PATH"), folder).map_err(|_| {
        let fault = if program.contains('/') { "is not an executable file" } else { "is not on PATH" };
        Failure::new(Code::Setup, format!("the agent's program `{program}` {fault}")).with_hint(hint)
    })
}

/// Whether the cost of this crew's work can be known, as a cost budget needs.
pub fn knows_cost(crew: &Crew) -> bool {
    crew.price.is_some() || driver(crew.provider).reports_cost
}

/// Whether this crew's agent can be paused once it has used some number of tokens.
pub fn pauses_at_tokens(crew: &Crew) -> bool {
    driver(crew.provider).counts_live
}

/// Whether this crew's agent can be paused once it has spent some amount. Claude Code stops by itself.
pub fn pauses_at_cost(crew: &Crew) -> bool {
    crew.provider == Provider::Claude || (pauses_at_tokens(crew) && crew.price.is_some())
}

/// What a call of a tool is about, as its input tells.
fn subject(input: &Value) -> String {
    if let Some(program) = input["program"].as_str() {
        return [program].into_iter().chain(list(&input["args"]).iter().map(text)).collect::<Vec<_>>().join(" ");
    }
    let keys = ["command", "file_path", "filePath", "notebook_path", "pattern", "url", "query", "description"];
    keys.iter().find_map(|key| input[key].as_str()).unwrap_or_default().to_owned()
}

/// The text of a tool's result, which is a string or a list of blocks.
fn content_text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        blocks => list(blocks).iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
    }
}

/// A text field of an event; empty if it is anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field of an event; empty if it is anything else.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The counts in `usage`, with those under `inputs` added up. `None` unless it has one of them.
pub(crate) fn tokens(usage: &Value, inputs: &[&str], cached: &str, output: &str) -> Option<Tokens> {
    let input = inputs.iter().filter_map(|key| usage[key].as_u64()).reduce(u64::saturating_add);
    let output = usage[output].as_u64();
    if input.is_none() && output.is_none() {
        return None;
    }
    Some(Tokens { input: input.unwrap_or(0), cached: usage[cached].as_u64().unwrap_or(0), output: output.unwrap_or(0) })
}

/// A cost field of an event, unless it is negative or no number.
fn dollars(value: &Value) -> Option<f64> {
    value.as_f64().filter(|cost| *cost >= 0.0)
}

/// A session id that is safe to hand back on a command line.
fn session_id(value: &Value) -> Option<String> {
    let id = value.as_str()?;
    let is_plain = id.len() <= 128 && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if is_plain && id.starts_with(|c| c != '-') { Some(id.to_owned()) } else { None }
}

//! OpenCode, through the Agent Client Protocol.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rondo_machine::{Code, Failure};
use rondo_sandbox::confine::Confinement;
use rondo_sandbox::process::Options;
use rondo_spec::activity::Access;
use serde_json::{Value, json};

use super::interface::{Interface, Meter};
use super::invocation::Invocation;
use super::{Driver, Listens, Route, acp, dollars, list};
use crate::answer::FinalMessage;
use crate::report::{Tally, Tokens, TurnReport};
use crate::transcript::Event;

/// The variable whose settings OpenCode lays over those in its files.
const SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";
/// The pause between two exports of a session that a person has open. Each starts the program anew.
const BETWEEN_EXPORTS: Duration = Duration::from_secs(3);

/// The driver for OpenCode.
pub const DRIVER: Driver = Driver {
    run,
    interface: Some(interface),
    session_files: None,
    listens: Listens::AfterToolCall,
    package: Some("opencode-ai"),
    login: "run `opencode auth login`, or list the provider's key under `[execution] env.pass`",
    reports_cost: true,
    counts_live: false,
    reports_when_interrupted: false,
    keys: &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "GEMINI_API_KEY", "OPENCODE_API_KEY"],
    routes: &[
        Route { switches: &["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"], companions: &[] },
        Route { switches: &["ANTHROPIC_BASE_URL"], companions: &["ANTHROPIC_API_KEY"] },
        Route { switches: &["OPENAI_BASE_URL"], companions: &["OPENAI_API_KEY"] },
    ],
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let mut command = invocation.command();
    command.arg("acp");
    add_settings(&mut command, invocation);
    if invocation.runner.confinement() == Confinement::Landlock {
        // It talks to a server of its own, whose usual port Landlock keeps closed.
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        command.arg(format!("--port={free}"));
    }
    allow_long_calls(&mut command)?;
    let mut report = acp::converse(invocation, command, invocation.crew().model.as_deref(), None)?;
    // It prices a model that it does not know at nothing.
    report.session_total.cost_usd.take_if(|cost| *cost == 0.0);
    if let Some(session) = report.session.clone() {
        match export(invocation, &session) {
            Some(export) => {
                read_export(&export, &mut report);
                invocation
                    .runner
                    .record(Event::usage(invocation.conversation.usage_of(&report, invocation.crew().price)));
            }
            None => {
                report.spent.tokens = None;
                report
                    .notes
                    .push("`opencode export` failed, so the tokens are unknown, and whether the reply is whole".into());
            }
        }
    }
    Ok(report)
}

/// Opens `session` for a person.
fn interface(invocation: &Invocation, session: &str) -> Interface {
    let mut command = invocation.command();
    command.arg(format!("--session={session}"));
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    add_settings(&mut command, invocation);
    Interface { command, meter: Box::new(Exports { last_at: Instant::now() }) }
}

/// Follows what the interface spends by exporting its session again and again.
struct Exports {
    last_at: Instant,
}

impl Meter for Exports {
    fn read(&mut self, invocation: &Invocation, report: &mut TurnReport) {
        if self.last_at.elapsed() >= BETWEEN_EXPORTS {
            self.close(invocation, report);
            self.last_at = Instant::now();
        }
    }

    fn close(&mut self, invocation: &Invocation, report: &mut TurnReport) -> Option<Tally> {
        report.session_total = Tally::default();
        let export = export(invocation, report.session.as_deref()?)?;
        read_export(&export, report);
        let cost: f64 = list(&export["messages"]).iter().filter_map(|message| dollars(&message["info"]["cost"])).sum();
        // It prices a model that it does not know at nothing.
        report.session_total.cost_usd = Some(cost).filter(|cost| *cost > 0.0);
        None
    }
}

/// Holds a read-only agent to that, where no sandbox does.
fn add_settings(command: &mut Command, invocation: &Invocation) {
    if invocation.restraint() == Some(Access::ReadOnly) {
        command.env("OPENCODE_PERMISSION", r#"{"edit":"deny","bash":"deny"}"#);
    }
}

/// Lifts the limit of a minute on a call over MCP, so that Rondo's own timeouts govern it.
fn allow_long_calls(command: &mut Command) -> Result<(), Failure> {
    let given = command.get_envs().find(|(name, _)| *name == SETTINGS).and_then(|(_, value)| value?.to_str());
    let mut settings =
        given.filter(|text| !text.is_empty()).map_or(Ok(json!({})), serde_json::from_str).unwrap_or_default();
    if !settings.is_object() || !matches!(settings["experimental"], Value::Null | Value::Object(_)) {
        return Err(Failure::new(Code::Setup, format!("{SETTINGS} must be a JSON object, without comments")));
    }
    settings["experimental"]["mcp_timeout"] = json!(24 * 60 * 60 * 1000);
    command.env(SETTINGS, settings.to_string());
    Ok(())
}

/// The session as OpenCode has stored it. Over the protocol it tells the tokens of the last call only, and not that
/// a reply was cut short.
fn export(invocation: &Invocation, session: &str) -> Option<Value> {
    // Into a file, since a long session is more than is kept of a program's output.
    let file = invocation.runner.scratch().join(".opencode-export");
    let mut shell = invocation.runner.command(Path::new("/bin/sh"));
    shell.args(["-c", r#"exec "$@" > "$0""#]).arg(&file).arg(invocation.program);
    let mut command = invocation.complete(shell);
    command.args(["export", session]);
    let options = Options { timeout: Some(Duration::from_secs(120)), aside: true, ..Options::default() };
    invocation.runner.run(command, options).ok()?;
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// Takes the session's tokens from its export, and whether its last reply ended at the limit on output tokens.
fn read_export(export: &Value, report: &mut TurnReport) {
    let replies =
        || list(&export["messages"]).iter().map(|message| &message["info"]).filter(|info| info["role"] == "assistant");
    let tokens = replies().map(|reply| {
        let count = |place: &str| reply["tokens"].pointer(place).and_then(Value::as_u64).unwrap_or(0);
        Tokens {
            input: count("/input").saturating_add(count("/cache/read")).saturating_add(count("/cache/write")),
            cached: count("/cache/read"),
            output: count("/output").saturating_add(count("/reasoning")),
        }
    });
    report.session_total.tokens = tokens.reduce(Tokens::plus);
    if replies().next_back().is_some_and(|reply| reply["finish"] == "length")
        && let Some(Ok(message)) = &mut report.end
    {
        *message = FinalMessage::Cut(message.text().into_owned());
    }
}

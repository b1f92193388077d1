//! OpenCode, through the Agent Client Protocol.

use std::collections::BTreeSet;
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
                add_subagents(&export, |session| self::export(invocation, session), &mut report);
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
        report.session_total.cost_usd = cost_in(&export);
        add_subagents(&export, |session| self::export(invocation, session), report);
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
    report.session_total.tokens = tokens_in(export);
    if replies_in(export).next_back().is_some_and(|reply| reply["finish"] == "length")
        && let Some(Ok(message)) = &mut report.end
    {
        *message = FinalMessage::Cut(message.text().into_owned());
    }
}

/// Adds what the subagents of a session have spent, at any depth. Each has a session of its own, which `export` gives.
fn add_subagents(session: &Value, export: impl Fn(&str) -> Option<Value>, report: &mut TurnReport) {
    let (mut due, mut counted) = (subagents_in(session), BTreeSet::new());
    while let Some(id) = due.pop() {
        // A later call can go on in the same session.
        if !counted.insert(id.clone()) {
            continue;
        }
        let Some(session) = export(&id) else {
            report.has_uncounted_call = true;
            report.note("`opencode export` failed for a subagent, so what that spent is unknown".into());
            continue;
        };
        let total = &mut report.session_total;
        total.tokens = total.tokens.into_iter().chain(tokens_in(&session)).reduce(Tokens::plus);
        total.cost_usd = match cost_in(&session) {
            Some(cost) => total.cost_usd.map(|so_far| so_far + cost),
            // A cost that leaves out a model with no price is not the cost.
            None if tokens_in(&session).is_some_and(|tokens| tokens != Tokens::default()) => None,
            None => total.cost_usd,
        };
        due.extend(subagents_in(&session));
    }
}

/// The sessions that the tool `task` has started in this one.
fn subagents_in(export: &Value) -> Vec<String> {
    let parts = list(&export["messages"]).iter().flat_map(|message| list(&message["parts"]));
    let calls = parts.filter(|part| part["tool"] == "task");
    calls.filter_map(|call| call["state"]["metadata"]["sessionId"].as_str()).map(String::from).collect()
}

fn replies_in(export: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list(&export["messages"]).iter().map(|message| &message["info"]).filter(|info| info["role"] == "assistant")
}

fn tokens_in(export: &Value) -> Option<Tokens> {
    let tokens = replies_in(export).map(|reply| {
        let count = |place: &str| reply["tokens"].pointer(place).and_then(Value::as_u64).unwrap_or(0);
        Tokens {
            input: count("/input").saturating_add(count("/cache/read")).saturating_add(count("/cache/write")),
            cached: count("/cache/read"),
            output: count("/output").saturating_add(count("/reasoning")),
        }
    });
    tokens.reduce(Tokens::plus)
}

fn cost_in(export: &Value) -> Option<f64> {
    let cost: f64 = replies_in(export).filter_map(|reply| dollars(&reply["cost"])).sum();
    // It prices a model that it does not know at nothing.
    Some(cost).filter(|cost| *cost > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(input: u64, subagents: &[&str]) -> Value {
        let calls = subagents.iter().map(|id| json!({"tool": "task", "state": {"metadata": {"sessionId": id}}}));
        let info = json!({"role": "assistant", "cost": 0.5, "tokens": {"input": input}});
        json!({"messages": [{"info": info, "parts": Vec::from_iter(calls)}]})
    }

    #[test]
    fn each_subagent_counts_once_at_any_depth_and_one_that_cannot_be_exported_is_unknown() {
        let export = |id: &str| match id {
            "child" => Some(session(20, &["grandchild"])),
            "grandchild" => Some(session(300, &[])),
            _ => None,
        };
        for (subagents, is_unknown) in [(["child", "child"], false), (["child", "lost"], true)] {
            let (own, mut report) = (session(1, &subagents), TurnReport::default());
            report.session_total = Tally { tokens: tokens_in(&own), cost_usd: cost_in(&own) };
            add_subagents(&own, export, &mut report);
            let Tally { tokens, cost_usd } = report.session_total;
            assert_eq!((tokens.unwrap().input, cost_usd, report.has_uncounted_call), (321, Some(1.5), is_unknown));
        }
    }
}

//! Codex, through `codex exec`.

use std::process::Command;

use jiff::ZonedDateTime;
use jiff::civil::{DateTime, Time};
use rondo_machine::Failure;
use rondo_sandbox::process::Stdin;
use rondo_spec::activity::Access;
use serde_json::{Value, json};

use super::codex_records::Records;
use super::interface::{Interface, Meter};
use super::invocation::Invocation;
use super::{
    Driver, Listens, Route, codex_sandbox, codex_servers, content_text, list, session_id, subject, text, tokens,
};
use crate::answer::FinalMessage;
use crate::mcp_servers::{Server, Transport, left_out};
use crate::refusal::{Refusal, Reset};
use crate::report::{AgentError, Tokens, TurnReport};
use crate::transcript::Event;

/// The driver for Codex.
pub const DRIVER: Driver = Driver {
    run,
    interface: Some(interface),
    session_files: Some("sessions"),
    listens: Listens::AfterToolCall,
    package: Some("@openai/codex"),
    login: "run `codex login`, or list CODEX_API_KEY under `[execution] env.pass`",
    reports_cost: false,
    counts_live: true,
    reports_when_interrupted: false,
    keys: &["CODEX_API_KEY", "OPENAI_API_KEY"],
    routes: &[Route { switches: &["OPENAI_BASE_URL"], companions: &["CODEX_API_KEY", "OPENAI_API_KEY"] }],
};

/// Runs one turn. Where Codex refuses to begin without its own sandbox, or with a server of the repository's, it is
/// started again as it wants.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let prompt = invocation.prompt()?;
    let (mut servers, unspoken): (Vec<_>, Vec<_>) =
        invocation.servers.iter().cloned().partition(|server| !matches!(server.transport, Transport::Sse(_)));
    let mut notes: Vec<_> = unspoken.iter().map(|server| left_out(&server.name, "Codex does not speak SSE")).collect();
    let mut own_sandbox = invocation.restraint();
    if own_sandbox.is_some() {
        codex_sandbox::require_working(invocation)?;
    }
    loop {
        let mut report = run_once(invocation, command(invocation, own_sandbox, &servers), &prompt);
        let said = report.said_instead_of_beginning().unwrap_or_default();
        if own_sandbox.is_none() && said.contains(codex_sandbox::REQUIRED) {
            codex_sandbox::require_working(invocation).map_err(|failure| {
                let message = format!("{}; a policy forbids it to do without one", failure.message);
                Failure { message, ..failure }
            })?;
            own_sandbox = Some(invocation.envelope.agent.access);
            notes.push("a policy requires Codex's own sandbox, so it runs inside Rondo's".into());
            continue;
        }
        let faults: Vec<_> = servers
            .iter()
            .filter_map(|server| Some((server.name.clone(), codex_servers::fault_of(&server.name, said)?)))
            .collect();
        if faults.is_empty() {
            report.notes.extend(notes);
            return Ok(report);
        }
        for (name, why) in faults {
            servers.retain(|server| server.name != name);
            notes.push(left_out(&name, &why));
        }
    }
}

fn run_once(invocation: &Invocation, command: Command, prompt: &str) -> TurnReport {
    let mut stream = Stream::default();
    let mut records = invocation.state_folder().map(|home| Records::under(&home));
    let (mut report, finished) = invocation.follow(command, Stdin::Bytes(prompt.into()), |event, report| {
        stream.read(event, report);
        if let Some(records) = &mut records {
            records.catch_up(report);
        }
    });
    // It drops a server that a company does not allow, and says nothing.
    if report.has_spoken && invocation.runner.mcp_server().is_some() && !invocation.runner.mcp_connected() {
        report.note("Codex's settings allow no MCP server of Rondo's, so the agent had none of its tools".into());
    }
    report.settle(invocation.name(), &finished);
    report
}

/// The command line for a turn. A resumed session remembers none of these flags, so all are given every time.
fn command(invocation: &Invocation, own_sandbox: Option<Access>, servers: &[Server]) -> Command {
    let mut command = invocation.command();
    command.args(["exec", "--json", "--skip-git-repo-check"]);
    add_settings(&mut command, invocation, own_sandbox, servers);
    command.args(invocation.conversation.session.iter().flat_map(|session| ["resume", session])).arg("-");
    command
}

/// Opens `session` for a person. A daemon would run its commands outside this sandbox.
fn interface(invocation: &Invocation, session: &str) -> Interface {
    let mut command = invocation.command();
    command.args(["resume", session, "--no-daemon"]);
    if invocation.runner.is_confined() {
        // It would ask whether to trust the folder, and fail to save the answer, since its settings are read-only.
        let folder = json!(invocation.runner.folder().to_string_lossy());
        command.args(["-c", &format!(r#"projects={{{folder}={{trust_level="trusted"}}}}"#)]);
    }
    let mut servers = invocation.servers.clone();
    servers.retain(|server| !matches!(server.transport, Transport::Sse(_)));
    add_settings(&mut command, invocation, invocation.restraint(), &servers);
    Interface { command, meter: Box::new(invocation.state_folder().map(|home| Records::under(&home))) }
}

impl Meter for Option<Records> {
    fn read(&mut self, _: &Invocation, report: &mut TurnReport) {
        if let Some(records) = self {
            records.catch_up(report);
        }
    }
}

/// Adds the folder, the model, the sandbox and the MCP servers, which are the same for a turn and for a person.
fn add_settings(command: &mut Command, invocation: &Invocation, own_sandbox: Option<Access>, servers: &[Server]) {
    // A resumed session would run its commands in the folder where it began.
    command.arg("--cd").arg(invocation.runner.folder());
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    // These values are written alike in JSON and in TOML.
    let mut settings = vec![("approval_policy".to_owned(), json!("never"))];
    settings.extend(invocation.crew().effort.map(|effort| ("model_reasoning_effort".into(), json!(effort))));
    codex_sandbox::add_flags(command, invocation, own_sandbox);
    codex_servers::add_own(command, invocation.runner.mcp_server().unwrap_or_default());
    codex_servers::add_declared(command, servers);
    for (key, value) in settings {
        command.args(["-c", &format!("{key}={value}")]);
    }
}

/// Reads the events that Codex prints.
#[derive(Default)]
pub(super) struct Stream {
    last_message: String,
    refused_before: bool,
}

impl Stream {
    /// Adds one event to the report.
    pub(super) fn read(&mut self, event: &Value, report: &mut TurnReport) {
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            ("thread.started", _) => report.session = session_id(&event["thread_id"]),
            ("item.completed", "agent_message") => {
                self.last_message = text(&item["text"]).into();
                report.add(Event::Message { text: self.last_message.clone() });
            }
            ("item.completed", "reasoning") => report.add(Event::Reasoning { text: text(&item["text"]).into() }),
            ("item.completed", "error") => {
                if let Some(failure) = codex_sandbox::overruled(text(&item["message"])) {
                    report.abort(AgentError::Failed(failure));
                }
            }
            (stage @ ("item.started" | "item.completed"), _) => tool(item, stage == "item.completed", report),
            ("error", _) => {
                let said = text(&event["message"]);
                if said.starts_with("Reconnecting") {
                    report.add(Event::Retry { reason: said.into() });
                }
                // The first retry may be the one that renews a login.
                if let fault @ AgentError::Refused(Refusal::Authentication(_)) = classify(said, &ZonedDateTime::now())
                    && std::mem::replace(&mut self.refused_before, true)
                {
                    report.abort(fault);
                }
            }
            ("turn.completed", _) => {
                report.session_total.tokens = usage(&event["usage"]);
                report.end.get_or_insert(Ok(FinalMessage::Text(std::mem::take(&mut self.last_message))));
            }
            ("turn.failed", _) => report.fail(classify(text(&event["error"]["message"]), &ZonedDateTime::now())),
            _ => {}
        }
    }
}

/// Adds the start or the end of an item to the report, if it is a call of a tool.
fn tool(item: &Value, has_ended: bool, report: &mut TurnReport) {
    let id = text(&item["id"]).to_owned();
    let paths: Vec<_> = list(&item["changes"]).iter().map(|change| text(&change["path"])).collect();
    let (name, subject, input, output) = match text(&item["type"]) {
        "command_execution" => {
            ("shell", text(&item["command"]).into(), Value::Null, text(&item["aggregated_output"]).into())
        }
        "file_change" => ("apply_patch", paths.join(" "), item["changes"].clone(), String::new()),
        "web_search" => ("web_search", text(&item["query"]).into(), Value::Null, String::new()),
        "mcp_tool_call" => {
            let output = content_text(&item["result"]["content"]) + text(&item["error"]["message"]);
            (text(&item["tool"]), subject(&item["arguments"]), item["arguments"].clone(), output)
        }
        "collab_tool_call" => {
            (text(&item["tool"]), text(&item["prompt"]).into(), Value::Null, item["agents_states"].to_string())
        }
        _ => return,
    };
    if !report.open_calls.contains(&id) {
        report.add(Event::ToolCall { id: id.clone(), name: name.into(), subject, input });
    }
    if !has_ended {
        return;
    }
    let failed = matches!(text(&item["status"]), "failed" | "declined");
    report.add(Event::ToolResult { id, failed, exit_code: item["exit_code"].as_i64(), output });
    if item["status"] == "declined" {
        report.add(Event::Denial { reason: format!("Codex did not allow {name}") });
    }
    for path in paths.into_iter().filter(|_| !failed) {
        report.add(Event::FileEdit { path: path.into() });
    }
}

/// The token counts in a usage record.
pub(super) fn usage(usage: &Value) -> Option<Tokens> {
    tokens(usage, &["input_tokens"], "cached_input_tokens", "output_tokens")
}

/// Sorts a failure by its words, since Codex reports failures only as prose.
pub(super) fn classify(said: &str, now: &ZonedDateTime) -> AgentError {
    let lower = said.to_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let status = if has(&["401 unauthorized", "missing environment variable", "sign in again"]) {
        Some(401)
    } else if has(&["quota exceeded", "402 payment required"]) {
        Some(402)
    } else if has(&["status 529", "status: 529"]) {
        Some(529)
    } else if has(&["400 bad request", "invalid_request_error"]) && !has(&["429"]) {
        Some(400)
    } else {
        None
    };
    match Refusal::read(status, said, reset_time(&lower, now).map(Reset::At)) {
        Some(refusal) => AgentError::Refused(refusal),
        None => AgentError::failed(format!("Codex failed: {said}")),
    }
}

/// Reads "try again at 8:20 pm" or "try again at dec 29th, 2026 7:40 am", both in local time.
fn reset_time(said: &str, now: &ZonedDateTime) -> Option<i64> {
    let when = said.split_once("try again at ")?.1.split('.').next()?;
    let local = match when.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => now.date().to_datetime(Time::strptime("%I:%M %p", when).ok()?),
    };
    Some(local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_millisecond())
}

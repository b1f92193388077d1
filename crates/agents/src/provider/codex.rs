//! Codex, through `codex exec`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use jiff::ZonedDateTime;
use jiff::civil::{DateTime, Time};
use rondo_machine::Failure;
use rondo_spec::activity::Access;
use serde_json::{Value, json};

use super::invocation::{Invocation, SERVER};
use super::{Driver, State, list, session_id, text, tokens};
use crate::answer::FinalMessage;
use crate::report::{AgentError, Tokens, TurnReport};

/// Where Codex keeps its login and sessions.
const HOME: State = State { variable: "CODEX_HOME", default: ".codex", path: "" };

/// The driver for Codex.
pub const DRIVER: Driver = Driver {
    run,
    package: Some("@openai/codex"),
    login: "run `codex login`, or list CODEX_API_KEY under `[execution] env.pass`",
    state: &[HOME],
    has_permission_modes: true,
    reports_cost: false,
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let mut stream = Stream::default();
    let (mut report, finished) =
        invocation.follow(command(invocation), invocation.prompt()?, |event, report| stream.read(event, report));
    if report.session_total.tokens.is_none()
        && let Some(session) = &report.session
        && let Some(home) = HOME.find(invocation.crew())
    {
        report.session_total.tokens = recorded_tokens(&home, session);
    }
    report.settle(invocation.name(), &finished);
    Ok(report)
}

/// The command line for a turn. A resumed session remembers none of these flags, so all are given every time.
fn command(invocation: &Invocation) -> Command {
    let mut command = invocation.command();
    command.args(["exec", "--json", "--skip-git-repo-check"]);
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    // These values are written alike in JSON and in TOML.
    let mut settings = vec![("approval_policy".to_owned(), json!("never"))];
    settings.extend(invocation.crew().effort.map(|effort| ("model_reasoning_effort".into(), json!(effort))));
    match invocation.restraint() {
        // Inside Rondo's sandbox a second one would only take away the build caches and the tool socket.
        None => command.args(["--sandbox", "danger-full-access"]),
        Some(Access::ReadOnly) => command.args(["--sandbox", "read-only"]),
        Some(Access::Write) => {
            let keys = ["network_access", "exclude_slash_tmp"];
            settings.extend(keys.map(|key| (format!("sandbox_workspace_write.{key}"), json!(true))));
            command.args(["--sandbox", "workspace-write", "--add-dir"]).arg(invocation.runner.scratch())
        }
    };
    if let Some([program, args @ ..]) = invocation.runner.mcp_server() {
        let server = [
            ("command", json!(program)),
            ("args", json!(args)),
            ("required", json!(true)),
            ("default_tools_approval_mode", json!("approve")),
            // Rondo's own timeouts govern a long call.
            ("tool_timeout_sec", json!(24 * 60 * 60)),
        ];
        settings.extend(server.map(|(key, value)| (format!("mcp_servers.{SERVER}.{key}"), value)));
    }
    for (key, value) in settings {
        command.args(["-c", &format!("{key}={value}")]);
    }
    command.args(invocation.conversation.session.iter().flat_map(|session| ["resume", session])).arg("-");
    command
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
            ("item.started", "command_execution") => report.activity.push(format!("run {}", text(&item["command"]))),
            ("item.started", "mcp_tool_call") => report.activity.push(format!("call {}", text(&item["tool"]))),
            ("item.completed", "file_change") => {
                let paths = list(&item["changes"]).iter().map(|change| text(&change["path"]));
                report.activity.extend(paths.map(|path| format!("edit {path}")));
            }
            ("item.completed", "agent_message") => {
                self.last_message = text(&item["text"]).into();
                report.activity.push(self.last_message.clone());
            }
            ("error", _) => {
                let said = text(&event["message"]);
                report.activity.push(said.into());
                // The first retry may be the one that renews a login.
                if let fault @ AgentError::Authentication(_) = classify(said, &ZonedDateTime::now())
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

/// The token counts in a usage record.
fn usage(usage: &Value) -> Option<Tokens> {
    tokens(usage, &["input_tokens"], "output_tokens")
}

/// Sorts a failure by its words, since Codex reports failures only as prose.
pub(super) fn classify(said: &str, now: &ZonedDateTime) -> AgentError {
    let lower = said.to_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    if has(&["401 unauthorized", "missing environment variable", "sign in again"]) {
        AgentError::Authentication(said.into())
    } else if has(&["usage limit", "429 too many requests", "rate limit reached"]) {
        AgentError::Quota { until: reset_time(&lower, now) }
    } else if has(&["quota exceeded"]) {
        AgentError::unpaid(said)
    } else {
        AgentError::failed(format!("Codex failed: {said}"))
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

/// The tokens in the session's own record. A turn that does not complete prints no usage.
fn recorded_tokens(home: &Path, session: &str) -> Option<Tokens> {
    let ending = format!("{session}.jsonl");
    let mut files = ignore::WalkBuilder::new(home.join("sessions")).standard_filters(false).build().flatten();
    let record = files.find(|entry| entry.file_name().to_string_lossy().ends_with(&ending))?;
    let lines = BufReader::new(File::open(record.path()).ok()?).lines().map_while(Result::ok);
    let totals = lines.filter(|line| line.contains("total_token_usage")).filter_map(|line| {
        usage(serde_json::from_str::<Value>(&line).ok()?.pointer("/payload/info/total_token_usage")?)
    });
    totals.last()
}

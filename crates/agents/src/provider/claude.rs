//! Claude Code, through `claude -p`.

use std::process::Command;

use rondo_machine::Failure;
use rondo_spec::activity::Access;
use serde_json::{Value, json};

use super::invocation::{Invocation, SERVER};
use super::{Driver, State, dollars, list, session_id, text, tokens};
use crate::answer::FinalMessage;
use crate::report::{AgentError, Tally, Tokens, TurnReport};

/// The driver for Claude Code.
pub const DRIVER: Driver = Driver {
    run,
    package: Some("@anthropic-ai/claude-code"),
    login: "run `claude auth login`, or list ANTHROPIC_API_KEY under `[execution] env.pass`",
    state: &[
        State { variable: "CLAUDE_CONFIG_DIR", default: ".claude", path: "" },
        State { variable: "CLAUDE_CONFIG_DIR", default: "", path: ".claude.json" },
    ],
    has_permission_modes: true,
    reports_cost: true,
};

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let mut stream = Stream::default();
    let (mut report, finished) =
        invocation.follow(command(invocation), invocation.prompt()?, |event, report| stream.read(event, report));
    report.settle(invocation.name(), &finished);
    Ok(report)
}

/// The command line for a turn. A resumed session remembers none of these flags, so all are given every time.
fn command(invocation: &Invocation) -> Command {
    let mut command = invocation.command();
    command.args(["-p", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]);
    command.arg("--add-dir").arg(invocation.runner.scratch()).env("CLAUDE_CODE_TMPDIR", invocation.runner.scratch());
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    command.args(invocation.crew().effort.iter().flat_map(|effort| ["--effort", effort.name()]));
    command.args(invocation.conversation.session.iter().flat_map(|session| ["--resume", session]));

    // Named permissions work as root, where skipping all permissions is refused.
    command.args(match invocation.envelope.agent.access {
        Access::Write => ["--permission-mode", "acceptEdits", "--disallowedTools", "EnterWorktree"],
        Access::ReadOnly => ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob,Bash"],
    });
    // Unless it is allowed, Bash runs only commands that Claude Code knows to be read-only, such as `git diff`.
    let own = if invocation.restraint() == Some(Access::ReadOnly) { "Read" } else { "Read,Bash,WebFetch,WebSearch" };
    command.args(["--allowedTools", &format!("{own},mcp__{SERVER}")]);

    if let Some([program, args @ ..]) = invocation.runner.mcp_server() {
        let servers = json!({"mcpServers": {SERVER: {"command": program, "args": args}}});
        command.args(["--mcp-config", &servers.to_string()]).env("ENABLE_TOOL_SEARCH", "false");
    }
    command
}

/// Reads the events that Claude Code prints.
#[derive(Default)]
pub(super) struct Stream {
    /// The id of the last message counted. Each block of a message is an event that repeats the message's usage.
    last_message: String,
    /// The kind of the API error that the last message stood for.
    api_error: String,
    /// When the quota that refused a request is reset, in seconds since the epoch.
    resets_at: Option<i64>,
}

impl Stream {
    /// Adds one event to the report.
    pub(super) fn read(&mut self, event: &Value, report: &mut TurnReport) {
        match (text(&event["type"]), text(&event["subtype"])) {
            ("system", "init") => {
                report.session = session_id(&event["session_id"]);
                let server = list(&event["mcp_servers"]).iter().find(|server| server["name"] == SERVER);
                if server.is_some_and(|server| server["status"] == "failed") {
                    report.abort(AgentError::no_tools("Claude Code could not start the MCP server"));
                }
            }
            // The first retry may be the one that renews a login.
            ("system", "api_retry")
                if event["error"] == "authentication_failed" && event["attempt"].as_u64() > Some(1) =>
            {
                report.abort(AgentError::Authentication("the API refused its credentials".into()));
            }
            ("system", "api_retry") => report.activity.push(format!("retrying after {}", text(&event["error"]))),
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                self.resets_at = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
            }
            ("assistant", _) => self.message(event, report),
            ("result", _) => self.result(event, report),
            _ => {}
        }
    }

    /// Takes in a block of one of the model's messages.
    fn message(&mut self, event: &Value, report: &mut TurnReport) {
        let message = &event["message"];
        self.api_error = text(&event["error"]).into();
        // Counted in case the run is ended before its result.
        let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        if self.last_message != text(&message["id"])
            && let Some(used) = tokens(&message["usage"], &inputs, "output_tokens")
        {
            self.last_message = text(&message["id"]).into();
            report.spent.tokens = Some(used.plus(report.spent.tokens.unwrap_or_default()));
        }
        for block in list(&message["content"]) {
            let subjects = ["command", "file_path", "pattern", "url", "description"];
            let subject = subjects.iter().find_map(|key| block["input"][key].as_str()).unwrap_or_default();
            match text(&block["type"]) {
                "text" => report.activity.push(text(&block["text"]).into()),
                "tool_use" => report.activity.push(format!("{} {subject}", text(&block["name"]))),
                _ => {}
            }
        }
    }

    /// Takes in the event that ends the turn.
    fn result(&self, event: &Value, report: &mut TurnReport) {
        let models = || event["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        let inputs = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
        let total = models().filter_map(|model| tokens(model, &inputs, "outputTokens")).reduce(Tokens::plus);
        // For a model that it does not know, Claude Code makes up a cost.
        let is_priced = models().all(|model| model["costBasis"] != "unknown");
        let tally = Tally { tokens: total, cost_usd: dollars(&event["total_cost_usd"]).filter(|_| is_priced) };
        match total {
            Some(_) => report.session_total = tally,
            None => report.spent.cost_usd = tally.cost_usd,
        }

        // `subtype` alone says `success` even after an API error.
        if event["is_error"] != true && event["subtype"] == "success" {
            if !report.is_hopeless {
                report.end = Some(Ok(FinalMessage::Text(text(&event["result"]).into())));
            }
            return;
        }
        let said = [&event["result"], &event["errors"][0], &event["subtype"]].into_iter().find_map(Value::as_str);
        let said = said.unwrap_or("no reason given");
        report.fail(match (self.api_error.as_str(), event["api_error_status"].as_u64()) {
            ("authentication_failed", _) | (_, Some(401)) => AgentError::Authentication(said.into()),
            ("billing_error", _) => AgentError::unpaid(said),
            ("rate_limit", _) | (_, Some(429)) => {
                AgentError::Quota { until: self.resets_at.map(|s| s.saturating_mul(1000)) }
            }
            _ if said.starts_with("Prompt is too long") => AgentError::too_long(said),
            _ => AgentError::failed(format!("Claude Code failed: {said}")),
        });
    }
}

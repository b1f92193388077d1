//! Claude Code, through `claude -p`.

use std::process::Command;

use rondo_machine::Failure;
use rondo_spec::activity::Access;
use serde_json::{Value, json};

use super::claude_dialogue::Dialogue;
use super::claude_meter::SessionMeter;
use super::claude_stream::Stream;
use super::interface::Interface;
use super::invocation::{Invocation, SERVER};
use super::{Driver, Listens, Route, claude_interface, list, state_folder, text};
use crate::envelope::worded;
use crate::mcp_servers::left_out;
use crate::report::TurnReport;
use crate::transcript::Event;

/// The driver for Claude Code.
pub const DRIVER: Driver = Driver {
    run,
    interface: Some(interface),
    session_files: Some(SESSIONS),
    listens: Listens::WhileRunning,
    package: Some("@anthropic-ai/claude-code"),
    login: "run `claude auth login`, or list ANTHROPIC_API_KEY under `[execution] env.pass`",
    reports_cost: true,
    counts_live: true,
    reports_when_interrupted: true,
    keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    routes: &[
        Route {
            switches: &["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS"],
            companions: &[
                "AWS_",
                "ANTHROPIC_BEDROCK_",
                "ANTHROPIC_AWS_",
                "CLAUDE_CODE_SKIP_",
                "ANTHROPIC_MODEL",
                "ANTHROPIC_DEFAULT_",
            ],
        },
        Route {
            switches: &["CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"],
            companions: &[
                "ANTHROPIC_VERTEX_",
                "ANTHROPIC_GOOGLE_CLOUD_",
                "CLOUD_ML_REGION",
                "VERTEX_REGION_",
                "GOOGLE_APPLICATION_CREDENTIALS",
                "GOOGLE_CLOUD_",
                "CLAUDE_CODE_SKIP_",
                "ANTHROPIC_MODEL",
                "ANTHROPIC_DEFAULT_",
            ],
        },
        Route {
            switches: &["CLAUDE_CODE_USE_FOUNDRY"],
            companions: &["ANTHROPIC_FOUNDRY_", "AZURE_", "CLAUDE_CODE_SKIP_", "ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_"],
        },
        Route {
            switches: &["ANTHROPIC_BASE_URL"],
            companions: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"],
        },
    ],
};

/// The folder of its session files, in its state folder.
const SESSIONS: &str = "projects";

/// What the model is told, since its turn lasts until all that it started has ended.
const BACKGROUND_RULE: &str = "Before your final message, stop any server or watcher that you left in the background.";

/// What the model is told, since a company's settings may keep Rondo's MCP server from it.
const TOOLS_RULE: &str = "If you have no tools of the MCP server `rondo`, use them through Bash: `rondo tool list --json`, \
                          and `rondo tool call NAME JSON`.";
/// What Claude Code says as it exits, where a company alone chooses the MCP servers.
const MANAGED: [&str; 2] = ["enterprise MCP config", "--mcp-config is disabled by your organization"];

/// Who chooses the MCP servers.
#[derive(Clone, Copy, PartialEq)]
enum Servers {
    Rondo,
    Company,
}

/// Runs one turn.
fn run(invocation: &Invocation) -> Result<TurnReport, Failure> {
    let prompt = invocation.prompt()?;
    let sessions = state_folder(invocation.crew(), invocation.runner).map(|folder| folder.join(SESSIONS));
    let conversation = &invocation.conversation;
    let earlier = sessions.zip(conversation.session.as_deref()).filter(|_| !conversation.has_counted_interface);
    let has_lost_calls = earlier.is_some_and(|(folder, session)| claude_interface::has_lost_calls(&folder, session));
    let mut report = run_with(invocation, &prompt, Servers::Rondo);
    if report.said_instead_of_beginning().is_some_and(|said| MANAGED.iter().any(|words| said.contains(words))) {
        report = run_with(invocation, &prompt, Servers::Company);
    }
    if has_lost_calls {
        report.has_uncounted_call = true;
        report.note("Claude Code's interface was closed before it saved what it had spent, so that is unknown".into());
    }
    Ok(report)
}

fn run_with(invocation: &Invocation, prompt: &str, servers: Servers) -> TurnReport {
    let mut stream = Stream::with_cost_limit(cost_limit(invocation));
    let (mut dialogue, stdin) = Dialogue::begin(prompt, invocation.runner.folder());
    let (mut report, mut finished) = invocation.follow(command(invocation, servers), stdin, |event, report| {
        stream.read(event, report);
        dialogue.read(event, report);
        // Until it has begun, it may yet be started again.
        if event.is_null() && report.session.is_some() && dialogue.is_open() {
            invocation.mailbox.take_new().iter().for_each(|message| dialogue.say(&worded(message)));
        }
        if event["subtype"] == "init" {
            note_missing_servers(invocation, list(&event["mcp_servers"]), report);
        }
    });
    if let Ok(finished) = &mut finished {
        stream.close(&mut report, finished);
    }
    report.settle(invocation.name(), &finished);
    report
}

/// Notes the servers that Claude Code was to have and that are not among those which it has `loaded`.
fn note_missing_servers(invocation: &Invocation, loaded: &[Value], report: &mut TurnReport) {
    let status = |name: &str| loaded.iter().find(|server| server["name"] == name).map(|server| text(&server["status"]));
    if invocation.runner.mcp_server().is_some() && status(SERVER).is_none() {
        report.note("Claude Code's settings allow no MCP server of Rondo's, so it is told to use `rondo tool`".into());
    }
    for server in &invocation.servers {
        match status(&server.name) {
            None => report.note(left_out(&server.name, "Claude Code's settings do not allow it")),
            Some("failed") => report.note(left_out(&server.name, "it did not start, or could not be reached")),
            Some("needs-auth") => report.note(left_out(&server.name, "it needs a login")),
            Some(_) => {}
        }
    }
}

/// The cost at which Claude Code is to stop by itself. With a price, Rondo follows the cost: Claude Code would go by a
/// made-up one for a model that it does not know.
fn cost_limit(invocation: &Invocation) -> Option<f64> {
    let usd = invocation.runner.share().cost_usd.filter(|_| invocation.crew().price.is_none())?;
    Some(((usd * 1e6).round() / 1e6).max(1e-6))
}

/// The command line for a turn. A resumed session remembers none of these flags, so all are given every time.
fn command(invocation: &Invocation, servers: Servers) -> Command {
    let mut command = invocation.command();
    command.args(["-p", "--output-format", "stream-json", "--verbose"]);
    command.args(["--input-format", "stream-json", "--permission-prompt-tool", "stdio", "--include-hook-events"]);
    command.arg("--add-dir").arg(invocation.runner.scratch());
    // Only the partial messages tell how much each call wrote.
    command.arg("--include-partial-messages");
    let rules: Vec<_> =
        [BACKGROUND_RULE].into_iter().chain(invocation.runner.mcp_server().map(|_| TOOLS_RULE)).collect();
    command.args(["--append-system-prompt", &rules.join("\n")]);
    // Rondo's own timeouts govern a subagent, which would otherwise be stopped after ten minutes.
    command.env("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS", "0");
    command.args(cost_limit(invocation).map(|usd| format!("--max-budget-usd={usd}")));
    command.args(invocation.conversation.session.iter().flat_map(|session| ["--resume", session]));
    add_settings(command, invocation, servers)
}

/// Opens `session` for a person.
fn interface(invocation: &Invocation, session: &str) -> Interface {
    let mut command = invocation.command();
    command.args(["--resume", session]);
    if let Some(folder) = invocation.runner.private_state_folder()
        && let Err(error) = claude_interface::approve_key(folder, &command)
    {
        invocation.runner.record(Event::Note { text: format!("cannot approve the crew's key beforehand: {error}") });
    }
    let sessions = invocation.state_folder().unwrap_or_default().join(SESSIONS);
    let mut meter = SessionMeter::new(&sessions, session);
    if cost_limit(invocation).is_some() {
        meter.follow_cost(&mut command, invocation.runner.scratch());
    }
    Interface { command: add_settings(command, invocation, Servers::Rondo), meter: Box::new(meter) }
}

/// Adds the model, the permissions and the MCP servers, which are the same for a turn and for a person.
fn add_settings(mut command: Command, invocation: &Invocation, servers: Servers) -> Command {
    command.env("CLAUDE_CODE_TMPDIR", invocation.runner.scratch());
    command.args(invocation.crew().model.iter().map(|model| format!("--model={model}")));
    command.args(invocation.crew().effort.iter().flat_map(|effort| ["--effort", effort.name()]));

    // Named permissions work as root, where skipping all permissions is refused.
    command.args(match invocation.envelope.agent.access {
        Access::Write => ["--permission-mode", "acceptEdits", "--disallowedTools", "EnterWorktree,AskUserQuestion"],
        Access::ReadOnly => ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob,Bash"],
    });
    // Unless it is allowed, Bash runs only commands that Claude Code knows to be read-only, such as `git diff`.
    let own = if invocation.restraint() == Some(Access::ReadOnly) { "Read" } else { "Read,Bash,WebFetch,WebSearch" };
    let mut allowed = format!("{own},Bash(rondo tool:*),mcp__{SERVER}");
    // The company's own servers may have the same names.
    if servers == Servers::Rondo {
        allowed.extend(invocation.servers.iter().map(|server| format!(",mcp__{}", server.name)));
    }
    command.args(["--allowedTools", &allowed]);

    if servers == Servers::Company {
        return command;
    }
    command.arg("--strict-mcp-config");
    if let Some([program, args @ ..]) = invocation.runner.mcp_server() {
        let servers = json!({"mcpServers": {SERVER: {"command": program, "args": args}}});
        command.args(["--mcp-config", &servers.to_string()]).env("ENABLE_TOOL_SEARCH", "false");
    }
    if let Some(file) = invocation.servers_file() {
        command.arg("--mcp-config").arg(file).env("ENABLE_TOOL_SEARCH", "false");
    }
    command
}

//! Hands MCP servers to Codex, which takes them only as settings on its command line.

use std::process::Command;

use serde_json::{Value, json};

use super::invocation::SERVER;
use crate::mcp_servers::{Address, Program, Server, Transport};

/// How long a repository's server has to start, in seconds. Its package may have to be fetched first.
const STARTUP_SECONDS: u32 = 60;

/// Adds Rondo's own server, which `relay` starts.
pub(super) fn add_own(command: &mut Command, relay: &[String]) {
    if let [program, args @ ..] = relay {
        add(command, SERVER, [("command", json!(program)), ("args", json!(args))]);
    }
}

/// Adds the repository's servers. One that Codex would reach over SSE must not be among them.
pub(super) fn add_declared(command: &mut Command, servers: &[Server]) {
    // Codex gives a server almost no variables unless they are named, and so no proxy either.
    let mut inherited: Vec<_> = command.get_envs().filter_map(|(name, _)| name.to_str()).map(String::from).collect();
    inherited.extend(SANDBOX_VARIABLES.map(String::from));
    // Any user of the machine can read a command line, so values travel in variables. Under their own names they could
    // steer Codex itself.
    let mut count = 0;
    let mut carry = |command: &mut Command, value: &str| {
        count += 1;
        let carrier = format!("RONDO_MCP_{count}");
        command.env(&carrier, value);
        carrier
    };
    for Server { name, transport } in servers {
        match transport {
            Transport::Stdio(Program { command: program, args, env }) => {
                let (mut names, mut script) = (inherited.clone(), String::new());
                for (variable, value) in env {
                    let carrier = carry(command, value);
                    script += &format!("export {variable}=\"${carrier}\"; ");
                    names.push(carrier);
                }
                let mut words: Vec<&str> = [program].into_iter().chain(args).map(String::as_str).collect();
                if !env.is_empty() {
                    script += r#"exec "$0" "$@""#;
                    words.splice(..0, ["/bin/sh", "-c", &script]);
                }
                let settings = [("command", json!(words[0])), ("args", json!(words[1..])), ("env_vars", json!(names))];
                add(command, name, settings);
            }
            Transport::Http(Address { url, headers }) | Transport::Sse(Address { url, headers }) => {
                let pairs: Vec<_> = headers
                    .iter()
                    .map(|(header, value)| format!("{}={}", json!(header), json!(carry(command, value))))
                    .collect();
                command.args(["-c", &format!("mcp_servers.{name}.env_http_headers={{{}}}", pairs.join(","))]);
                add(command, name, [("url", json!(url))]);
            }
        }
        command.args(["-c", &format!("mcp_servers.{name}.startup_timeout_sec={STARTUP_SECONDS}")]);
    }
}

/// What a sandbox sets for its proxy, after the command has been put together.
const SANDBOX_VARIABLES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// Adds a server with these settings, whose values are written alike in JSON and in TOML.
fn add(command: &mut Command, name: &str, settings: impl IntoIterator<Item = (&'static str, Value)>) {
    let common = [
        // Otherwise Codex begins without a slow server, and says nothing of one that fails.
        ("required", json!(true)),
        ("default_tools_approval_mode", json!("approve")),
        // Rondo's own timeouts govern a long call.
        ("tool_timeout_sec", json!(24 * 60 * 60)),
    ];
    for (key, value) in settings.into_iter().chain(common) {
        command.args(["-c", &format!("mcp_servers.{name}.{key}={value}")]);
    }
}

/// Why Codex cannot use the server `name`, if that is what it `said` as it refused to begin.
pub(super) fn fault_of(name: &str, said: &str) -> Option<String> {
    if said.contains(&format!("`mcp_servers.{name}`")) {
        return Some("Codex's own settings have another kind of server under that name".into());
    }
    let (_, failures) = said.rsplit_once("required MCP servers failed to initialize:")?;
    let (_, why) = failures.split_once(&format!(" {name}: "))?;
    Some(format!("it did not start, or could not be reached: {}", why.lines().next().unwrap_or_default()))
}

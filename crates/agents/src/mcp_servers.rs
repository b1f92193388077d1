//! The MCP servers that a repository declares in `.mcp.json`, in terms common to all providers.

use std::collections::BTreeMap;

use rondo_spec::{Object, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name under which agents know Rondo's own MCP server.
pub(crate) const OWN: &str = "rondo";

/// The servers of one or more files by name, as they are written there.
#[derive(Debug, Default)]
pub struct DeclaredServers(BTreeMap<String, Value>);

/// A server that an agent is to get.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Server {
    /// Only letters, digits, `_` and `-`, which every provider takes.
    pub name: String,
    pub transport: Transport,
}

/// How a server is reached. It is written as in `.mcp.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Transport {
    Stdio(Program),
    #[serde(alias = "streamable-http")]
    Http(Address),
    Sse(Address),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Program {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// Gives the value that a variable has for the agent.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl DeclaredServers {
    /// Adds the servers of a file, in place of any of the same name. The error says what is wrong with the file.
    pub fn add_file(&mut self, bytes: &[u8]) -> Result<(), String> {
        let mut file = json::parse(bytes).map_err(|fault| fault.to_string())?;
        let Some(Value::Object(servers)) = file.get_mut("mcpServers").map(Value::take) else {
            return Err("has no object `mcpServers`".into());
        };
        // A person's own agent reaches Rondo under that name. A step's has its own way.
        self.0.extend(servers.into_iter().filter(|(name, _)| name != OWN));
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(String::as_str)
    }

    /// Keeps only the servers with these names.
    pub fn narrow(&mut self, names: &[String]) {
        self.0.retain(|name, _| names.contains(name));
    }

    /// Takes out the servers that are programs on this machine, and gives their names.
    pub fn take_programs(&mut self) -> Vec<String> {
        self.0.extract_if(.., |_, entry| entry.get("command").is_some()).map(|(name, _)| name).collect()
    }

    /// The servers with their variables filled in. Adds a note for each that cannot be used.
    pub(crate) fn resolve(&self, variables: Variables, notes: &mut Vec<String>) -> Vec<Server> {
        let mut servers: Vec<Server> = Vec::new();
        for (written, entry) in &self.0 {
            let name = written.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            match Transport::read(entry, variables) {
                Ok(_) if name.is_empty() || servers.iter().any(|other| other.name == name) => {
                    notes.push(left_out(written, "it needs a name of its own, in letters, digits, `_` and `-`"));
                }
                Ok(transport) => servers.push(Server { name, transport }),
                Err(why) => notes.push(left_out(written, &why)),
            }
        }
        servers
    }
}

/// The note for a server that an agent has to do without.
pub fn left_out(name: &str, why: &str) -> String {
    format!("the MCP server `{name}` is left out: {why}")
}

/// `servers` in the form of `.mcp.json`.
pub(crate) fn to_json(servers: &[Server]) -> Value {
    let entries: Object = servers.iter().map(|it| (it.name.clone(), serde_json::json!(it.transport))).collect();
    serde_json::json!({"mcpServers": entries})
}

impl Transport {
    fn read(entry: &Value, variables: Variables) -> Result<Self, String> {
        let mut entry = entry.as_object().cloned().ok_or("its entry is not an object")?;
        if entry.get("disabled") == Some(&Value::Bool(true)) {
            return Err("it is disabled".into());
        }
        let implied = if entry.contains_key("url") { "http" } else { "stdio" };
        entry.entry("type").or_insert(implied.into());
        let mut transport: Self = serde_json::from_value(entry.into()).map_err(|error| error.to_string())?;
        let texts: Vec<&mut String> = match &mut transport {
            Self::Stdio(Program { command, args, env }) => {
                if let Some(name) = env.keys().find(|name| !is_variable(name)) {
                    return Err(format!("`{name}` cannot be the name of a variable"));
                }
                [command].into_iter().chain(args).chain(env.values_mut()).collect()
            }
            Self::Http(Address { url, headers }) | Self::Sse(Address { url, headers }) => {
                [url].into_iter().chain(headers.values_mut()).collect()
            }
        };
        for text in texts {
            *text = expand(text, variables)?;
            if text.contains('\0') {
                return Err("it holds a NUL".into());
            }
        }
        match &transport {
            Self::Stdio(program) if program.command.trim().is_empty() => Err("its `command` is empty".into()),
            Self::Http(address) | Self::Sse(address) if address.url.trim().is_empty() => {
                Err("its `url` is empty".into())
            }
            _ => Ok(transport),
        }
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `text` with each `${NAME}` and `${NAME:-default}` filled in.
fn expand(mut text: &str, variables: Variables) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = variables(name).or(default.map(String::from));
        let lacking = || format!("it needs {name}, which the agent does not get; see `secrets` and `env.pass`");
        expanded.extend([before, &value.ok_or_else(lacking)?]);
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_server_is_read_with_the_agents_variables_or_left_out_with_the_reason() {
        let file = json!({"mcpServers": {
            "a.b": {"command": "${BIN:-npx}", "args": ["$HOME ${WORD}${WORD} ${"], "env": {"KEY": "${WORD}"}},
            "a_b": {"command": "twin"},
            "events": {"type": "sse", "url": "http://e"},
            "web": {"url": "http://w", "headers": {"Authorization": "Bearer ${WORD}"}},
            "rondo": {"command": "rondo", "args": ["mcp"]},
            "blank": {"command": "${UNSET:-}"},
            "needy": {"command": "x", "env": {"KEY": "${GH_TOKEN}"}},
            "odd": {"command": "x", "env": {"A;B": ""}},
            "off": {"command": "x", "disabled": true},
            "socket": {"type": "ws", "url": "ws://s"},
        }});
        let (mut declared, mut notes) = (DeclaredServers::default(), Vec::new());
        declared.add_file(file.to_string().as_bytes()).unwrap();
        let servers = declared.resolve(&|name| (name == "WORD").then(|| "${x}".into()), &mut notes);
        let expected = json!({"mcpServers": {
            "a_b": {"type": "stdio", "command": "npx", "args": ["$HOME ${x}${x} ${"], "env": {"KEY": "${x}"}},
            "events": {"type": "sse", "url": "http://e", "headers": {}},
            "web": {"type": "http", "url": "http://w", "headers": {"Authorization": "Bearer ${x}"}},
        }});
        assert_eq!(to_json(&servers), expected);
        let reasons = ["a name of its own", "is empty", "needs GH_TOKEN", "`A;B`", "disabled", "`ws`"];
        assert_eq!(notes.len(), reasons.len(), "{notes:?}");
        assert!(notes.iter().zip(reasons).all(|(note, reason)| note.contains(reason)), "{notes:?}");
        for bad in ["", "[]", r#"{"servers": {}}"#] {
            assert!(declared.add_file(bad.as_bytes()).is_err(), "{bad}");
        }
    }
}

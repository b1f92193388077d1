//! The one way from an agent to Rondo's tools. It admits calls by the frozen policy, and audits each.

mod ask;
mod client;
pub mod mcp;
mod schema;
mod server;
mod spawn;

use std::path::Path;

use rondo_machine::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use client::Client;
pub use schema::schema_of;
pub(crate) use server::Gate;
pub use server::abridged;

/// The hidden command that calls [`relay`] with the socket that follows it.
pub const RELAY_COMMAND: &str = "__relay";
/// The tools that the gate serves itself, and so only to a step's agent.
pub const OWN_TOOLS: [&str; 2] = [ask::NAME, spawn::NAME];
pub(crate) const SOCKET_VARIABLE: &str = "RONDO_GATE";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// With dots, as definitions spell it.
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

pub trait Tools: Send + Sync + 'static {
    fn list(&self) -> Result<Vec<Tool>, Failure>;
    /// Also gets names that are not listed.
    fn call(&self, name: &str, arguments: Value) -> Result<Value, Failure>;
}

/// One connection carries one of these, and then a `Result<Value, Failure>` back.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ask {
    /// An MCP relay has started.
    Hello,
    List,
    Call {
        name: String,
        arguments: Value,
    },
}

/// Serves the gate at `socket` as an MCP server on stdin and stdout.
pub fn relay(socket: &Path) -> Result<(), Failure> {
    let client = Client::at(socket);
    client.ask(&Ask::Hello)?;
    mcp::serve(client)
}

/// The one of [`OWN_TOOLS`] that has this name.
pub fn own_tool(name: &str) -> Option<Tool> {
    match name {
        ask::NAME => Some(ask::tool()),
        spawn::NAME => Some(spawn::tool()),
        _ => None,
    }
}

/// A tool's name over MCP. Model APIs do not take dots.
pub fn mcp_name(name: &str) -> String {
    name.replace('.', "_")
}

/// The one of `names` that `asked` means, in either spelling.
fn resolve<'a>(asked: &str, names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    names.into_iter().find(|name| *name == asked || mcp_name(name) == asked)
}

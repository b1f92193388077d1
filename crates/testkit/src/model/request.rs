//! A recorded request, read the same way in every dialect.

use std::collections::BTreeMap;

use axum::http::{HeaderMap, Uri};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Anthropic,
    Responses,
    Chat,
    Gemini,
}

#[derive(Debug, Clone)]
pub struct ModelRequest {
    pub dialect: Dialect,
    pub path: String,
    pub query: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl ModelRequest {
    pub(super) fn parse(uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let (path, query) = (uri.path(), uri.query().unwrap_or_default().to_owned());
        let dialect = match path.rsplit(['/', ':']).next()? {
            "messages" => Dialect::Anthropic,
            "responses" => Dialect::Responses,
            "completions" => Dialect::Chat,
            "generateContent" | "streamGenerateContent" => Dialect::Gemini,
            _ => return None,
        };
        let headers = headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
            .collect();
        Some(Self { dialect, path: path.to_owned(), query, headers, body: serde_json::from_slice(body).ok()? })
    }

    pub fn is_streaming(&self) -> bool {
        self.body["stream"] == true || self.path.ends_with(":streamGenerateContent")
    }

    pub fn model(&self) -> &str {
        let in_path = || self.path.rsplit(['/', ':']).nth(1);
        self.body["model"].as_str().or_else(in_path).unwrap_or_default()
    }

    pub fn effort(&self) -> Option<&str> {
        ["/output_config/effort", "/reasoning/effort", "/reasoning_effort"]
            .iter()
            .find_map(|place| self.body.pointer(place)?.as_str())
    }

    /// The turns of the conversation, as sent.
    pub fn messages(&self) -> &[Value] {
        self.first_list(&["messages", "input", "contents"])
    }

    /// Every string of the system prompt and the conversation, one to a line.
    pub fn text(&self) -> String {
        let parts = ["system", "instructions", "systemInstruction", "messages", "input", "contents"];
        strings(parts.iter().map(|key| &self.body[key]))
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        self.offered().into_iter().map(|(_, name)| name).collect()
    }

    /// What each tool call so far gave back, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let messages = self.messages().iter();
        let results: Vec<&Value> = match self.dialect {
            Dialect::Anthropic => messages
                .flat_map(|message| list(&message["content"]))
                .filter(|block| block["type"] == "tool_result")
                .map(|block| &block["content"])
                .collect(),
            Dialect::Responses => messages.filter_map(|item| item.get("output")).collect(),
            Dialect::Chat => {
                messages.filter(|message| message["role"] == "tool").map(|message| &message["content"]).collect()
            }
            Dialect::Gemini => messages
                .flat_map(|message| list(&message["parts"]))
                .filter_map(|part| part.pointer("/functionResponse/response"))
                .collect(),
        };
        results.into_iter().map(|result| strings([result])).collect()
    }

    /// Each tool's namespace, which only the Responses dialect has, and name.
    pub(super) fn offered(&self) -> Vec<(Option<&str>, &str)> {
        let mut offered = Vec::new();
        for tool in list(&self.body["tools"]) {
            let name = tool["name"].as_str().or(tool["function"]["name"].as_str());
            match tool.get("tools").or(tool.get("functionDeclarations")) {
                Some(group) => {
                    offered.extend(list(group).iter().filter_map(|inner| Some((name, inner["name"].as_str()?))));
                }
                None => offered.extend(name.map(|name| (None, name))),
            }
        }
        offered
    }

    fn first_list(&self, keys: &[&str]) -> &[Value] {
        keys.iter().find_map(|key| self.body[key].as_array()).map_or(&[], Vec::as_slice)
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn strings<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let lines = values.into_iter().map(|value| match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => strings(items),
        Value::Object(fields) => strings(fields.values()),
        _ => String::new(),
    });
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

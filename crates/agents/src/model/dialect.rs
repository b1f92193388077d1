//! The requests and replies of the three APIs: OpenAI's chat completions and Responses, and Anthropic's Messages.

use rondo_spec::config::Api;
use serde_json::{Value, json};

use super::{Message, ModelRequest};
use crate::provider::{list, text, tokens};
use crate::report::Tokens;

/// The cap on output tokens for Anthropic's API, which wants one. It is halved for a model that allows less.
const ANTHROPIC_CAP: u64 = 64_000;
/// The highest cap on output tokens that is sent. No model writes more in one reply.
const LONGEST_REPLY: u64 = 128_000;

/// How to ask. Servers differ in what they accept, so it changes with their complaints.
pub(super) struct Manner {
    pub api: Api,
    cap: Option<u64>,
    /// OpenAI's newer models want `max_completion_tokens`, which many other servers ignore.
    uses_new_cap: bool,
    asks_for_json: bool,
    asks_for_usage: bool,
    streams: bool,
}

impl Manner {
    /// The manner to try first.
    pub fn of(request: &ModelRequest) -> Self {
        let (api, mut cap) = (request.endpoint.api, request.max_output_tokens.filter(|cap| *cap < LONGEST_REPLY));
        if api == Api::Anthropic {
            cap = Some(cap.map_or(ANTHROPIC_CAP, |cap| cap.min(ANTHROPIC_CAP)));
        }
        let uses_new_cap = request.endpoint.base_url.is_none();
        Self { api, cap, uses_new_cap, asks_for_json: true, asks_for_usage: true, streams: true }
    }

    /// Changes what a server complained about. Gives false if it was nothing that can be changed.
    pub fn adapt(&mut self, complaint: &str) -> bool {
        let complaint = complaint.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
        if self.api == Api::Openai && has(&["v1/responses", "responses api", "not a chat model"]) {
            self.api = Api::Responses;
        } else if self.asks_for_json
            && has(&["response_format", "text.format", "output_config", "output format", "json"])
        {
            self.asks_for_json = false;
        } else if self.asks_for_usage && has(&["stream_options"]) {
            self.asks_for_usage = false;
        } else if self.streams && has(&["to stream", "streaming", "'stream'"]) {
            self.streams = false;
        } else if !self.uses_new_cap && has(&["max_completion_tokens"]) {
            self.uses_new_cap = true;
        } else if let Some(cap) =
            self.cap.filter(|_| has(&["max_tokens", "max_completion_tokens", "max_output_tokens"]))
        {
            if self.api == Api::Anthropic {
                self.cap = Some(cap / 2);
                return cap >= 4000;
            }
            // The model's own limit is below the cap, so the cap holds without being sent.
            self.cap = None;
        } else {
            return false;
        }
        true
    }

    /// The route under the base URL.
    pub fn route(&self) -> &'static str {
        match self.api {
            Api::Anthropic => "messages",
            Api::Responses => "responses",
            Api::Openai | Api::Replay => "chat/completions",
        }
    }

    /// The body of the request.
    pub fn body(&self, request: &ModelRequest) -> Value {
        let turn = |message: &Message| json!({"role": <&str>::from(message), "content": message.text()});
        let mut messages: Vec<_> = request.messages.iter().map(turn).collect();
        let mut body = json!({"model": request.endpoint.name, "stream": self.streams});
        let system = json!({"role": "system", "content": request.system});
        let (cap_key, json_key, json_format) = match self.api {
            Api::Anthropic => {
                // A repair or a request for more files then reads all that came before from the cache.
                if let Some(last) = messages.last_mut() {
                    last["content"] =
                        json!([{"type": "text", "text": last["content"], "cache_control": {"type": "ephemeral"}}]);
                }
                (body["system"], body["messages"]) = (request.system.into(), messages.into());
                let format =
                    request.closed_schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}}));
                ("max_tokens", "output_config", format)
            }
            Api::Responses => {
                messages.insert(0, system);
                (body["input"], body["store"]) = (messages.into(), false.into());
                ("max_output_tokens", "text", Some(json!({"format": {"type": "json_object"}})))
            }
            Api::Openai | Api::Replay => {
                messages.insert(0, system);
                body["messages"] = messages.into();
                if self.streams && self.asks_for_usage {
                    body["stream_options"] = json!({"include_usage": true});
                }
                let cap_key = if self.uses_new_cap { "max_completion_tokens" } else { "max_tokens" };
                (cap_key, "response_format", Some(json!({"type": "json_object"})))
            }
        };
        if let Some(cap) = self.cap {
            body[cap_key] = cap.into();
        }
        if let Some(format) = json_format.filter(|_| self.asks_for_json) {
            body[json_key] = format;
        }
        body
    }
}

/// A reply, as far as it has arrived.
#[derive(Debug, Default)]
pub(super) struct Arrival {
    pub text: String,
    pub reasoning: String,
    /// The words with which the model declined.
    pub refusal: String,
    /// The API's word for why the reply ended. Unset until it has.
    pub stop_reason: Option<String>,
    pub tokens: Option<Tokens>,
    /// The part of the input that Anthropic's API put into its cache.
    pub cache_written: u64,
    /// An error in place of the reply, or of its rest.
    pub error: Option<Value>,
}

impl Arrival {
    /// Takes in one event of a stream, or a whole reply.
    pub fn read(&mut self, api: Api, event: &Value) {
        if let Some(error) = [&event["error"], &event["response"]["error"]].into_iter().find(|error| !error.is_null()) {
            self.error = Some(error.clone());
        } else if event["type"] == "error" {
            self.error = Some(event.clone());
        }
        match api {
            Api::Anthropic => self.anthropic(event),
            Api::Responses => self.responses(event),
            Api::Openai | Api::Replay => self.chat(event),
        }
    }

    /// How many bytes the model has written.
    pub fn length(&self) -> usize {
        self.text.len() + self.reasoning.len() + self.refusal.len()
    }

    fn stop(&mut self, reason: &Value) {
        if let Some(reason) = reason.as_str().filter(|reason| !reason.is_empty()) {
            self.stop_reason = Some(reason.into());
        }
    }

    fn count(&mut self, tokens: Option<Tokens>) {
        self.tokens = tokens.into_iter().chain(self.tokens).reduce(Tokens::most);
    }

    fn anthropic(&mut self, event: &Value) {
        for part in list(&event["content"]).iter().chain([&event["delta"]]) {
            self.text += text(&part["text"]);
            self.reasoning += text(&part["thinking"]);
        }
        self.stop(&event["stop_reason"]);
        self.stop(&event["delta"]["stop_reason"]);
        for usage in [&event["usage"], &event["message"]["usage"]] {
            let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
            self.count(tokens(usage, &inputs, "cache_read_input_tokens", "output_tokens"));
            self.cache_written = self.cache_written.max(usage["cache_creation_input_tokens"].as_u64().unwrap_or(0));
        }
    }

    fn responses(&mut self, event: &Value) {
        let whole = match text(&event["type"]) {
            "response.output_text.delta" => return self.text += text(&event["delta"]),
            "response.completed" | "response.incomplete" | "response.failed" => &event["response"],
            "" => event,
            _ => return,
        };
        // Only the last message is the answer.
        if let Some(message) = list(&whole["output"]).iter().rfind(|item| item["type"] == "message") {
            self.text = list(&message["content"]).iter().map(|part| text(&part["text"])).collect();
            self.refusal = list(&message["content"]).iter().map(|part| text(&part["refusal"])).collect();
        }
        self.stop(&whole["status"]);
        self.stop(&whole["incomplete_details"]["reason"]);
        let usage = &whole["usage"];
        let cached = usage["input_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
        self.count(tokens(usage, &["input_tokens"], "", "output_tokens").map(|tokens| Tokens { cached, ..tokens }));
    }

    fn chat(&mut self, event: &Value) {
        let choice = &event["choices"][0];
        for part in [&choice["delta"], &choice["message"]] {
            self.text += text(&part["content"]);
            self.text.extend(list(&part["content"]).iter().map(|block| text(&block["text"])));
            self.reasoning += part["reasoning_content"].as_str().unwrap_or(text(&part["reasoning"]));
            self.refusal += text(&part["refusal"]);
        }
        self.stop(&choice["finish_reason"]);
        if !choice["error"].is_null() {
            self.error = Some(choice["error"].clone());
        }
        let usage = &event["usage"];
        self.count(tokens(usage, &["prompt_tokens"], "", "completion_tokens").map(|tokens| {
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
            // Gemini counts its thinking only in the total.
            let rest = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(tokens.input);
            Tokens { cached, output: tokens.output.max(rest), ..tokens }
        }));
    }
}

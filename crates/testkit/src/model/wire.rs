//! Writes a reply in the dialect of its request.

use axum::Json;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Content, Dialect, ModelRequest, Reply};

/// A reply as one body, and as the events of a stream.
type Forms = (Value, Vec<Value>);

/// `serial` makes the ids in a reply unique.
pub(super) fn respond(request: &ModelRequest, reply: &Reply, serial: usize) -> Response {
    let mut response = if let Content::Http { status, body } = &reply.content {
        (StatusCode::from_u16(*status).expect("an HTTP status"), Json(body.clone())).into_response()
    } else {
        let (whole, events) = match request.dialect {
            Dialect::Anthropic => anthropic(request, reply, serial),
            Dialect::Responses => responses(request, reply, serial),
            Dialect::Chat => chat(request, reply, serial),
            Dialect::Gemini => gemini(request, reply),
        };
        if request.is_streaming() { stream(request.dialect, &events) } else { Json(whole).into_response() }
    };
    for (name, value) in &reply.headers {
        let name: HeaderName = name.parse().expect("a header name");
        response.headers_mut().insert(name, value.parse().expect("a header value"));
    }
    response
}

fn stream(dialect: Dialect, events: &[Value]) -> Response {
    let mut text = String::new();
    for event in events {
        if let Some(name) = event["type"].as_str() {
            text += &format!("event: {name}\n");
        }
        text += &format!("data: {event}\n\n");
    }
    if dialect == Dialect::Chat {
        text += "data: [DONE]\n\n";
    }
    ([(header::CONTENT_TYPE, "text/event-stream")], text).into_response()
}

impl Reply {
    fn words(&self) -> &str {
        if let Content::Text { text, .. } = &self.content { text } else { "" }
    }

    fn call(&self) -> Option<(&str, &Value)> {
        if let Content::Tool { name, arguments } = &self.content { Some((name, arguments)) } else { None }
    }

    fn stop_reason<'a>(&self, finished: &'a str, truncated: &'a str, tool: &'a str) -> &'a str {
        match self.content {
            Content::Text { truncated: true, .. } => truncated,
            Content::Tool { .. } => tool,
            _ => finished,
        }
    }

    fn total_tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

/// `base` with `key` set to `value`.
fn with(base: &Value, key: &str, value: Value) -> Value {
    let mut changed = base.clone();
    changed[key] = value;
    changed
}

fn anthropic(request: &ModelRequest, reply: &Reply, serial: usize) -> Forms {
    let (block, opened, delta) = match reply.call() {
        Some((name, arguments)) => {
            let opened = json!({"type": "tool_use", "id": format!("toolu_{serial}"), "name": name, "input": {}});
            let delta = json!({"type": "input_json_delta", "partial_json": arguments.to_string()});
            (with(&opened, "input", arguments.clone()), opened, delta)
        }
        None => (
            json!({"type": "text", "text": reply.words()}),
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": reply.words()}),
        ),
    };
    let stop_reason = reply.stop_reason("end_turn", "max_tokens", "tool_use");
    let start = json!({
        "id": format!("msg_{serial}"), "type": "message", "role": "assistant", "model": request.model(),
        "content": [], "stop_reason": null,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens, "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": 0,
        },
    });
    let mut whole = with(&start, "content", json!([block]));
    whole["stop_reason"] = stop_reason.into();
    whole["usage"]["output_tokens"] = reply.output_tokens.into();
    let events = vec![
        json!({"type": "message_start", "message": start}),
        json!({"type": "content_block_start", "index": 0, "content_block": opened}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({
            "type": "message_delta", "delta": {"stop_reason": stop_reason},
            "usage": {"output_tokens": reply.output_tokens},
        }),
        json!({"type": "message_stop"}),
    ];
    (whole, events)
}

fn responses(request: &ModelRequest, reply: &Reply, serial: usize) -> Forms {
    let (id, call_id) = (format!("item_{serial}"), format!("call_{serial}"));
    let item = match reply.call() {
        Some((name, Value::String(input))) => {
            json!({"type": "custom_tool_call", "id": id, "call_id": call_id, "name": name, "input": input})
        }
        Some((name, arguments)) => {
            let (namespace, name) = match name.split_once('/') {
                Some((namespace, name)) => (Some(namespace), name),
                None => (request.offered().into_iter().find(|tool| tool.1 == name).and_then(|tool| tool.0), name),
            };
            json!({
                "type": "function_call", "id": id, "call_id": call_id, "name": name, "namespace": namespace,
                "arguments": arguments.to_string(),
            })
        }
        None => json!({
            "type": "message", "id": id, "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": reply.words(), "annotations": []}],
        }),
    };
    let status = reply.stop_reason("completed", "incomplete", "completed");
    let whole = json!({
        "id": format!("resp_{serial}"), "object": "response", "model": request.model(), "status": status,
        "incomplete_details": (status == "incomplete").then(|| json!({"reason": "max_output_tokens"})),
        "output": [item],
        "usage": {
            "input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens,
            "total_tokens": reply.total_tokens(), "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    });
    let mut events = vec![json!({"type": "response.created", "response": {"id": whole["id"]}})];
    if reply.call().is_none() {
        events.extend([
            json!({"type": "response.output_item.added", "output_index": 0, "item": with(&item, "content", json!([]))}),
            json!({
                "type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0,
                "delta": reply.words(),
            }),
        ]);
    }
    events.push(json!({"type": "response.output_item.done", "output_index": 0, "item": item}));
    events.push(json!({"type": format!("response.{status}"), "response": whole}));
    (whole, events)
}

fn chat(request: &ModelRequest, reply: &Reply, serial: usize) -> Forms {
    let message = match reply.call() {
        Some((name, arguments)) => json!({"role": "assistant", "content": null, "tool_calls": [{
            "index": 0, "id": format!("call_{serial}"), "type": "function",
            "function": {"name": name, "arguments": arguments.to_string()},
        }]}),
        None => json!({"role": "assistant", "content": reply.words()}),
    };
    let finish_reason = reply.stop_reason("stop", "length", "tool_calls");
    let usage = json!({
        "prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens,
        "total_tokens": reply.total_tokens(), "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    });
    let frame = |object: &str, choice: Value, usage: &Value| {
        json!({
            "id": format!("chatcmpl-{serial}"), "object": object, "created": 0, "model": request.model(),
            "choices": [with(&choice, "index", json!(0))], "usage": usage,
        })
    };
    let events = vec![
        frame("chat.completion.chunk", json!({"delta": message}), &Value::Null),
        frame("chat.completion.chunk", json!({"delta": {}, "finish_reason": finish_reason}), &usage),
    ];
    (frame("chat.completion", json!({"message": message, "finish_reason": finish_reason}), &usage), events)
}

fn gemini(request: &ModelRequest, reply: &Reply) -> Forms {
    let part = match reply.call() {
        Some((name, arguments)) => json!({"functionCall": {"name": name, "args": arguments}}),
        None => json!({"text": reply.words()}),
    };
    let whole = json!({
        "candidates": [{
            "index": 0, "content": {"role": "model", "parts": [part]},
            "finishReason": reply.stop_reason("STOP", "MAX_TOKENS", "STOP"),
        }],
        "modelVersion": request.model(),
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens,
            "thoughtsTokenCount": reply.thinking_tokens, "cachedContentTokenCount": reply.cached_tokens,
            "totalTokenCount": reply.total_tokens() + reply.thinking_tokens,
        },
    });
    (whole.clone(), vec![whole])
}

//! A scripted model server on loopback, which real clients and agent CLIs can talk to.

mod request;
mod wire;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::loopback::Loopback;

pub use request::{Dialect, ModelRequest};

/// Answers Anthropic Messages, OpenAI Responses, OpenAI chat completions and Gemini. Stops when dropped.
pub struct ModelServer {
    server: Loopback,
    shared: Arc<Shared>,
}

struct Shared {
    script: Box<dyn Fn(&ModelRequest) -> Reply + Send + Sync>,
    requests: Mutex<Vec<ModelRequest>>,
}

/// What the model does with one request.
#[derive(Debug, Clone)]
pub struct Reply {
    content: Content,
    headers: Vec<(String, String)>,
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    thinking_tokens: u64,
}

#[derive(Debug, Clone)]
enum Content {
    Text { text: String, truncated: bool },
    Tool { name: String, arguments: Value },
    Http { status: u16, body: Value },
}

impl ModelServer {
    /// `script` runs on a thread of its own for each request, so it may block.
    pub fn start(script: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared { script: Box::new(script), requests: Mutex::default() });
        let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        Self { server: Loopback::serve(app), shared }
    }

    /// Gives `replies` in order, and an HTTP 400 to any request after the last.
    pub fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(replies.into_iter().collect::<VecDeque<_>>());
        Self::start(move |_| {
            let next = replies.lock().expect("the script").pop_front();
            next.unwrap_or_else(|| Reply::error(400, "invalid_request_error", "the script has no more replies"))
        })
    }

    /// `http://127.0.0.1:PORT`. Any path prefix, such as `/v1`, may follow it.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The requests for a completion so far, oldest first.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.shared.requests.lock().expect("the record").clone()
    }
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let Some(request) = ModelRequest::parse(&uri, &headers, &body) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let answered = tokio::task::spawn_blocking(move || {
        let serial = {
            let mut requests = shared.requests.lock().expect("the record");
            requests.push(request.clone());
            requests.len()
        };
        wire::respond(&request, &(shared.script)(&request), serial)
    });
    answered.await.unwrap_or_else(|_| (StatusCode::BAD_REQUEST, "the script panicked").into_response())
}

impl Reply {
    fn new(content: Content) -> Self {
        Self {
            content,
            headers: Vec::new(),
            input_tokens: 100,
            cached_tokens: 0,
            output_tokens: 10,
            thinking_tokens: 0,
        }
    }

    /// A final answer. Like every reply, it reports 100 input and 10 output tokens unless told otherwise.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Content::Text { text: text.into(), truncated: false })
    }

    /// A final answer that is `value` as text.
    pub fn json(value: Value) -> Self {
        Self::text(value.to_string())
    }

    /// An answer that stops at the output limit.
    pub fn truncated(text: impl Into<String>) -> Self {
        Self::new(Content::Text { text: text.into(), truncated: true })
    }

    pub fn empty() -> Self {
        Self::text("")
    }

    /// A call of the tool `name`. In the Responses dialect, a string calls a free-form tool, and the name may be
    /// `NAMESPACE/TOOL`.
    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        Self::new(Content::Tool { name: name.into(), arguments })
    }

    /// An HTTP error with a body that all four dialects can read.
    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        Self::http(status, json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}}))
    }

    /// Any status and body.
    pub fn http(status: u16, body: Value) -> Self {
        Self::new(Content::Http { status, body })
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Reports this many of the input tokens as read from the cache.
    pub fn cached(self, cached_tokens: u64) -> Self {
        Self { cached_tokens, ..self }
    }

    /// Reports this many tokens of thinking beside the output, as only Gemini does.
    pub fn thinking(self, thinking_tokens: u64) -> Self {
        Self { thinking_tokens, ..self }
    }

    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..self }
    }
}

//! Calls to a loopback server in both dialects.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use rondo_machine::Code;
use rondo_spec::config::Price;
use rondo_testkit::{Dialect, ModelServer, Reply as Scripted};
use serde_json::json;
use tempfile::TempDir;

use super::*;

fn endpoint(api: Api, server: &ModelServer) -> ModelConfig {
    let (base_url, price) = (Some(format!("{}/v1", server.url())), Some(Price { input: 1.0, output: 10.0 }));
    ModelConfig { api, base_url, name: "qwen".into(), api_key_env: None, price }
}

/// A supervision that logs to a scratch folder.
struct Bench {
    supervision: Supervision,
    dir: TempDir,
}

fn bench() -> Bench {
    let dir = TempDir::new().unwrap();
    Bench { supervision: Supervision::logging_to(dir.path()), dir }
}

fn ask(bench: &Bench, endpoint: &ModelConfig, max_output_tokens: Option<u64>) -> Result<ModelReply, ModelError> {
    let messages = &[Message::User("the question".into())];
    call(
        &bench.supervision,
        &ModelRequest {
            endpoint,
            system: "be brief",
            messages,
            max_output_tokens,
            idle_timeout_seconds: None,
            round: 1,
            agent: "a",
        },
    )
}

fn failure(result: Result<ModelReply, ModelError>) -> Failure {
    match result {
        Err(ModelError::Failure(failure)) => failure,
        other => panic!("expected a failure, got {other:?}"),
    }
}

fn busy(status: u16, retry_after: &str) -> Scripted {
    Scripted::error(status, "overloaded_error", "try later").header("retry-after", retry_after)
}

#[test]
fn both_apis_give_text_usage_and_price_and_are_logged() {
    for (api, path) in [(Api::Openai, "/v1/chat/completions"), (Api::Anthropic, "/v1/messages")] {
        let server = ModelServer::replying([Scripted::text("the answer").usage(1000, 100), Scripted::truncated("the")]);
        let (bench, endpoint) = (bench(), endpoint(api, &server));
        let reply = ask(&bench, &endpoint, Some(777)).unwrap();
        assert_eq!((reply.text.as_str(), reply.cut_off), ("the answer", None));
        assert_eq!(reply.usage, Usage::call(1000, 100, Some(0.002)));

        let request = &server.requests()[0];
        assert_eq!((request.path.as_str(), request.model()), (path, "qwen"));
        assert_eq!(request.dialect == Dialect::Anthropic, api == Api::Anthropic);
        assert_eq!(request.body["max_tokens"], 777);
        let log = std::fs::read_to_string(bench.dir.path().join(logs::STDOUT)).unwrap();
        assert!(["be brief", "the question", "the answer"].iter().all(|text| log.contains(text)), "{log}");
        assert!(ask(&bench, &endpoint, None).unwrap().cut_off.is_some());
    }
}

#[test]
fn a_name_that_ends_like_an_effort_is_sent_whole() {
    let server = ModelServer::replying([Scripted::text("hi")]);
    ask(&bench(), &ModelConfig { name: "qwen-max".into(), ..endpoint(Api::Openai, &server) }, None).unwrap();
    assert_eq!((server.requests()[0].model(), server.requests()[0].effort()), ("qwen-max", None));
}

#[test]
fn a_short_retry_after_is_waited_out() {
    let server =
        ModelServer::replying([busy(429, "1"), busy(529, "Sun, 06 Nov 1994 08:49:37 GMT"), Scripted::text("hi")]);
    let started = Instant::now();
    assert_eq!(ask(&bench(), &endpoint(Api::Anthropic, &server), None).unwrap().text, "hi");
    assert!(started.elapsed().as_secs() >= 1);
}

#[test]
fn a_long_retry_after_parks_the_turn() {
    let server = ModelServer::replying([busy(429, "3600")]);
    let soonest = jiff::Timestamp::now().as_millisecond() + 3_600_000;
    let halt = ask(&bench(), &endpoint(Api::Openai, &server), None).unwrap_err();
    assert!(matches!(halt, ModelError::Quota { until } if until >= soonest), "{halt:?}");
}

#[test]
fn server_errors_are_retried_a_few_times_only() {
    let server = ModelServer::start(|_| busy(503, "0"));
    let failure = failure(ask(&bench(), &endpoint(Api::Openai, &server), None));
    assert_eq!((failure.code, server.requests().len()), (Code::Failed, 5));
    assert!(failure.message.contains("HTTP 503: try later"), "{failure}");
}

#[test]
fn a_refused_or_missing_key_names_the_fix_and_is_not_retried() {
    let server = ModelServer::start(|_| Scripted::error(401, "authentication_error", "bad key"));
    let mut endpoint = endpoint(Api::Anthropic, &server);
    let refused = failure(ask(&bench(), &endpoint, None));
    assert_eq!(refused.code, Code::Authentication);
    assert!(refused.hint.unwrap().contains("api_key_env"));

    endpoint.api_key_env = Some("RONDO_TEST_UNSET_KEY".into());
    assert!(failure(ask(&bench(), &endpoint, None)).message.contains("RONDO_TEST_UNSET_KEY"));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_cap_above_the_models_own_limit_is_dropped() {
    let too_large = Scripted::error(400, "invalid_request_error", "max_tokens is too large");
    let server = ModelServer::replying([too_large, Scripted::text("hi")]);
    ask(&bench(), &endpoint(Api::Openai, &server), Some(100_000)).unwrap();
    assert!(server.requests()[1].body.get("max_tokens").is_none());
}

#[test]
fn unreported_usage_is_estimated_and_has_no_price() {
    let body = json!({"choices": [{"message": {"content": "12345678"}, "finish_reason": "stop"}]});
    let server = ModelServer::replying([Scripted::http(200, body)]);
    assert_eq!(ask(&bench(), &endpoint(Api::Openai, &server), None).unwrap().usage, Usage::call(5, 2, None));
}

#[test]
fn a_stop_or_the_deadline_ends_a_call_that_hangs() {
    for code in [Code::Cancelled, Code::Timeout] {
        let mut bench = bench();
        let (release, held) = mpsc::channel::<()>();
        let (held, stop) = (Mutex::new(held), bench.supervision.stop.clone());
        let server = ModelServer::start(move |_| {
            if code == Code::Cancelled {
                stop.request();
            }
            let _ = held.lock().unwrap().recv();
            Scripted::text("too late")
        });
        if code == Code::Timeout {
            bench.supervision.deadline = Some(Instant::now() + Duration::from_millis(300));
        }
        let result = ask(&bench, &endpoint(Api::Openai, &server), None);
        drop(release);
        assert_eq!(failure(result).code, code);
    }
}

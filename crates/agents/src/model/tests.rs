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
    let (base_url, price) =
        (Some(format!("{}/v1", server.url())), Some(Price { input: 1.0, cached_input: None, output: 10.0 }));
    ModelConfig { api, base_url, name: "qwen".into(), api_key_env: None, price, context_tokens: None }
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
    ask_about("the question", bench, endpoint, max_output_tokens).0
}

fn ask_about(
    question: &str,
    bench: &Bench,
    endpoint: &ModelConfig,
    max_output_tokens: Option<u64>,
) -> (Result<ModelReply, ModelError>, Usage) {
    let messages = &[Message::User(question.into())];
    call(
        &bench.supervision,
        &ModelRequest {
            endpoint,
            system: "be brief",
            messages,
            max_output_tokens,
            closed_schema: None,
            time_ms: None,
            put_off: 0,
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
fn all_apis_give_text_usage_and_price_and_are_logged() {
    for (api, path, cap) in [
        (Api::Openai, "/v1/chat/completions", "max_tokens"),
        (Api::Anthropic, "/v1/messages", "max_tokens"),
        (Api::Responses, "/v1/responses", "max_output_tokens"),
    ] {
        let server = ModelServer::replying([Scripted::text("the answer").usage(1000, 100), Scripted::truncated("the")]);
        let (bench, endpoint) = (bench(), endpoint(api, &server));
        let (reply, usage) = ask_about("the question", &bench, &endpoint, Some(777));
        let reply = reply.unwrap();
        assert_eq!((reply.text.as_str(), reply.cut_off), ("the answer", None));
        assert_eq!(usage, Usage::call(1000, 100, Some(0.002)));

        let request = &server.requests()[0];
        assert_eq!((request.path.as_str(), request.model()), (path, "qwen"));
        assert_eq!(request.dialect == Dialect::Anthropic, api == Api::Anthropic);
        assert_eq!(request.body[cap], 777);
        assert!(request.is_streaming());
        let wanted = if api == Api::Anthropic { "cache_control" } else { "json_object" };
        assert!(request.body.to_string().contains(wanted));
        let log = std::fs::read_to_string(bench.dir.path().join(rondo_sandbox::logs::EVENTS)).unwrap();
        assert!(["be brief", "the question", "the answer", "progress"].iter().all(|text| log.contains(text)), "{log}");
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
    assert!(matches!(halt, ModelError::Quota(Pause { until, said: Some(_), .. }) if until >= soonest), "{halt:?}");
}

#[test]
fn server_errors_are_retried_a_few_times_only() {
    let server = ModelServer::start(|_| Scripted::error(500, "api_error", "try later").header("retry-after", 0));
    let failure = failure(ask(&bench(), &endpoint(Api::Openai, &server), None));
    assert_eq!((failure.code, server.requests().len()), (Code::Failed, 5));
    assert!(failure.message.contains("HTTP 500: try later"), "{failure}");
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
    assert_eq!(ask_about("the question", &bench(), &endpoint(Api::Openai, &server), None).1, Usage::call(5, 2, None));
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

#[test]
fn geminis_quota_is_waited_out_for_the_minute_and_parks_the_turn_for_the_day() {
    let refusal = |quota: &str| {
        let details = json!([{"violations": [{"quotaId": quota}]}, {"retryDelay": "0.01s"}]);
        let message = "You exceeded your current quota, please check your plan and billing details.";
        Scripted::http(429, json!([{"error": {"code": 429, "message": message, "details": details}}]))
    };
    let server = ModelServer::replying([refusal("TokensPerMinute"), Scripted::text("hi"), refusal("RequestsPerDay")]);
    assert_eq!(ask(&bench(), &endpoint(Api::Openai, &server), None).unwrap().text, "hi");
    assert!(matches!(ask(&bench(), &endpoint(Api::Openai, &server), None), Err(ModelError::Quota(_))));
}

#[test]
fn a_lasting_overload_parks_the_turn_and_does_not_fail_it() {
    let server = ModelServer::start(|_| busy(529, "0"));
    let halt = ask(&bench(), &endpoint(Api::Anthropic, &server), None).unwrap_err();
    assert!(matches!(halt, ModelError::Quota(Pause { scope: rondo_machine::PauseScope::Launch, .. })), "{halt:?}");
}

#[test]
fn each_kind_of_error_is_named_for_what_it_is_and_not_asked_again() {
    let refusal =
        json!({"choices": [{"message": {"content": null, "refusal": "I will not."}, "finish_reason": "stop"}]});
    for (reply, code, words) in [
        (Scripted::http(200, json!({"error": {"message": "Upstream went away"}})), Code::Failed, "Upstream went away"),
        (Scripted::http(200, json!({"error": {"code": 402, "message": "Pay"}})), Code::Setup, "no credit"),
        (Scripted::http(200, refusal), Code::Policy, "refused the request: I will not."),
        (Scripted::http(400, json!([{"error": {"message": "API key not valid."}}])), Code::Authentication, "not valid"),
        (Scripted::error(400, "invalid_request_error", "Your credit balance is too low"), Code::Setup, "no credit"),
        (Scripted::error(429, "rate_limit_exceeded", "Request too large for qwen"), Code::Setup, "Request too large"),
    ] {
        let server = ModelServer::replying([reply]);
        let failure = failure(ask(&bench(), &endpoint(Api::Openai, &server), None));
        assert!(failure.code == code && failure.message.contains(words), "{failure:?}");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn the_manner_of_asking_follows_the_servers_complaints_and_the_query_is_kept() {
    let complaint = |words| Scripted::error(400, "invalid_request_error", words);
    let server = ModelServer::replying([
        complaint("This model is only supported in v1/responses and not in v1/chat/completions."),
        complaint("Unsupported parameter: text.format"),
        Scripted::text("hi"),
    ]);
    let base_url = Some(format!("{}/openai?api-version=1", server.url()));
    assert_eq!(ask(&bench(), &ModelConfig { base_url, ..endpoint(Api::Openai, &server) }, None).unwrap().text, "hi");
    let last = server.requests().pop().unwrap();
    assert_eq!(
        (last.path.as_str(), last.query.as_str(), last.body.get("text")),
        ("/openai/responses", "api-version=1", None)
    );
}

#[test]
fn a_prompt_that_the_server_cut_in_silence_gets_no_reply_but_is_paid_for() {
    let server = ModelServer::replying([Scripted::text("hi").usage(4096, 1)]);
    let (reply, usage) = ask_about(&"word ".repeat(20_000), &bench(), &endpoint(Api::Openai, &server), None);
    assert!(matches!(reply, Err(ModelError::TooLong { context_tokens: Some(4096), .. })), "{reply:?}");
    assert_eq!(usage.input_tokens, 4096);
}

#[test]
fn cached_input_is_told_apart_in_every_api() {
    for api in [Api::Openai, Api::Anthropic, Api::Responses] {
        let server = ModelServer::replying([Scripted::text("hi").usage(1000, 0).cached(900)]);
        let price = Some(Price { input: 1e6, cached_input: Some(0.0), output: 0.0 });
        let usage = ask_about("?", &bench(), &ModelConfig { price, ..endpoint(api, &server) }, None).1;
        assert_eq!((usage.input_tokens, usage.tokens(), usage.cost_usd()), (1000, 100, Some(100.0)));
    }
}

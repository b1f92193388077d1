//! The stream readers, fed the shapes that the pinned CLIs print.

use std::path::Path;

use agent_client_protocol::Error;
use rondo_machine::{Code, PauseScope};
use rondo_spec::activity::Access;
use serde_json::{Value, from_value, json};

use super::{acp, acp_progress, claude_stream, codex, fuzz};
use crate::answer::FinalMessage;
use crate::refusal::{Refusal, Reset};
use crate::report::{AgentError, Tally, Tokens, TurnReport};
use crate::transcript::{Detail, Event};

fn read_all(events: &[Value], mut read: impl FnMut(&Value, &mut TurnReport)) -> TurnReport {
    let mut report = TurnReport::default();
    events.iter().for_each(|event| read(event, &mut report));
    report
}

fn claude(events: &[Value]) -> TurnReport {
    let mut stream = claude_stream::Stream::default();
    read_all(events, |event, report| stream.read(event, report))
}

fn codex(events: &[Value]) -> TurnReport {
    let mut stream = codex::Stream::default();
    read_all(events, |event, report| stream.read(event, report))
}

fn code(report: &TurnReport) -> Option<Code> {
    match &report.end {
        Some(Err(AgentError::Failed(failure) | AgentError::Refused(Refusal::Final(failure)))) => Some(failure.code),
        _ => None,
    }
}

fn shown(report: &TurnReport) -> Vec<String> {
    report.events.iter().filter_map(|event| event.shown(Detail::Brief)).collect()
}

fn claude_turn() -> Vec<Value> {
    let message = |block| {
        let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 1});
        json!({"type": "assistant", "message": {"id": "m1", "content": [block], "usage": usage}})
    };
    vec![
        json!({"type": "system", "subtype": "init", "session_id": "s-1",
            "mcp_servers": [{"name": "rondo", "status": "connected"}]}),
        message(json!({"type": "text", "text": "Looking."})),
        message(json!({"type": "tool_use", "name": "Bash", "input": {"command": "ls"}})),
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "Done.", "total_cost_usd": 0.5,
        "modelUsage": {
            "big": {"inputTokens": 10, "cacheReadInputTokens": 90, "outputTokens": 7},
            "small": {"inputTokens": 1, "outputTokens": 1},
        }}),
    ]
}

fn codex_turn() -> Vec<Value> {
    vec![
        json!({"type": "thread.started", "thread_id": "t-1"}),
        json!({"type": "item.completed", "item": {"type": "error", "message": "Model metadata not found"}}),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Looking."}}),
        json!({"type": "item.completed", "item": {"type": "file_change", "changes": [{"path": "a.txt"}]}}),
        json!({"type": "error", "message": "Reconnecting... 1/5 (unexpected status 401 Unauthorized)"}),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 300, "output_tokens": 30}}),
    ]
}

#[test]
fn claude_gives_its_answer_and_the_usage_of_every_model() {
    let report = claude(&claude_turn());
    assert_eq!(report.session.as_deref(), Some("s-1"));
    assert_eq!(report.end, Some(Ok(FinalMessage::Text("Done.".into()))));
    assert_eq!(
        report.session_total,
        Tally { tokens: Some(Tokens { input: 101, cached: 90, output: 8 }), cost_usd: Some(0.5) }
    );
    assert_eq!(shown(&report), ["Looking.", "→ Bash ls"]);
}

#[test]
fn claude_ended_before_its_result_has_still_used_tokens() {
    let report = claude(&claude_turn()[..3]);
    assert_eq!(report.spent, Tally { tokens: Some(Tokens { input: 95, cached: 90, output: 1 }), cost_usd: None });
}

#[test]
fn a_killed_claudes_output_is_counted_from_its_stream() {
    let piece = |event| json!({"type": "stream_event", "event": event});
    let mut events = claude_turn()[..3].to_vec();
    events.insert(1, piece(json!({"type": "message_start", "message": {"id": "m1"}})));
    events.push(piece(json!({"type": "message_delta", "usage": {"output_tokens": 900}})));
    assert_eq!(claude(&events).spent.tokens, Some(Tokens { input: 95, cached: 90, output: 900 }));
}

#[test]
fn claudes_result_is_no_end_while_work_goes_on_in_the_background() {
    let tasks = |tasks| json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks});
    let (init, result) = (claude_turn().remove(0), claude_turn().remove(3));
    assert_eq!(claude(&[tasks(json!([{}])), result.clone(), tasks(json!([]))]).end, None);
    assert_eq!(claude(&[result, init]).end, None);
}

#[test]
fn claudes_success_is_a_pause_if_its_cost_limit_kept_the_end_of_background_work_from_the_model() {
    let ended = |limit, status: &str, was_heard: bool| {
        let mut events = vec![json!({"type": "system", "subtype": "task_notification", "status": status})];
        if was_heard {
            events.push(json!({"type": "system", "subtype": "status", "status": "requesting"}));
        }
        events.push(claude_turn().remove(3));
        let mut stream = claude_stream::Stream::with_cost_limit(Some(limit));
        let mut report = read_all(&events, |event, report| stream.read(event, report));
        stream.weigh_unfinished_work(&mut report);
        report.end.unwrap()
    };
    for status in ["stopped", "completed"] {
        assert_eq!(ended(0.4, status, false), Err(AgentError::OutOfBudget));
        assert!(ended(0.4, status, true).is_ok() && ended(0.6, status, false).is_ok());
    }
}

#[test]
fn the_output_of_claudes_subagent_is_unknown_until_a_result_counts_it() {
    let mut events = claude_turn();
    events[2]["parent_tool_use_id"] = "call-1".into();
    for (length, is_uncounted) in [(2, false), (3, true), (4, false)] {
        let mut stream = claude_stream::Stream::default();
        let mut report = read_all(&events[..length], |event, report| stream.read(event, report));
        stream.weigh_unfinished_work(&mut report);
        assert_eq!(report.has_uncounted_call, is_uncounted, "{length}");
    }
}

#[test]
fn a_spawned_program_is_shown_with_its_command_and_its_exit_code() {
    let result = json!({"success": false, "exit_code": 4, "stdout": "out\n", "stderr": "err", "timed_out": false});
    let report = codex(&[json!({"type": "item.completed", "item": {
        "id": "1", "type": "mcp_tool_call", "tool": "proc_spawn", "status": "completed",
        "arguments": {"program": "make", "args": ["test"]}, "result": {"content": [{"text": result.to_string()}]},
    }})]);
    assert_eq!(shown(&report), ["→ proc_spawn make test", "  failed with exit code 4\n  │ out\n  │ err"]);
}

#[test]
fn an_acp_reply_restarts_after_a_reset() {
    let mut progress = acp_progress::Progress::default();
    progress.report.session = Some("s".into());
    for (text, meta) in [("Appro", json!({})), ("Rej", json!({"reset": true})), ("ected.", json!({}))] {
        let chunk =
            json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}, "_meta": meta});
        progress.update(from_value(chunk).unwrap());
    }
    progress.finish(&from_value(json!({"stopReason": "end_turn"})).unwrap());
    assert_eq!(progress.report.end, Some(Ok(FinalMessage::Text("Rejected.".into()))));
    assert!(progress.report.has_uncounted_call);
}

#[test]
fn claudes_guess_at_the_cost_of_an_unknown_model_is_not_taken() {
    let mut events = claude_turn();
    events[3]["modelUsage"]["small"]["costBasis"] = "unknown".into();
    assert_eq!(claude(&events).session_total.cost_usd, None);
}

#[test]
fn claude_without_its_mcp_server_fails_even_if_it_answers() {
    let mut events = claude_turn();
    events[0]["mcp_servers"][0]["status"] = "failed".into();
    let report = claude(&events);
    assert!(report.is_hopeless);
    assert_eq!(code(&report), Some(Code::Failed));
}

#[test]
fn claudes_api_errors_are_told_apart_though_they_say_success() {
    let ended = |kind: &str, said: &str| {
        claude(&[
            json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 7}}),
            json!({"type": "assistant", "error": kind}),
            json!({"type": "result", "subtype": "success", "is_error": true, "result": said}),
        ])
    };
    assert_eq!(
        ended("rate_limit", "").end,
        Some(Err(AgentError::Refused(Refusal::pause("", Some(Reset::At(7000)), PauseScope::Account))))
    );
    assert_eq!(ended("authentication_failed", "No.").end, Some(Err(AgentError::unauthenticated("No."))));
    assert_eq!(code(&ended("billing_error", "")), Some(Code::Setup));
    assert_eq!(code(&ended("invalid_request", "Prompt is too long")), Some(Code::InvalidInput));
    assert_eq!(code(&ended("server_error", "")), Some(Code::Failed));
}

#[test]
fn a_login_that_is_refused_twice_is_given_up() {
    let retry = |n| json!({"type": "system", "subtype": "api_retry", "error": "authentication_failed", "attempt": n});
    assert!(!claude(&[retry(1)]).is_hopeless);
    assert!(claude(&[retry(1), retry(2)]).is_hopeless);
    let refusal = &codex_turn()[4];
    assert!(codex(&[refusal.clone(), refusal.clone()]).is_hopeless);
}

#[test]
fn codex_answers_with_its_last_message_despite_passing_errors() {
    let report = codex(&codex_turn());
    assert_eq!(report.end, Some(Ok(FinalMessage::Text("Done.".into()))));
    assert_eq!(
        report.session_total,
        Tally { tokens: Some(Tokens { input: 300, cached: 0, output: 30 }), cost_usd: None }
    );
    assert!(shown(&report).contains(&"  edited a.txt".into()));
    assert_eq!(codex(&codex_turn()[..6]).end, None);
}

#[test]
fn codexs_reset_time_is_read_as_local_time() {
    let now = "2030-03-01T12:00[+02:00]".parse().unwrap();
    let until = |said| match codex::classify(said, &now) {
        AgentError::Refused(Refusal::Pause { reset: Some(Reset::At(ms)), .. }) => {
            Some(jiff::Timestamp::from_millisecond(ms).unwrap().to_string())
        }
        AgentError::Refused(Refusal::Pause { reset: None, .. }) => None,
        other => panic!("{other:?}"),
    };
    assert_eq!(until("You’ve hit your usage limit. Try again at 8:20 PM.").unwrap(), "2030-03-01T18:20:00Z");
    assert_eq!(until("Usage limit, or try again at Mar 2nd, 2030 7:40 AM.").unwrap(), "2030-03-02T05:40:00Z");
    assert_eq!(until("exceeded retry limit, last status: 429 Too Many Requests"), None);
}

#[test]
fn a_session_id_that_could_pass_for_a_flag_is_dropped() {
    assert_eq!(codex(&[json!({"type": "thread.started", "thread_id": "--last"})]).session, None);
}

#[test]
fn an_acp_answer_is_what_follows_the_last_tool_call() {
    let say = |text| json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}});
    let mut progress = acp_progress::Progress::default();
    progress.update(from_value(say("From the history.")).unwrap());
    progress.report.session = Some("s".into());
    let tool = json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "ls"});
    for update in [say("Looking."), tool, say("Do"), say("ne.")] {
        progress.update(from_value(update).unwrap());
    }
    let usage = json!({"inputTokens": 5, "cachedReadTokens": 90, "outputTokens": 2, "totalTokens": 97});
    progress.finish(&from_value(json!({"stopReason": "end_turn", "usage": usage})).unwrap());
    assert_eq!(progress.report.end, Some(Ok(FinalMessage::Text("Done.".into()))));
    assert_eq!(shown(&progress.report), ["Looking.", "→ ls", "Done."]);
    assert_eq!(progress.report.spent.tokens, Some(Tokens { input: 95, cached: 90, output: 2 }));
}

#[test]
fn an_acp_turn_that_stops_early_has_failed() {
    let mut progress = acp_progress::Progress::default();
    progress.finish(&from_value(json!({"stopReason": "max_tokens"})).unwrap());
    assert_eq!(code(&progress.report), Some(Code::Failed));
}

#[test]
fn acp_errors_are_told_apart_by_status_or_message() {
    assert_eq!(
        acp::classify(&Error::new(429, "No.")),
        AgentError::Refused(Refusal::pause("No.", None, PauseScope::Model))
    );
    for error in [Error::new(-32000, "No."), Error::new(401, "No."), Error::new(-32603, "Incorrect API key")] {
        assert!(matches!(acp::classify(&error), AgentError::Refused(Refusal::Authentication(_))), "{error}");
    }
    assert!(matches!(acp::classify(&Error::new(-32603, "No.")), AgentError::Failed(_)));
}

#[test]
fn an_unconfined_acp_agent_is_permitted_only_its_access() {
    let permits = |kind: &str, paths: &[&str], access| {
        let locations: Vec<_> = paths.iter().map(|path| json!({"path": path})).collect();
        let tool = from_value(json!({"kind": kind, "locations": locations})).unwrap();
        acp::permits(&tool, access, Path::new("/work"), Path::new("/scratch"))
    };
    assert!(permits("edit", &["a.txt", "/work/b.txt", "/scratch/c"], Access::Write));
    assert!(permits("execute", &[], Access::Write));
    for outside in ["/elsewhere/a", "../a", "/work/../a", "/workshop/a"] {
        assert!(!permits("edit", &["a.txt", outside], Access::Write), "{outside}");
    }
    assert!(permits("read", &["/elsewhere/a"], Access::ReadOnly) && permits("other", &[], Access::ReadOnly));
    assert!(!permits("edit", &["a.txt"], Access::ReadOnly) && !permits("execute", &[], Access::ReadOnly));
}

/// Replaces some parts of `value`, at any depth, with values of the wrong kind.
fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
    if random.u8(..8) == 0 {
        let junk = json!([null, true, -1, u64::MAX, i64::MAX, 1e308, "", "é try again at 99, ", [], [null], {}]);
        *value = random.choice(junk.as_array().unwrap()).unwrap().clone();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, random)),
        Value::Object(fields) => fields.values_mut().for_each(|field| spoil(field, random)),
        _ => {}
    }
}

#[test]
fn garbage_never_panics_a_reader_and_is_never_an_answer_by_itself() {
    let mut samples = [claude_turn(), codex_turn()].concat();
    samples.extend([
        json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 7}}),
        json!({"type": "result", "is_error": true, "api_error_status": 429}),
        json!({"type": "turn.failed", "error": {"message": "usage limit, try again at é, 9"}}),
        json!({"schemaVersion": 1, "status": "failed", "error": {"code": "quota", "retry_after_seconds": 1},
            "usage": {"input_tokens": 1, "cost_usd": 1}}),
    ]);
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let mut events: Vec<_> = (0..8).map(|_| random.choice(&samples).unwrap().clone()).collect();
        events.iter_mut().for_each(|event| spoil(event, &mut random));
        fuzz::stream(&events.iter().map(|event| format!("{event}\n")).collect::<String>());
    }
}

#[test]
fn a_task_of_claudes_gives_a_result_of_its_own_only_if_it_outlasts_its_call() {
    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "t", "name": "Bash"}]}});
    let started = json!({"type": "system", "subtype": "task_started", "tool_use_id": "t", "is_backgrounded": false});
    let ended = json!({"type": "system", "subtype": "task_notification", "tool_use_id": "t", "summary": "of the task"});
    let block = json!({"type": "tool_result", "tool_use_id": "t", "content": "of the call"});
    let result = json!({"type": "user", "message": {"content": [block]}});
    let results = |events: [&Value; 4]| {
        Vec::from_iter(claude(&events.map(Value::clone)).events.into_iter().filter_map(|event| match event {
            Event::ToolResult { output, .. } => Some(output),
            _ => None,
        }))
    };
    assert_eq!(results([&call, &started, &ended, &result]), ["of the call"]);
    assert_eq!(results([&call, &started, &result, &ended]), ["of the call", "of the task"]);
}

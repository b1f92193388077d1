//! The real agent CLIs, driven by the real binary.

use std::fs;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use rondo_testkit::{ModelServer, Project, Reply, Running, Signal, step, wait_until};
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};

use crate::project;
use crate::vendor::{Vendor, model, on_each, turns};

/// Defines the job `work`, whose one step `agent` has these fields too.
fn define_work(project: &Project, fields: &str) {
    project.activity("agent", &format!("type: agent_loop\ninstruction: Do the work.\n{fields}"));
    project.job("work", "state: enabled\nsteps:\n  - id: agent\n    target: activity:agent");
}

fn hire_for_work(vendor: Vendor, server: &ModelServer) -> Project {
    let project = project();
    vendor.hire(&project, server);
    define_work(&project, "");
    project
}

/// Why each launch of the step followed the one before it. All must be in one session and one attempt.
fn continuations(run: &Value) -> Vec<&str> {
    let step = step(run, "agent");
    let launches = step["launches"].as_array().unwrap();
    assert_eq!(step["attempts"], 1);
    assert!(launches[0]["session_id"].is_string(), "{step:#}");
    assert!(launches.iter().all(|launch| launch["session_id"] == launches[0]["session_id"]), "{step:#}");
    launches.iter().filter_map(|launch| launch["continued"].as_str()).collect()
}

#[test]
fn review_pr_runs_through_claude_code_with_no_crew_and_prints_the_answer() {
    let server = model([Reply::text("The code looks sound.")]);
    let project = project();
    Vendor::Claude.hire(&project, &server);
    // Nothing is left but Claude Code's own settings and its place on PATH.
    fs::remove_file(project.home().join("config.toml")).unwrap();
    let settings = json!({"env": {
        "ANTHROPIC_BASE_URL": server.url(), "ANTHROPIC_AUTH_TOKEN": "own-login", "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }});
    fs::create_dir(project.user_home().join(".claude")).unwrap();
    fs::write(project.user_home().join(".claude/settings.json"), settings.to_string()).unwrap();
    project.activity(
        "analyze_code",
        "type: agent_loop\ndescription: Reads code.\ninstruction: Say what you think of this code.\ntools: [orbit.task.show]",
    );
    project.job(
        "review_pr",
        "state: enabled\nkind: workflow\nsteps:\n  - {id: analysis, target: 'activity:analyze_code'}",
    );

    let mut command = project.command(&["run", "review_pr"]);
    let running = Running::start(command.env("ANTHROPIC_API_KEY", "stray-key"));
    running.wait().exits(0).prints("The code looks sound.");

    let [request] = &turns(&server)[..] else { panic!("expected one request") };
    assert!(request.text().contains("Say what you think of this code."));
    assert!(request.tools().contains(&"mcp__rondo__orbit_task_show"));
    assert_eq!(request.headers["authorization"], "Bearer own-login");
    assert!(!request.headers.values().any(|value| value.contains("stray-key")));
}

on_each!(edits_and_is_repaired_in_one_conversation);
fn edits_and_is_repaired_in_one_conversation(vendor: Vendor) {
    let project = project();
    let server = model([
        vendor.write(&project.path().join("first.txt")),
        Reply::json(json!({"count": "two"})),
        vendor.write(&project.path().join("second.txt")),
        Reply::text("Mended:\n```json\n{\"count\": 2}\n```"),
    ]);
    vendor.hire(&project, &server);
    let effort = (vendor != Vendor::Gemini).then_some("high");
    effort.inspect(|effort| project.config(&format!("crews.{}.effort = '{effort}'", vendor.name())));
    // An optional property and a `$schema`, which the CLIs' own schema modes refuse.
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "required": ["count"],
        "properties": {"count": {"type": "integer"}, "note": {"type": "string"}},
    });
    define_work(&project, &format!("output_schema_json: {schema}"));

    let run = project.json(&["run", "work"]);
    assert_eq!(step(&run, "agent")["output"], json!({"count": 2}));
    assert_eq!([project.read("first.txt"), project.read("second.txt")], ["written", "written"]);
    assert_eq!(continuations(&run), ["repair"]);
    let requests = turns(&server);
    for request in &requests {
        assert_eq!((request.model(), request.effort()), (vendor.model().trim_start_matches("mock/"), effort));
    }
    let repair = requests[2].text();
    assert!(repair.contains("/count") && repair.contains(r#"{"count":"two"}"#), "{repair}");
    assert_eq!(repair.matches("Do the work.").count(), 1);

    // Four requests of 100 and 10 tokens, none counted twice.
    let (tokens, cost) = match vendor {
        Vendor::Claude => (400, Some(1200.0)),
        Vendor::Codex | Vendor::Gemini => (400, None),
        Vendor::Opencode => (400, Some(480.0)),
    };
    assert_eq!(run["usage"]["input_tokens"], tokens);
    assert_eq!(run["usage"]["cost_usd"].as_f64().map(|usd| (usd * 1e6).round()), cost);
}

on_each!(is_held_to_its_tools_and_its_folder);
fn is_held_to_its_tools_and_its_folder(vendor: Vendor) {
    let project = project();
    let task = project.rondo(&["task", "add", "--title", "Mend the fence"]).exits(0).stdout.trim().to_owned();
    let outside = project.user_home().join("outside.txt");
    let server = model([
        vendor.call("orbit.task.show", json!({"id": task})),
        vendor.shell(r#"rondo tool call orbit.task.add '{"title": "Unasked"}'"#),
        vendor.shell(&format!("echo x > '{}'; git status --short --branch", outside.display())),
        Reply::text("Done."),
    ]);
    vendor.hire(&project, &server);
    define_work(&project, "tools: [orbit.task.show]\non_denial: continue");

    let run = project.json(&["run", "work"]);
    assert_eq!(step(&run, "agent")["launches"][0]["confinement"], "bubblewrap");
    let results = turns(&server).pop().unwrap().tool_results();
    assert!(results[0].contains("Mend the fence"), "{results:?}");
    assert!(results[1].contains("denied"), "{results:?}");
    assert!(results[2].contains("## main"), "{results:?}");
    assert!(!outside.exists());
    assert_eq!(project.json(&["task", "list"]).as_array().unwrap().len(), 1);
    let audit = project.json(&["audit", "--run", "last"]);
    for (event, tool) in [("tool.called", "orbit.task.show"), ("tool.denied", "orbit.task.add")] {
        let is_it = |entry: &Value| entry["event"] == event && entry["detail"]["tool"] == tool;
        assert!(audit.as_array().unwrap().iter().any(is_it), "no {event} in {audit:#}");
    }
}

on_each!(without_a_sandbox_its_own_mode_holds);
fn without_a_sandbox_its_own_mode_holds(vendor: Vendor) {
    let project = project();
    let [inside, reviewed] = ["inside.txt", "reviewed.txt"].map(|name| project.path().join(name));
    let outside = project.user_home().join("outside.txt");
    let server = model([
        vendor.shell("echo ran > ran.txt"),
        vendor.write(&inside),
        vendor.write(&outside),
        Reply::text("Edited."),
        vendor.write(&reviewed),
        vendor.shell("touch reviewed.txt"),
        Reply::text("Reviewed."),
    ]);
    vendor.hire(&project, &server);
    project.config("execution.sandbox = 'off'");
    project.job(
        "work",
        "state: enabled\nsteps:\n  - {id: edit, spec: {type: agent_loop, instruction: Edit.}}\n  \
         - {id: review, spec: {type: agent_loop, instruction: Review., fsProfile: reviewer}}",
    );

    let run = project.json(&["run", "work"]);
    assert_eq!(step(&run, "review")["output"]["final_message"], "Reviewed.");
    assert_eq!(
        step(&run, "review")["launches"][0]["confinement"],
        if vendor == Vendor::Codex { "provider" } else { "none" }
    );
    assert_eq!([project.read("ran.txt"), project.read("inside.txt")], ["ran\n", "written"]);
    assert!(!outside.exists() && !reviewed.exists());
}

on_each!(waits_out_a_usage_limit_and_goes_on: claude = Claude, codex = Codex);
fn waits_out_a_usage_limit_and_goes_on(vendor: Vendor) {
    let reset = Arc::new(OnceLock::new());
    let server = ModelServer::start({
        let reset = reset.clone();
        move |request| match (request.tool_results().len(), reset.get()) {
            (0, _) => vendor.shell("echo once >> work.txt"),
            (_, Some(_)) => Reply::text("Done."),
            (_, None) => {
                // Codex names only the minute, so a reset just after one begins would be taken to be at its start.
                let soon = jiff::Timestamp::now().as_second() + 3;
                let at = *reset.get_or_init(|| if soon % 60 <= 3 { soon - soon % 60 } else { soon });
                let error = json!({"type": "usage_limit_reached", "message": "Limit reached.", "resets_at": at});
                Reply::http(429, json!({"type": "error", "error": error}))
                    .header("anthropic-ratelimit-unified-status", "rejected")
                    .header("anthropic-ratelimit-unified-reset", at)
                    .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
            }
        }
    });
    let project = hire_for_work(vendor, &server);

    let run = project.json(&["run", "work"]);
    assert_eq!(continuations(&run), ["quota"]);
    assert_eq!(project.read("work.txt"), "once\n");
    let launches = &step(&run, "agent")["launches"];
    assert_eq!([&launches[0]["usage"]["input_tokens"], &launches[1]["usage"]["input_tokens"]], [100, 100]);
    let resumed: jiff::Timestamp = launches[1]["finished_at"].as_str().unwrap().parse().unwrap();
    assert!(resumed.as_second() >= *reset.get().unwrap());
}

on_each!(continues_its_conversation_after_a_reboot: claude = Claude, codex = Codex);
fn continues_its_conversation_after_a_reboot(vendor: Vendor) {
    let server = ModelServer::start(move |request| match request.text() {
        text if text.contains("You were interrupted") => Reply::text("Done."),
        _ => vendor.shell("echo up > started.txt; sleep 600"),
    });
    let project = hire_for_work(vendor, &server);
    let running = project.spawn(&["run", "work"]);
    project.wait_for_file("started.txt");
    // A CLI writes down its session a moment after it acts.
    let is_recorded = || {
        let search = Command::new("grep")
            .args(["-rq", "--include=*.jsonl", "started.txt"])
            .arg(project.home().join("homes"))
            .status();
        search.unwrap().success()
    };
    wait_until("the session is recorded", is_recorded);
    // All are frozen first, so that none sees another die.
    for signal in [Signal::STOP, Signal::KILL] {
        for pid in project.processes().into_iter().filter_map(Pid::from_raw) {
            _ = kill_process(pid, signal);
        }
    }
    running.kill();
    wait_until("nothing is left", || project.processes().is_empty());

    let run = project.json(&["resume", "last"]);
    assert_eq!(step(&run, "agent")["output"]["final_message"], "Done.");
    assert!(turns(&server).pop().unwrap().text().contains("started.txt"));
}

on_each!(stops_at_once_when_its_login_is_refused);
fn stops_at_once_when_its_login_is_refused(vendor: Vendor) {
    let server = ModelServer::start(|_| Reply::error(401, "authentication_error", "Incorrect API key provided."));
    let project = hire_for_work(vendor, &server);
    project.job("work", "state: enabled\nsteps:\n  - {id: agent, target: 'activity:agent', retry: {max_attempts: 3}}");

    let run = project.rondo(&["run", "work", "--json"]).exits(1).json();
    let step = step(&run, "agent");
    assert_eq!((&step["error"]["code"], &step["attempts"]), (&json!("authentication"), &json!(1)), "{step:#}");
    assert!(step["error"]["hint"].as_str().unwrap().contains(&format!("run `{}", vendor.name())));
    // Left alone, Claude Code asks eleven times and Codex six.
    assert!(turns(&server).len() < 6);
}

on_each!(tells_all_that_it_did_and_is_asked_again_for_a_reply_that_was_cut);
fn tells_all_that_it_did_and_is_asked_again_for_a_reply_that_was_cut(vendor: Vendor) {
    let project = project();
    let mut replies = vec![vendor.shell("echo bro''ken; exit 3"), vendor.write(&project.path().join("a.txt"))];
    match vendor {
        // It goes on by itself, but gives only the second piece as its result.
        Vendor::Claude => replies.extend([Reply::truncated("The first ha"), Reply::text("lf.")]),
        Vendor::Codex => {}
        Vendor::Gemini | Vendor::Opencode => replies.push(Reply::truncated("The first ha")),
    }
    replies.push(Reply::text("Whole."));
    let calls = replies.len() as u64;
    let server = model(replies.into_iter().map(|reply| reply.cached(60)));
    vendor.hire(&project, &server);
    define_work(&project, "");

    let run = project.json(&["run", "work"]);
    assert_eq!(step(&run, "agent")["output"]["final_message"], "Whole.");
    assert_eq!([&run["usage"]["input_tokens"], &run["usage"]["cached_input_tokens"]], [100 * calls, 60 * calls]);
    project.rondo(&["logs", "last"]).prints("failed with exit code 3\n  │ broken");
    project.rondo(&["logs", "last", "--full"]).prints("Do the work.");
    let logs = project.json(&["logs", "last"]);
    let events = logs.as_array().unwrap().iter().filter_map(|log| log["events"].as_array()).flatten();
    let kinds: Vec<_> = events.map(|event| event["type"].as_str().unwrap()).collect();
    for kind in ["prompt", "tool_call", "tool_result", "message", "usage"] {
        assert!(kinds.contains(&kind), "no {kind} in {kinds:?}");
    }
    assert_eq!(kinds.contains(&"file_edit"), vendor != Vendor::Codex);
}

on_each!(is_paused_at_its_share_and_goes_on: claude = Claude, codex = Codex, gemini = Gemini);
fn is_paused_at_its_share_and_goes_on(vendor: Vendor) {
    let server = ModelServer::start(move |request| match request.text() {
        _ if request.tools().is_empty() => Reply::text("A title").usage(0, 0),
        text if text.contains("You were interrupted") => Reply::text("Done."),
        _ => vendor.shell("sleep 2; echo worked").usage(1000, 0),
    });
    let project = hire_for_work(vendor, &server);
    // Either is reached in the second call.
    let (low, high) = match vendor {
        Vendor::Claude => ("max_cost_usd=0.003", "max_cost_usd=1"),
        _ => ("max_tokens=1500", "max_tokens=9000"),
    };
    let held = project.rondo(&["run", "work", "--budget", low, "--json"]).exits(3).json();
    assert_eq!((turns(&server).len(), &held["usage"]["input_tokens"]), (2, &json!(2000)));

    let run = project.json(&["resume", "last", "--budget", high]);
    assert_eq!((continuations(&run), &run["usage"]["input_tokens"]), (vec!["budget"], &json!(2100)));
    assert!(turns(&server).pop().unwrap().tool_results()[0].contains("worked"));
}

#[test]
fn claude_code_is_waited_for_while_its_command_runs_in_the_background() {
    let command = json!({"command": "sleep 13", "run_in_background": true});
    let server = model([Reply::tool("Bash", command), Reply::text("Still running."), Reply::text("It passed.")]);
    let run = hire_for_work(Vendor::Claude, &server).json(&["run", "work"]);
    assert_eq!(step(&run, "agent")["output"]["final_message"], "It passed.");
}

#[test]
fn the_subagents_of_codex_are_counted() {
    let server = ModelServer::start(|request| match request.tool_results().as_slice() {
        _ if !request.text().contains("Do the work.") => Reply::text("Helped.").usage(5000, 0),
        [] => Reply::tool("spawn_agent", json!({"message": "Help."})),
        [spawned] => {
            let id = &serde_json::from_str::<Value>(spawned).unwrap()["agent_id"];
            Reply::tool("wait_agent", json!({"targets": [id]}))
        }
        _ => Reply::text("Done."),
    });
    assert_eq!(hire_for_work(Vendor::Codex, &server).json(&["run", "work"])["usage"]["input_tokens"], 5300);
}

#[test]
fn the_subagents_of_opencode_are_counted() {
    let server = ModelServer::start(|request| match request.tool_results().as_slice() {
        _ if !request.text().contains("Do the work.") => Reply::text("Helped.").usage(5000, 0),
        [] => Reply::tool("task", json!({"description": "Help", "prompt": "Help.", "subagent_type": "general"})),
        _ => Reply::text("Done."),
    });
    let run = hire_for_work(Vendor::Opencode, &server).json(&["run", "work"]);
    assert_eq!((&run["usage"]["input_tokens"], micro_dollars(&run)), (&json!(5200), Some(5240.0)));
}

/// A model for Claude Code whose subagent makes two calls of $0.21 in the background, and would then go on.
fn model_with_a_subagent() -> ModelServer {
    ModelServer::start(|request| match request.text() {
        text if text.contains("You were interrupted") => Reply::text("Done."),
        text if !text.contains("Do the work.") => Vendor::Claude.shell("sleep 2").usage(100_000, 1000),
        _ if request.tool_results().is_empty() => {
            Reply::tool("Agent", json!({"description": "Help", "prompt": "Help.", "run_in_background": true}))
        }
        _ => Reply::text("Still running."),
    })
}

#[test]
fn claude_code_is_paused_with_its_subagent_and_tells_what_both_spent() {
    for (low, high) in [("max_cost_usd=0.3", "max_cost_usd=9"), ("max_tokens=150000", "max_tokens=900000")] {
        let server = model_with_a_subagent();
        let project = hire_for_work(Vendor::Claude, &server);
        let held = project.rondo(&["run", "work", "--budget", low, "--json"]).exits(3).json();
        assert_eq!((micro_dollars(&held), &held["usage"]["output_tokens"]), (Some(420_600.0), &json!(2020)), "{low}");

        let run = project.json(&["resume", "last", "--budget", high]);
        assert_eq!(step(&run, "agent")["output"]["final_message"], "Done.");
        assert_eq!(continuations(&run), ["budget"]);
    }
}

fn micro_dollars(run: &Value) -> Option<f64> {
    run["usage"]["cost_usd"].as_f64().map(|usd| (usd * 1e6).round())
}

#[test]
fn claude_code_tells_its_cost_when_it_is_paused_for_tokens_and_the_cut_off_call_is_shown() {
    let server =
        model([Vendor::Claude.shell("sleep 600").usage(100_000, 1000), Reply::text("Done.").usage(200_000, 0)]);
    let project = hire_for_work(Vendor::Claude, &server);
    let run = ["run", "work", "--budget", "max_tokens=1000", "--budget", "max_cost_usd=9", "--json"];
    assert_eq!(micro_dollars(&project.rondo(&run).exits(3).json()), Some(210_000.0));
    project.rondo(&["logs", "last"]).prints("→ Bash sleep 600\n  failed\n  │ cut off");
    assert_eq!(micro_dollars(&project.json(&["resume", "last", "--budget", "max_tokens=900000"])), Some(610_000.0));
}

#[test]
fn the_thinking_of_gemini_is_counted() {
    let server = model([Reply::text("Done.").thinking(5000)]);
    assert_eq!(hire_for_work(Vendor::Gemini, &server).json(&["run", "work"])["usage"]["output_tokens"], 5010);
}

#[test]
fn opencode_waits_for_a_tool_for_longer_than_its_own_setting_allows() {
    let call = json!({"program": "sh", "args": ["-c", "sleep 4; echo slept; exit 4"]});
    let server = model([Vendor::Opencode.call("proc.spawn", call), Reply::text("Done.")]);
    let project = hire_for_work(Vendor::Opencode, &server);
    // Two seconds stand in for its default of a minute.
    let file = project.user_home().join(".config/opencode/opencode.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    settings["experimental"] = json!({"mcp_timeout": 2000});
    fs::write(file, settings.to_string()).unwrap();
    define_work(&project, "tools: [proc.spawn]\nproc_allowed_programs: [sh]");

    project.rondo(&["run", "work"]).exits(0);
    project.rondo(&["logs", "last"]).prints("sh -c sleep 4; echo slept; exit 4\n  failed with exit code 4\n  │ slept");
}

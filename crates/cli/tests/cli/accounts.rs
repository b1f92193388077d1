//! Who is called and who pays: refusals, fallbacks, and the variables that choose a service.

use rondo_testkit::{Project, Running, step};
use serde_json::json;

use crate::project;

fn refusing(error: &str) -> String {
    format!(r#"echo first >> calls; echo '{{"schemaVersion":1,"status":"failed","error":{error}}}'"#)
}

fn with_first_crew(script: &str) -> Project {
    let project = project();
    project.crew("first", script);
    project.job(
        "job",
        "max_active_runs: 0\nsteps: [{id: a, spec: {type: agent_loop}}, {id: b, spec: {type: agent_loop}}]",
    );
    project
}

const USED_UP: &str = r#"{"code":"quota","message":"Weekly limit reached","retry_after_seconds":3600}"#;

#[test]
fn a_limit_that_waiting_cannot_cure_fails_with_the_providers_words() {
    let project = with_first_crew(&refusing(r#"{"code":"quota","message":"Request too large for this tier"}"#));
    project.rondo(&["run", "job"]).exits(1).tells("Request too large for this tier");
}

#[test]
fn an_overload_is_tried_again_and_spends_no_retry() {
    let busy = refusing(r#"{"code":"overloaded","message":"At capacity"}"#);
    let project = with_first_crew(&format!("if [ -e calls ]; then reply '{{}}'; else {busy}; fi"));
    let run =
        project.rondo(&["run", "job", "--json"]).exits(0).tells("At capacity").tells("an overloaded provider").json();
    assert_eq!(step(&run, "a")["attempts"], 1);
}

#[test]
fn a_fallback_takes_the_steps_of_a_crew_that_is_out_of_quota() {
    let project = with_first_crew(&refusing(USED_UP));
    project.crew("second", "echo second >> calls; reply '{}'");
    project.config("crews.first.fallback = ['second']");
    let run = project.json(&["run", "job", "--crew", "first"]);
    assert_eq!(project.read("calls"), "first\nsecond\nsecond\n");
    assert_eq!(step(&run, "b")["launches"][0]["fallback_for"], "first");
    project.rondo(&["show", "last"]).prints("on crew `second`, as `first` was out of quota");
}

#[test]
fn with_every_fallback_out_of_quota_the_run_waits_and_says_why() {
    let project = with_first_crew(&refusing(USED_UP));
    project.crew("second", &refusing(USED_UP).replace("first", "second"));
    project.config("crews.first.fallback = ['second']");
    let running = project.spawn(&["run", "job", "--crew", "first"]);
    project.wait_for_file("calls");
    rondo_testkit::wait_until("it waits for an hour", || {
        let until = step(&project.show("last"), "a")["waiting"]["until"].as_str().map(str::parse::<jiff::Timestamp>);
        until.is_some_and(|until| until.unwrap().as_second() > jiff::Timestamp::now().as_second() + 3000)
    });
    project.rondo(&["show", "last"]).prints("Weekly limit reached");
    assert_eq!(project.read("calls"), "first\nsecond\n");
    project.rondo(&["cancel", "last"]);
    running.wait().exits(130);
}

/// A project whose `claude` runs `script`.
fn with_claude(script: &str) -> Project {
    let project = project();
    project.script("claude", script);
    project.job("job", "steps: [{id: a, spec: {type: agent_loop}}]");
    project
}

#[test]
fn an_exported_route_is_honoured_with_its_credentials_or_refused_before_the_run() {
    let project = with_claude(r#"echo "{\"type\":\"result\",\"subtype\":\"success\",\"result\":\"$AWS_PROFILE\"}""#);
    let run = || {
        let mut command = project.command(&["run", "job"]);
        Running::start(command.env("CLAUDE_CODE_USE_BEDROCK", "1").env("AWS_PROFILE", "company")).wait()
    };
    run().exits(1).tells(r#"env.pass = ["AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"]"#);
    assert_eq!(project.json(&["runs"]), json!([]));
    project.config("execution.env.pass = ['AWS_PROFILE', 'CLAUDE_CODE_USE_BEDROCK']");
    run().exits(0).prints("company");
}

#[test]
fn a_key_that_is_only_exported_is_named_with_the_line_to_add() {
    let project =
        with_claude(r#"echo '{"type":"result","is_error":true,"api_error_status":401,"result":"Not logged in"}'"#);
    let ran = Running::start(project.command(&["run", "job"]).env("CLAUDE_CODE_OAUTH_TOKEN", "dummy")).wait();
    ran.exits(1).tells(r#"env.pass = ["CLAUDE_CODE_OAUTH_TOKEN"]"#);
}

#[test]
fn a_tick_leaves_a_run_whose_variables_it_lacks() {
    let project = with_first_crew("touch began; until [ -e go ]; do sleep 0.05; done; reply '{}'");
    project.config("execution.env.pass = ['MY_KEY']");
    let with_key = |arguments| Running::start(project.command(arguments).env("MY_KEY", "dummy-value"));
    let engine = with_key(&["run", "job"]);
    project.wait_for_file("began");
    engine.kill();
    project.write("go", "");
    project.rondo(&["tick"]).exits(0).prints("MY_KEY");
    assert_eq!(project.show("last")["status"], "interrupted");
    with_key(&["tick"]).wait().exits(0).prints("resumed");
    project.wait_for_status("last", "completed");
}

#[test]
fn the_timer_keeps_settings_proxies_and_the_ssh_agent_but_no_key() {
    let project = project();
    let kept = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "HTTPS_PROXY", "SSH_AUTH_SOCK", "AWS_PROFILE"];
    project.config("execution.env.pass = ['AWS_PROFILE', 'ANTHROPIC_API_KEY']");
    // The system's own service manager is left alone.
    project.script("systemctl", "true");
    project.script("launchctl", "true");
    let mut command = project.command(&["tick", "--install", "--json"]);
    command.envs(kept.map(|name| (name, "kept"))).env("ANTHROPIC_API_KEY", "dummy");
    let installed = Running::start(&mut command).wait().exits(0).tells("start without ANTHROPIC_API_KEY").json();
    let unit = std::fs::read_to_string(installed["files"][0].as_str().unwrap()).unwrap();
    assert!(kept.iter().all(|name| unit.contains(name)) && !unit.contains("ANTHROPIC_API_KEY"), "{unit}");
}

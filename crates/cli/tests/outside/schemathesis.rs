//! Schemathesis sends what the OpenAPI document allows and forbids, and checks every reply against it.

use std::path::PathBuf;
use std::process::Command;

use rondo_testkit::step;
use serde_json::json;

const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
const SECONDS: &str = "100";

/// A job whose run shows most of what a run can: an agent, a block, a failure and a question.
const VARIED: &str = "steps:
  - {id: think, spec: {type: agent_loop, instruction: Think.}}
  - {id: fail, continue_on_error: true, spec: {type: deterministic, action: local_shell, config: {script: 'false'}}}
  - id: all
    fan_out: {items: [1, 2], max_workers: 2, worker: {id: nap, target: 'activity:sleep', default_input: {seconds: 0}}}
    fan_in: {join: {mode: all}}
  - {id: gate, spec: {type: approval}}
  - {id: last, target: 'activity:sleep', default_input: {seconds: 0}}";

#[test]
fn no_request_gets_a_server_error_or_a_reply_outside_its_schema() {
    let tools = PathBuf::from(std::env::var_os("RONDO_TOOLS").expect("RONDO_TOOLS is unset: run scripts/test-outside"));
    let project = rondo_testkit::Project::plain(env!("CARGO_BIN_EXE_rondo"));
    project.crew("stub", r#"reply '{"thought": 1}' '{"input_tokens": 5, "output_tokens": 2}'"#);
    project.job("varied", VARIED);
    let [ended, waiting] = [(); 2].map(|()| project.rondo(&["run", "varied", "--json"]).exits(3).json());
    project.rondo(&["reject", ended["id"].as_str().unwrap()]).exits(1);
    // Whatever the fuzzer starts finds no program, no key and no other workspace.
    for program in std::fs::read_dir(project.bin()).unwrap() {
        std::fs::remove_file(program.unwrap().path()).unwrap();
    }
    let server = project.serve();
    let token = project.token(&["--user", "fuzzer", "--workspace", &server.workspace]);

    // The stream of a run that has not ended would never end either.
    let gate = step(&waiting, "gate");
    let pinned = [
        ("stream_run_events", &json!("varied"), &ended["id"]),
        ("list_run_events", &json!("varied"), &waiting["id"]),
        ("get_pipeline_run", &json!("varied"), &waiting["id"]),
        ("get_activity_run", &gate["activity_id"], &gate["activity_run_id"]),
        ("continue_activity_run", &gate["activity_id"], &gate["activity_run_id"]),
    ]
    .map(|(operation, id, run)| {
        format!("[[operations]]\ninclude-operation-id = '{operation}'\nparameters = {{ id = {id}, run = {run} }}\n")
    });
    std::fs::write(project.user_home().join("schemathesis.toml"), pinned.concat()).unwrap();
    let mut command = Command::new(tools.join("schemathesis/bin/schemathesis"));
    command.current_dir(project.user_home()).env_clear().env("HOME", project.user_home());
    command.args(["run", &format!("{}/api/v1/openapi.json", server.url), "--checks", CHECKS, "--max-time", SECONDS]);
    command.args(["--header", &format!("Authorization: Bearer {token}")]);
    command.args(["--header", &format!("X-Workspace-ID: {}", server.workspace)]);
    command.args(["--seed", "1", "--max-examples", "25", "--suppress-health-check", "all", "--no-color"]);
    let output = command.output().expect("schemathesis is installed: run scripts/install-tools");
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());

    let logs = server.process.stderr();
    assert!(logs.contains(r#""status":201"#), "the fuzzer created nothing");
    assert_eq!(logs.lines().find(|line| line.contains(r#""level":"ERROR""#)), None);
}

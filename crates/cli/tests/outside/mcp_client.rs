//! `rondo mcp`, with the official MCP TypeScript SDK as its client.

use std::process::Command;

use rondo_testkit::{Project, Running};
use serde_json::{Value, json};

use crate::{compile_typescript, project};

/// One connection: the names of the tools, and the result of each call.
fn converse(project: &Project, calls: Value) -> (Value, Value) {
    let rondo = project.command(&[]);
    let mut node = Command::new(project.bin().join("node"));
    node.env_clear().envs(rondo.get_envs().filter_map(|(name, value)| Some((name, value?))));
    node.arg(project.beside("script/script.mjs")).arg(calls.to_string()).current_dir(project.path());
    let mut said = Running::start(&mut node).wait().exits(0).json();
    (said["tools"].take(), said["results"].take())
}

#[test]
fn a_persons_agent_files_tasks_and_starts_and_watches_runs_but_never_decides() {
    let project = project();
    compile_typescript(&project, include_str!("mcp_client.mts"));
    project.allow("node");
    project.crew("idle", "reply {}");
    project.job(
        "release",
        r#"
        steps:
          - {id: wait, target: "activity:sleep", default_input: {seconds: "{{ input.seconds }}"}}
          - id: ask
            spec: {type: quiz, config: {quiz: {questions: [{id: word, prompt: "Which?", answer: swordfish}]}}}
        "#,
    );
    let (tools, results) = converse(
        &project,
        json!([
            ["orbit_task_add", {"title": "Überprüfen"}],
            ["orbit_task_update", {"id": "TASK-1", "status": "backlog"}],
            ["orbit_workflow_ship", {"task_ids": ["TASK-1"]}],
            ["orbit_task_delete", {"id": "TASK-1"}],
            ["orbit_workflow_job_list", {}],
            ["orbit_workflow_run_start", {"job": "release", "input": {"seconds": 3}}],
        ]),
    );
    let expected = "search task_add task_list task_show task_update workflow_job_list workflow_run_list \
                    workflow_run_show workflow_run_start workflow_ship";
    assert_eq!(tools, expected.split(' ').map(|name| format!("orbit_{name}")).collect::<Value>());
    assert_eq!(results[0]["title"], "Überprüfen");
    for (call, reason) in [(1, "only a person"), (2, "proposed"), (3, "not agent-facing")] {
        assert!(results[call]["refused"].to_string().contains(reason), "{}", results[call]);
    }
    assert_eq!(project.json(&["task", "show", "TASK-1"])["status"], "proposed");
    assert!(results[4]["jobs"].as_array().unwrap().iter().any(|job| job["name"] == "release"));

    // The run outlives the connection that started it.
    let id = results[5]["id"].as_str().unwrap();
    let (_, results) = converse(
        &project,
        json!([
            ["orbit_workflow_run_show", {"id": id, "wait_seconds": 50}],
            ["orbit_workflow_run_show", {"id": id, "step": "wait"}],
            ["orbit_workflow_run_list", {"status": ["waiting"]}],
        ]),
    );
    assert_eq!(results[0]["status"], "waiting");
    assert_eq!(results[0]["questions"][0]["quiz"]["questions"][0]["prompt"], "Which?");
    assert!(!results.to_string().contains("swordfish"));
    assert_eq!(results[1]["input"]["seconds"], 3);
    assert_eq!(results[2]["runs"][0]["id"], id);
    project.rondo(&["answer", id, "--answers", r#"{"word": "swordfish"}"#]).exits(0);
}

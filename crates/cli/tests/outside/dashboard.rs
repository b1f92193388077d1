//! The dashboard in Chromium. `RONDO_SCREENSHOTS=FOLDER` keeps a picture of every page.

use std::fs;
use std::process::Command;

use rondo_testkit::{ModelRequest, ModelServer, Project, Reply, Running};
use serde_json::{Value, json};

use crate::{installed, project};

const RELEASE: &str = r#"
description: Make a change, check it, and ask before announcing it.
input_schema_json: {type: object, required: [prompt], properties: {prompt: {type: string, description: What to change.}}}
default_input: {dry_run: false}
steps:
  - id: refine
    spec:
      type: refinement_loop
      config:
        agents: [{persona_id: engineer, role: generator}, {persona_id: reviewer, role: reviewer, model_id: critic}]
        stop_conditions: {max_iterations: 3}
        output_contract: {type: text, description: The change.}
  - id: checks
    parallel:
      join: {mode: all}
      branches:
        - {id: lint, target: "activity:sleep", default_input: {seconds: 0.4}}
        - id: tests
          fan_in: {join: {mode: all}}
          fan_out: {items: [api, cli, core, store, web, docs], worker: {id: suite, target: "activity:held"}}
  - {id: sign_off, spec: {type: approval, config: {}}, default_input: {prompt: "{{ input.prompt }}"}}
  - id: readiness
    default_input: {prompt: One question before it goes out.}
    spec:
      type: quiz
      config: {quiz: {pass_score: 1, questions: [{id: where, prompt: "Where does it go first?", options: [staging, production], answer: staging}]}}
  - id: announce
    spec: {type: agent_loop, instruction: Announce it., tools: [orbit.task.list], on_denial: continue}
"#;

const ANNOUNCER: &str = r#"rondo tool call orbit.task.list >&2; rondo tool call orbit.task.add '{"title":"x"}' >&2
reply "{\"final_message\":\"**Released.** <script>alert('agent')</script> ![chart](http://127.0.0.1:1/chart.png)\"}" \
  '{"input_tokens":5200,"output_tokens":310,"cost_usd":0.04}'"#;

/// Rejects the first draft. A plan also serves as a proposal.
fn model(request: &ModelRequest) -> Reply {
    let text = request.text();
    if request.body["model"] == "critic" {
        let approved = text.contains("Hello, friend");
        let feedback =
            if approved { "Warm and short. Good to go." } else { "Too curt: `Hi` does not address the reader." };
        return Reply::json(json!({"approved": approved, "feedback": feedback}));
    }
    let (operation, content) =
        if text.contains("Too curt") { ("replace", "Hello, friend\n") } else { ("create", "Hi\n") };
    let operations = json!([{"operation": operation, "path": "greeting.txt", "content": content}]);
    Reply::json(json!({"operations": operations, "commit_message": "Greet the reader"}))
}

fn set_up(project: &Project, models: &ModelServer) {
    project.job("release", RELEASE);
    project.job("gate", "steps: [{id: ask, spec: {type: approval, config: {}}}]");
    project.job("forever", "steps: [{id: wait, run: 'until false; do sleep 1; done'}]");
    project.shell("held", &format!("until [ -e '{}' ]; do sleep 0.1; done", project.beside("go").display()));
    project.write(
        ".orbit/routines/nightly.yaml",
        "{schemaVersion: 1, name: nightly, target: 'job:gate', trigger: {cron: '0 3 29 2 *'}}",
    );
    project.crew("announcer", ANNOUNCER);
    for name in ["writer", "critic"] {
        let (url, price) = (models.url(), "{input = 3, output = 15}");
        project.config(&format!(
            "user.model_id = 'writer'\n[models.{name}]\napi = 'openai'\nbase_url = '{url}/v1'\nprice = {price}"
        ));
    }
    project.git(&["add", "."]);
    project.git(&["commit", "-qm", "Define"]);
    project.rondo(&["routine", "enable"]).exits(0);
}

#[test]
fn a_person_starts_watches_decides_and_cancels_in_a_browser() {
    let (project, models) = (project(), ModelServer::start(model));
    set_up(&project, &models);
    let script = crate::compile_typescript(&project, include_str!("dashboard.mts"));
    project.allow("chromium");
    let server = project.serve();
    let told: Value = serde_json::from_str(&server.process.stdout()).unwrap();
    let mut node = Command::new("node");
    node.arg(script)
        .arg(fs::read_link(project.bin().join("chromium")).unwrap())
        .arg(told["sign_in_url"].as_str().unwrap());
    node.args(std::env::var_os("RONDO_SCREENSHOTS")).env("HOME", project.user_home()).current_dir(project.path());
    // The script has its own timeout for each step, and all of them together can take minutes.
    let ran = node.output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

#[test]
fn the_dashboards_script_type_checks() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../dashboard/assets/live.js");
    let options = "--noEmit --allowJs --checkJs --strict --module esnext --target es2022".split(' ');
    Running::start(Command::new(installed(".bin/tsc")).args(options).arg(script)).wait().exits(0);
}

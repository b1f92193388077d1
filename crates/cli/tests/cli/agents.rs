//! Crews and the envelope, with `command` providers in place of models.

use std::fs;

use rondo_testkit::{Project, Running, step};
use serde_json::{Value, json};

use crate::project;

/// A project whose job `work` has the one step `ask`, an agent with these fields too.
fn with_agent(fields: &str) -> Project {
    let project = project();
    project.activity("asker", &format!("type: agent_loop\ninstruction: Answer {{{{ as.is }}}}.\n{fields}"));
    project.job("work", "state: enabled\nsteps:\n  - {id: ask, target: 'activity:asker'}");
    project
}

fn failure(project: &Project) -> Value {
    step(&project.rondo(&["run", "work", "--json"]).exits(1).json(), "ask").clone()
}

fn add_task(project: &Project, options: &[&str]) -> String {
    project.rondo(&[&["task", "add", "--title", "Mend it"], options].concat()).exits(0).stdout.trim().into()
}

#[test]
fn the_envelope_and_the_environment_describe_the_step() {
    let project = with_agent("tools: [orbit.task.show]");
    project.crew(
        "mine",
        r#"reply "{\"envelope\": $ENVELOPE, \"seen\": \"$ORBIT_ACTIVITY_TOOLS $ORBIT_AGENT_MODEL $ORBIT_TASK_ID $OWN\"}""#,
    );
    project.config("[crews.mine]\nmodel = 'big'\neffort = 'high'\nenv.OWN = 'own'");
    let task = add_task(&project, &["--required-tools", "orbit.search"]);

    let run = project.json(&["run", "work", "--task", &task, "--input", "prompt=Why $(not)?"]);
    let output = &step(&run, "ask")["output"];
    let expected = json!({
        "schemaVersion": 1, "instruction": "Answer {{ as.is }}.", "prompt": "Why $(not)?", "run_id": run["id"],
        "step": "ask", "model": "big", "effort": "high", "tools": ["orbit.task.show", "orbit.search"],
        "required_tools": ["orbit.search"], "output_schema": null,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(output["envelope"].get(key), Some(value), "{key}");
    }
    assert_eq!(output["envelope"]["task"]["title"], "Mend it");
    assert_eq!(output["envelope"]["tasks"], json!([output["envelope"]["task"]]));
    assert_eq!(output["seen"], format!("orbit.task.show,orbit.search big {task} own"));
}

#[test]
fn a_key_reaches_the_agent_only_when_declared() {
    let project = with_agent("");
    project.crew("mine", r#"reply "{\"length\": ${#SOME_API_KEY}}""#);
    let length = || {
        let running = Running::start(project.command(&["run", "work", "--json"]).env("SOME_API_KEY", "12345678"));
        step(&running.wait().exits(0).json(), "ask")["output"]["length"].clone()
    };
    assert_eq!(length(), 0);
    project.config("execution.env.pass = ['SOME_API_KEY']");
    assert_eq!(length(), 8);
}

#[test]
fn the_crew_comes_from_the_step_then_the_run_then_the_task_then_the_default() {
    let project = with_agent("");
    for name in ["of_step", "of_run", "of_task", "usual"] {
        project.crew(name, &format!(r#"reply '{{"crew": "{name}"}}'"#));
    }
    project.job(
        "picky",
        "state: enabled\nsteps:\n  - {id: ask, target: 'activity:asker', default_input: {crew: of_step}}",
    );
    let task = add_task(&project, &["--crew", "of_task"]);
    let crew = |arguments: &[&str]| step(&project.json(arguments), "ask")["output"]["crew"].clone();
    assert_eq!(crew(&["run", "picky", "--task", &task, "--crew", "of_run"]), "of_step");
    assert_eq!(crew(&["run", "work", "--task", &task, "--crew", "of_run"]), "of_run");
    assert_eq!(crew(&["run", "work", "--task", &task]), "of_task");
    assert_eq!(crew(&["run", "work"]), "usual");
}

const COUNT_SCHEMA: &str = "output_schema_json: {type: object, properties: {count: {type: integer}}}";

#[test]
fn invalid_output_is_repaired_with_its_fault_named() {
    let project = with_agent(COUNT_SCHEMA);
    project.crew(
        "mine",
        r#"case $ENVELOPE in
           *'"repair":'*) reply "{\"count\": 2, \"envelope\": $ENVELOPE}" '{"cost_usd": 0.25}' ;;
           *) reply '{"count": "two"}' '{"cost_usd": 1}' ;;
           esac"#,
    );
    let run = project.json(&["run", "work"]);
    let ask = step(&run, "ask");
    let repair = &ask["output"]["envelope"]["repair"];
    assert!(repair["reason"].as_str().unwrap().contains("/count"), "{repair}");
    assert_eq!(repair["previous"], r#"{"count":"two"}"#);
    assert_eq!((&ask["attempts"], &run["usage"]["cost_usd"]), (&json!(1), &json!(1.25)));
}

#[test]
fn output_that_stays_invalid_fails_after_two_repairs() {
    let project = with_agent(COUNT_SCHEMA);
    project.crew("mine", r#"echo launch >> launches; reply '{"count": "two"}'"#);
    assert_eq!(failure(&project)["error"]["code"], "invalid_output");
    assert_eq!(project.read("launches").lines().count(), 3);
}

#[test]
fn an_unknown_cost_is_not_zero_and_a_price_fills_it_in() {
    let project = with_agent("");
    project.crew("mine", r#"reply {} '{"input_tokens": 2000000, "output_tokens": 1000000}'"#);
    let usage = project.json(&["run", "work"])["usage"].clone();
    assert_eq!((&usage["input_tokens"], usage.get("cost_usd")), (&json!(2_000_000), Some(&Value::Null)));
    project.config("crews.mine.price = {input = 1.0, output = 5.0}");
    assert_eq!(project.json(&["run", "work"])["usage"]["cost_usd"], 7.0);
}

#[test]
fn an_agent_that_reports_failure_and_exits_0_fails_and_is_paid_for() {
    let project = with_agent("");
    let response =
        json!({"schemaVersion": 1, "status": "failed", "error": {"message": "no luck"}, "usage": {"cost_usd": 0.5}});
    project.crew("mine", &format!("echo '{response}'"));
    let ask = failure(&project);
    assert!(ask["error"]["message"].as_str().unwrap().contains("no luck"));
    assert_eq!(ask["usage"]["cost_usd"], 0.5);
}

#[test]
fn a_missing_cli_says_how_to_install_it() {
    let project = with_agent("");
    let ran = project.rondo(&["run", "work", "--crew", "codex"]).tells("npm install -g @openai/codex");
    assert_ne!(ran.code, 0);
}

#[test]
fn a_silent_agent_hits_the_idle_timeout_and_a_talkative_one_the_total() {
    let silent = with_agent("idle_timeout_seconds: 1");
    silent.crew("mine", "sleep 600");
    assert_eq!(failure(&silent)["error"]["code"], "idle_timeout");
    assert!(silent.processes().is_empty());

    let talkative = with_agent("wall_clock_timeout_seconds: 1");
    talkative.crew("mine", "while :; do echo working; sleep 0.1; done");
    assert_eq!(failure(&talkative)["error"]["code"], "timeout");
}

#[test]
fn a_ten_megabyte_prompt_arrives_intact() {
    let project = with_agent("");
    project.script("keeper", r#"cat > received; echo '{"schemaVersion":1,"status":"success"}'"#);
    project.config("[crews.keeper]\nprovider = 'command'\ncommand = ['keeper']");
    let prompt = "Größe \"quoted\"\t\\ 文字\n".repeat(400_000);
    assert!(prompt.len() > 10_000_000);
    let input = project.beside("input.json");
    fs::write(&input, json!({"prompt": prompt}).to_string()).unwrap();

    project.rondo(&["run", "work", "--crew", "keeper", "--input-json", &format!("@{}", input.display())]).exits(0);
    let envelope: Value = serde_json::from_str(&project.read("received")).unwrap();
    assert!(envelope["prompt"] == prompt);
}

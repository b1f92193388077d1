//! The HTTP API, through `rondo serve`.

mod access;
mod decisions;
mod definitions;
mod durability;
mod pipelines;
mod runs;

use rondo_testkit::{Client, wait_until};
use serde_json::{Value, json};

pub fn approval(name: &str) -> Value {
    json!({ "name": name, "description": "", "type": "approval", "config": {} })
}

fn shell(name: &str, script: &str) -> Value {
    let config = json!({ "action": "local_shell", "config": { "script": script } });
    json!({ "name": name, "description": "", "type": "deterministic", "config": config })
}

fn looping(name: &str, kind: &str, roles: &[&str]) -> Value {
    let config = json!({
        "agents": Value::from_iter(roles.iter().map(|role| json!({ "persona_id": "engineer", "role": role }))),
        "stop_conditions": { "max_iterations": 1 },
        "output_contract": { "type": "text", "description": "The change." },
    });
    json!({ "name": name, "description": "", "type": kind, "config": config })
}

/// `step`, depending on each of these steps under its condition.
fn after(needs: &[(&str, &str)], mut step: Value) -> Value {
    step["dependsOn"] = needs.iter().map(|(name, when)| json!({ "activity": name, "condition": when })).collect();
    step
}

/// Creates something, and gives its path.
#[track_caller]
fn create(client: &Client, collection: &str, body: Value) -> String {
    format!("{collection}/{}", text(&client.post(collection, body).is(201)["id"]))
}

#[track_caller]
pub fn pipeline(client: &Client, name: &str, steps: &[Value]) -> String {
    create(client, "pipelines", json!({ "name": name, "steps": steps }))
}

/// Creates and starts a run, and gives its path.
#[track_caller]
pub fn start(client: &Client, pipeline: &str, input: Value) -> String {
    let run = create(client, &format!("{pipeline}/runs"), json!({ "input": input }));
    client.post(&format!("{run}/start"), json!({})).is(200);
    run
}

/// Waits until the run ends or waits, and asserts which.
#[track_caller]
pub fn reaches(client: &Client, run: &str, status: &str) -> Value {
    let is_busy = || ["queued", "in_progress", "interrupted"].contains(&text(&client.get(run).is(200)["status"]));
    wait_until(&format!("{run} rests"), || !is_busy());
    let run = client.get(run).is(200);
    assert_eq!(run["status"], status, "{run:#}");
    run
}

/// The path and the body that decide an activity run.
pub fn decision(asking: &Value, key: &str, result: Value) -> (String, Value) {
    let mut body =
        json!({ "continuation_token": asking["continuation_token"], "idempotency_key": key, "result": result });
    body["result"]["action"] = "submit_human_decision".into();
    (format!("activities/{}/runs/{}/continue", text(&asking["activity_id"]), text(&asking["id"])), body)
}

#[track_caller]
fn approve(client: &Client, run: &str) {
    let asking = reaches(client, run, "waiting")["current_activity_run"].take();
    let (path, body) = decision(&asking, "key", json!({ "decision": "approved" }));
    client.post(&path, body).is(200);
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

/// One field of each item of a list.
#[track_caller]
fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(|item| item[key].clone()).collect()
}

fn id_in(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}
